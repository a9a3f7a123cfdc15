package body

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

// FromJSON converts a flat JSON object to a map body, or a flat array to a stream body.
// A whole number becomes a long, and any other number a double.
func FromJSON(kind message.BodyKind, text []byte) ([]byte, error) {
	if kind == message.StreamBody {
		values, err := readFlatJSON(text, '[')
		if err != nil {
			return nil, fmt.Errorf("the body of a stream message must be a flat JSON array: %w", err)
		}
		return javaser.AppendStream(nil, values), nil
	}
	values, err := readFlatJSON(text, '{')
	if err != nil {
		return nil, fmt.Errorf("the body of a map message must be a flat JSON object: %w", err)
	}
	entries := make([]javaser.Entry, len(values)/2)
	for i := range entries {
		entries[i] = javaser.Entry{Key: values[2*i].Text(), Value: values[2*i+1]}
	}
	return javaser.AppendMap(nil, entries), nil
}

// readFlatJSON returns an array's values, or an object's keys and values in turn.
func readFlatJSON(text []byte, opening json.Delim) (values []message.Value, _ error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	if !json.Valid(text) {
		return nil, json.Unmarshal(text, new(json.RawMessage)) // which says why
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if first, _ := decoder.Token(); first != opening {
		return nil, fmt.Errorf("it does not begin with %v", opening)
	}
	for decoder.More() {
		token, _ := decoder.Token() // Valid has checked the syntax
		if len(values) == javaser.MaxValues {
			return nil, fmt.Errorf("it has more than %d keys and values", javaser.MaxValues)
		}
		value, err := valueOfToken(token)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func valueOfToken(token json.Token) (message.Value, error) {
	switch token := token.(type) {
	case nil:
		return message.Value{}, nil
	case bool:
		return message.Bool(token), nil
	case string:
		return message.String(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return message.Long(n), nil
		}
		if x, err := token.Float64(); err == nil && strings.ContainsAny(string(token), ".eE") {
			return message.Double(x), nil
		}
		return message.Value{}, fmt.Errorf("%.32s is out of range", token)
	}
	return message.Value{}, errors.New("it has an object or an array within it")
}
