package stomp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/javaser"
)

func mapToJSON(body []byte, limit int) ([]byte, error) {
	if len(body) == 0 {
		return []byte("{}"), nil
	}
	entries, err := javaser.DecodeMap(body)
	if err != nil {
		return nil, err
	}
	return toJSON("{}", len(entries), limit, func(dst []byte, i int) []byte {
		return appendJSON(append(appendJSONString(dst, entries[i].Key), ':'), entries[i].Value)
	})
}

func streamToJSON(body []byte, limit int) ([]byte, error) {
	if len(body) == 0 {
		return []byte("[]"), nil
	}
	values, err := javaser.DecodeStream(body)
	if err != nil {
		return nil, err
	}
	return toJSON("[]", len(values), limit, func(dst []byte, i int) []byte { return appendJSON(dst, values[i]) })
}

// toJSON checks the size as it goes: a small body can refer to one long string many times.
func toJSON(brackets string, count, limit int, appendItem func(dst []byte, i int) []byte) ([]byte, error) {
	text := []byte{brackets[0]}
	for i := range count {
		if i > 0 {
			text = append(text, ',')
		}
		if text = appendItem(text, i); len(text) >= limit {
			return nil, errGrowsTooLarge
		}
	}
	return append(text, brackets[1]), nil
}

func appendJSON(dst []byte, v javaser.Value) []byte {
	switch v.Kind() {
	case javaser.NullKind:
		return append(dst, "null"...)
	case javaser.BoolKind:
		return strconv.AppendBool(dst, v.Bool())
	case javaser.CharKind:
		return appendJSONString(dst, string(rune(v.Int())))
	case javaser.FloatKind:
		return appendJSONFloat(dst, v.Float(), 32)
	case javaser.DoubleKind:
		return appendJSONFloat(dst, v.Float(), 64)
	case javaser.StringKind:
		return appendJSONString(dst, v.Text())
	case javaser.BytesKind:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"')
	default:
		return strconv.AppendInt(dst, v.Int(), 10)
	}
}

func appendJSONFloat(dst []byte, x float64, bits int) []byte {
	text := strconv.FormatFloat(x, 'g', -1, bits)
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return appendJSONString(dst, text)
	case !strings.ContainsAny(text, ".e"):
		text += ".0" // or it would come back as a long
	}
	return append(dst, text...)
}

// appendJSONString gives up past the largest size that toJSON allows.
func appendJSONString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, r := range text {
		switch {
		case len(dst) >= message.MaxBodySize:
			return dst
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&0xF])
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

func mapFromJSON(text []byte) ([]byte, error) {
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

func streamFromJSON(text []byte) ([]byte, error) {
	values, err := readFlatJSON(text, '[')
	if err != nil {
		return nil, fmt.Errorf("the body of a stream message must be a flat JSON array: %w", err)
	}
	return javaser.AppendStream(nil, values), nil
}

// readFlatJSON returns an array's values, or an object's keys and values in turn.
func readFlatJSON(text []byte, opening json.Delim) (values []javaser.Value, _ error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if first, _ := decoder.Token(); first != opening {
		return nil, fmt.Errorf("it does not begin with %v", opening)
	}
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("it is not closed")
		} else if err != nil {
			return nil, err
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
				return nil, errors.New("something follows it")
			}
			return values, nil
		}
		if len(values) == javaser.MaxValues {
			return nil, fmt.Errorf("it has more than %d keys and values", javaser.MaxValues)
		}
		value, err := valueOfToken(token)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}

func valueOfToken(token json.Token) (javaser.Value, error) {
	switch token := token.(type) {
	case nil:
		return javaser.Value{}, nil
	case bool:
		return javaser.Bool(token), nil
	case string:
		return javaser.String(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return javaser.Long(n), nil
		}
		if x, err := token.Float64(); err == nil && strings.ContainsAny(string(token), ".eE") {
			return javaser.Double(x), nil
		}
		return javaser.Value{}, fmt.Errorf("%.32s is out of range", token)
	}
	return javaser.Value{}, errors.New("it has an object or an array within it")
}
