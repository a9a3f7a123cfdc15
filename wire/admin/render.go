package admin

import (
	"bytes"
	"compress/zlib"
	"encoding/json"
	"io"
	"math"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/openmq/javaser"
)

// messageDocument shows a listed message with up to limit bytes of its body.
func messageDocument(partitionID uint32, item partition.Listed, limit int) api.Message {
	var m message.Message
	if m.Decode(item.Data) != nil {
		m = message.Message{BodyKind: message.BytesBody, Body: item.Data}
	}
	d := api.Message{
		Ref: position{partitionID, state.Cursor{Due: item.Due, SortKey: item.SortKey}}.String(), Arrived: timeOf(item.Arrived), Due: timeOf(item.Due),
		ID: m.ID.String(), Destination: m.Destination.String(),
		Timestamp: timeOf(m.ID.Timestamp()), Expiration: timeOf(m.Expiration), DeliveryTime: timeOf(m.DeliveryTime),
		Priority: int(m.Priority), Persistent: m.Persistent, DeliveryCount: item.Deliveries,
		CorrelationID: m.CorrelationID, Type: m.Type, ReplyTo: m.ReplyTo.String(),
		Properties: convert(m.Properties, func(p message.Property) api.Property {
			return api.Property{Name: p.Name, Type: p.Value.Kind().String(), Value: p.Value.String()}
		}),
		Origin: item.Origin.Destination.String(), Target: item.Target.Destination.String(),
		BodyType: m.BodyKind.String(), BodySize: item.BodySize,
	}
	if item.Holder != (state.ConsumerKey{}) {
		d.Consumer = consumerID(item.Holder)
	}

	body, whole := m.Body, len(m.Body) >= item.BodySize
	if m.Compressed {
		body, whole = inflate(body, max(limit, leastFetchedBytes))
	}
	isText := m.BodyKind == message.TextBody
	if structured := structuredBody(m.BodyKind, body); whole && structured != nil {
		body, isText = structured, true
	}
	d.Truncated = !whole || len(body) > limit
	body = body[:min(len(body), limit)]
	if text, ok := wholeRunes(body, d.Truncated); isText && ok {
		d.Body = string(text)
	} else {
		d.BodyBase64 = body
	}
	return d
}

// inflate returns what it can of the beginning of a zlib stream, and whether that is all.
func inflate(stream []byte, limit int) (body []byte, whole bool) {
	inflater, err := zlib.NewReader(bytes.NewReader(stream))
	if err != nil {
		return stream, false
	}
	body, err = io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
	return body, err == nil && len(body) <= limit
}

// wholeRunes reports whether data is UTF-8, once rid of a character that a cut has split.
func wholeRunes(data []byte, cut bool) ([]byte, bool) {
	for back := 0; back < utf8.UTFMax && back <= len(data) && (cut || back == 0); back++ {
		if text := data[:len(data)-back]; utf8.Valid(text) && (back == 0 || !utf8.FullRune(data[len(text):])) {
			return text, true
		}
	}
	return nil, false
}

// structuredBody returns a map or a stream as JSON, or nil if the body is neither or does not decode.
func structuredBody(kind message.BodyKind, body []byte) []byte {
	// Java writes a repeated value once, so the text could be far longer than the body.
	budget := 4*len(body) + leastFetchedBytes
	item := func(v javaser.Value) json.RawMessage {
		if budget -= len(v.Text()) + len(v.Bytes()); budget < 0 {
			return nil
		}
		return itemJSON(v)
	}
	var encoded []byte
	switch kind {
	case message.MapBody:
		if entries, err := javaser.DecodeMap(body); err == nil {
			values := map[string]json.RawMessage{}
			for _, entry := range entries {
				values[entry.Key] = item(entry.Value)
			}
			encoded = plainJSON(values)
		}
	case message.StreamBody:
		if values, err := javaser.DecodeStream(body); err == nil {
			encoded = plainJSON(convert(values, item))
		}
	}
	if budget < 0 {
		return nil
	}
	return encoded
}

func itemJSON(v javaser.Value) json.RawMessage {
	switch v.Kind() {
	case javaser.BoolKind:
		return plainJSON(v.Bool())
	case javaser.ByteKind, javaser.ShortKind, javaser.IntKind, javaser.LongKind:
		return plainJSON(v.Int())
	case javaser.CharKind:
		return plainJSON(string(rune(v.Int())))
	case javaser.FloatKind, javaser.DoubleKind:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return plainJSON(message.Double(f).String())
		} else if v.Kind() == javaser.FloatKind {
			return plainJSON(float32(f))
		}
		return plainJSON(v.Float())
	case javaser.StringKind:
		return plainJSON(v.Text())
	case javaser.BytesKind:
		return plainJSON(v.Bytes())
	}
	return json.RawMessage("null")
}

// plainJSON is for values that JSON can write. It leaves out the escapes meant for HTML.
func plainJSON[T any](value T) []byte {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
