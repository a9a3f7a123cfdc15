package output

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"time"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/client"
)

// messageJSON is a line of `receive --json`. A released field never changes.
type messageJSON struct {
	ID            string          `json:"id"`
	Destination   string          `json:"destination"`
	Timestamp     time.Time       `json:"timestamp,omitzero"`
	Expiration    time.Time       `json:"expiration,omitzero"`
	DeliveryTime  time.Time       `json:"delivery_time,omitzero"`
	Priority      int             `json:"priority"`
	Persistent    bool            `json:"persistent"`
	Redelivered   bool            `json:"redelivered"`
	DeliveryCount int             `json:"delivery_count"`
	CorrelationID string          `json:"correlation_id,omitempty"`
	Type          string          `json:"type,omitempty"`
	ReplyTo       string          `json:"reply_to,omitempty"`
	Properties    json.RawMessage `json:"properties"`
	BodyType      string          `json:"body_type"`
	Body          json.RawMessage `json:"body,omitempty"`
	BodyBase64    []byte          `json:"body_base64,omitzero"`
}

// AppendBody appends text and bytes as they are, a map or stream as JSON, and
// what only Java can read in Base64.
func AppendBody(line []byte, m *client.Message) ([]byte, error) {
	if structured := StructuredBody(m); structured != nil {
		return append(line, structured...), nil
	}
	data, err := m.Body()
	if m.Kind() == client.TextBody || m.Kind() == client.BytesBody {
		return append(line, data...), err
	}
	return base64.StdEncoding.AppendEncode(line, data), err
}

// AppendJSON appends a message, with its headers, as one line of JSON.
func AppendJSON(line []byte, m *client.Message) ([]byte, error) {
	document := messageJSON{
		ID: m.ID.String(), Destination: m.Destination.String(),
		Timestamp: JSONTime(m.Timestamp), Expiration: JSONTime(m.Expiration), DeliveryTime: JSONTime(m.DeliveryTime),
		Priority: m.Priority, Persistent: m.Persistent, Redelivered: m.Redelivered, DeliveryCount: m.DeliveryCount,
		CorrelationID: m.CorrelationID, Type: m.Type, ReplyTo: m.ReplyTo.String(),
		Properties: body.PropertiesJSON(m.Properties), BodyType: m.Kind().String(), Body: StructuredBody(m),
	}
	if document.Body == nil && m.Kind() != client.NoBody {
		data, err := m.Body()
		if err == nil && m.Kind() == client.TextBody && utf8.Valid(data) {
			document.Body, err = body.PlainJSON(string(data))
		} else {
			document.BodyBase64 = append([]byte{}, data...) // not nil, so that an empty body shows
		}
		if err != nil {
			return nil, err
		}
	}
	encoded, err := body.PlainJSON(document)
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
func StructuredBody(m *client.Message) (text []byte) {
	if m.Kind() != client.MapBody && m.Kind() != client.StreamBody {
		return nil
	}
	if data, err := m.Body(); err == nil {
		text, _ = body.ToJSON(message.BodyKind(m.Kind()), data, body.CLI, math.MaxInt)
	}
	return text
}
