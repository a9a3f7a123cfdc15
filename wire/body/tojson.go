package body

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

// Style chooses among the JSON forms that users see. In all of them, a value that JSON has no literal for is a string:
// a char, bytes in Base64, NaN or an infinity.
type Style uint8

const (
	// RoundTrip is for consumers, which may send the text back through FromJSON.
	// Keys keep their order, and a floating-point number always has a point or an exponent.
	RoundTrip Style = iota
	// API is for the HTTP API. Keys are sorted, and floating-point numbers look as encoding/json writes them.
	API
	// CLI is for the command line. Keys are sorted, and floating-point numbers look as they do in properties.
	CLI
)

// ToJSON converts an inflated map body to an object, or a stream body to an array. Java writes a repeated value only once,
// so the text can be far larger than the body. ToJSON returns ErrTooLarge if the strings and byte arrays add up to more
// than limit bytes, or if a text in the RoundTrip style does.
func ToJSON(kind message.BodyKind, data []byte, style Style, limit int) ([]byte, error) {
	w := jsonWriter{style: style, limit: limit}
	switch {
	case kind == message.StreamBody:
		values, err := javaser.DecodeStream(data)
		if err != nil {
			return nil, err
		}
		return w.list("[]", len(values), func(i int) { w.value(values[i]) })
	case kind != message.MapBody:
		return nil, fmt.Errorf("a %v body has no form in JSON", kind)
	case len(data) == 0 && style == RoundTrip:
		return []byte("{}"), nil
	}
	entries, err := javaser.DecodeMap(data)
	if err != nil {
		return nil, err
	}
	if style == RoundTrip {
		return w.list("{}", len(entries), func(i int) { w.entry(entries[i].Key, entries[i].Value) })
	}
	return w.sorted(javaser.ToMap(entries))
}

// PropertiesJSON returns properties as an object in the CLI style.
func PropertiesJSON(properties map[string]message.Value) json.RawMessage {
	w := jsonWriter{style: CLI, limit: math.MaxInt}
	text, _ := w.sorted(properties) // it fails only at the limit
	return text
}

// PlainJSON is json.Marshal without the escapes that are meant for HTML.
func PlainJSON(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}

type jsonWriter struct {
	style   Style
	limit   int
	text    []byte
	content int // the size of the strings and byte arrays so far
}

func (w *jsonWriter) list(brackets string, count int, writeItem func(i int)) ([]byte, error) {
	w.text = append(w.text, brackets[0])
	for i := range count {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if writeItem(i); w.content > w.limit || w.style == RoundTrip && len(w.text) >= w.limit {
			return nil, ErrTooLarge
		}
	}
	return append(w.text, brackets[1]), nil
}

func (w *jsonWriter) sorted(values map[string]message.Value) ([]byte, error) {
	keys := slices.Sorted(maps.Keys(values))
	return w.list("{}", len(keys), func(i int) { w.entry(keys[i], values[keys[i]]) })
}

func (w *jsonWriter) entry(key string, v message.Value) {
	w.quote(key)
	w.text = append(w.text, ':')
	w.value(v)
}

func (w *jsonWriter) value(v message.Value) {
	w.content += v.Len()
	switch v.Kind() {
	case message.NullKind:
		w.text = append(w.text, "null"...)
	case message.BoolKind, message.ByteKind, message.ShortKind, message.IntKind, message.LongKind:
		w.text = append(w.text, v.String()...)
	case message.FloatKind, message.DoubleKind:
		w.float(v)
	default:
		w.quote(v.String())
	}
}

func (w *jsonWriter) float(v message.Value) {
	switch x, text := v.Float(), v.String(); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		w.quote(text)
	case w.style == API && v.Kind() == message.FloatKind:
		w.plain(float32(x))
	case w.style == API:
		w.plain(x)
	case w.style == RoundTrip && !strings.ContainsAny(text, ".e"):
		w.text = append(w.text, text+".0"...) // or it would come back as a long
	default:
		w.text = append(w.text, text...)
	}
}

func (w *jsonWriter) quote(text string) {
	if w.style != RoundTrip {
		w.plain(text)
		return
	}
	// Escapes can make a string six times as long, so this loop watches the limit. list then reports the error.
	w.text = append(w.text, '"')
	for _, r := range text {
		switch {
		case len(w.text) >= w.limit:
			return
		case r == '"' || r == '\\':
			w.text = append(w.text, '\\', byte(r))
		case r < ' ':
			w.text = strconv.AppendInt(append(w.text, '\\', 'u', '0', '0', '0'+byte(r>>4)), int64(r&0xF), 16)
		default:
			w.text = utf8.AppendRune(w.text, r)
		}
	}
	w.text = append(w.text, '"')
}

func (w *jsonWriter) plain(value any) {
	text, _ := PlainJSON(value) // strings and finite numbers cannot fail
	w.text = append(w.text, text...)
}
