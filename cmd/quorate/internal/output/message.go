package output

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"time"
	"unicode/utf8"

	"github.com/quoratemq/quorate/wire/client"
)

// messageJSON is a line of `receive --json`. A released field never changes.
type messageJSON struct {
	ID            string               `json:"id"`
	Destination   string               `json:"destination"`
	Timestamp     time.Time            `json:"timestamp,omitzero"`
	Expiration    time.Time            `json:"expiration,omitzero"`
	DeliveryTime  time.Time            `json:"delivery_time,omitzero"`
	Priority      int                  `json:"priority"`
	Persistent    bool                 `json:"persistent"`
	Redelivered   bool                 `json:"redelivered"`
	DeliveryCount int                  `json:"delivery_count"`
	CorrelationID string               `json:"correlation_id,omitempty"`
	Type          string               `json:"type,omitempty"`
	ReplyTo       string               `json:"reply_to,omitempty"`
	Properties    map[string]valueJSON `json:"properties"`
	BodyType      string               `json:"body_type"`
	Body          json.RawMessage      `json:"body,omitempty"`
	BodyBase64    []byte               `json:"body_base64,omitzero"`
}

// AppendBody appends text and bytes as they are, a map or stream as JSON, and
// what only Java can read in Base64.
func AppendBody(line []byte, m *client.Message) ([]byte, error) {
	if structured := StructuredBody(m); structured != nil {
		return append(line, structured...), nil
	}
	body, err := m.Body()
	if m.Kind() == client.TextBody || m.Kind() == client.BytesBody {
		return append(line, body...), err
	}
	return base64.StdEncoding.AppendEncode(line, body), err
}

func AppendJSON(line []byte, m *client.Message) ([]byte, error) {
	document := messageJSON{
		ID: m.ID.String(), Destination: m.Destination.String(),
		Timestamp: JSONTime(m.Timestamp), Expiration: JSONTime(m.Expiration), DeliveryTime: JSONTime(m.DeliveryTime),
		Priority: m.Priority, Persistent: m.Persistent, Redelivered: m.Redelivered, DeliveryCount: m.DeliveryCount,
		CorrelationID: m.CorrelationID, Type: m.Type, ReplyTo: m.ReplyTo.String(),
		Properties: ValuesJSON(m.Properties), BodyType: m.Kind().String(), Body: StructuredBody(m),
	}
	if document.Body == nil && m.Kind() != client.NoBody {
		body, err := m.Body()
		if err == nil && m.Kind() == client.TextBody && utf8.Valid(body) {
			document.Body, err = Marshal(string(body))
		} else {
			document.BodyBase64 = append([]byte{}, body...) // not nil, so that an empty body shows
		}
		if err != nil {
			return nil, err
		}
	}
	encoded, err := Marshal(document)
	return append(line, encoded...), err
}

// JSONTime keeps to the years that RFC 3339 can write, since a sender may set any time.
func JSONTime(t time.Time) time.Time {
	switch t = t.UTC(); {
	case t.Year() > 9999:
		return time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	case t.Year() < 1:
		return time.Time{}
	}
	return t
}

// StructuredBody returns a map or stream body as JSON, or nil if the body is
// neither or does not decode.
func StructuredBody(m *client.Message) []byte {
	var encoded []byte
	switch m.Kind() {
	case client.MapBody:
		if values, err := m.Map(); err == nil {
			encoded, _ = Marshal(ValuesJSON(values))
		}
	case client.StreamBody:
		if values, err := m.Stream(); err == nil {
			items := make([]valueJSON, len(values))
			for i, value := range values {
				items[i] = valueJSON{value}
			}
			encoded, _ = Marshal(items)
		}
	}
	return encoded
}

type valueJSON struct{ client.Value }

func ValuesJSON(values map[string]client.Value) map[string]valueJSON {
	converted := make(map[string]valueJSON, len(values))
	for name, value := range values {
		converted[name] = valueJSON{value}
	}
	return converted
}

// MarshalJSON writes a string for all that JSON has no literal for.
func (v valueJSON) MarshalJSON() ([]byte, error) {
	switch v.Kind() {
	case client.NullKind:
		return []byte("null"), nil
	case client.BoolKind, client.ByteKind, client.ShortKind, client.IntKind, client.LongKind:
		return []byte(v.String()), nil
	case client.FloatKind, client.DoubleKind:
		if !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0) {
			return []byte(v.String()), nil
		}
	}
	return Marshal(v.String())
}

// Marshal is json.Marshal without the escapes meant for HTML.
func Marshal[T any](value T) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}
