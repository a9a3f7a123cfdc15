package admin

import (
	"fmt"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/body"
)

// conversionGrowth is how many times its own size a body may take while it is converted to be shown.
const conversionGrowth = 64

// messageDocument shows a listed message with up to limit bytes of its body.
func messageDocument(partitionID uint32, item partition.Listed, limit int) api.Message {
	var m message.Message
	if m.Decode(item.Data) != nil {
		m = message.Message{BodyKind: message.BytesBody, Body: item.Data}
	}
	whole := len(m.Body) >= item.BodySize
	if conversion := body.Adapt(&m, message.JMS); conversion != (body.Conversion{}) && whole {
		converted, _, err := conversion.Run(m.Body, min(conversionGrowth*len(m.Body)+leastFetchedBytes, message.MaxBodySize))
		conversion.Finish(&m, converted, err)
	}
	if m.SenderID != "" { // the document has it as the ID
		m.Properties.Delete(body.SenderIDProperty)
	}
	d := api.Message{
		Ref: position{partitionID, state.Cursor{Due: item.Due, SortKey: item.SortKey}}.String(), Arrived: timeOf(item.Arrived), Due: timeOf(item.Due),
		ID: m.MessageID(), Destination: m.Destination.String(),
		Timestamp: timeOf(m.ID.Timestamp()), Expiration: timeOf(m.Expiration), DeliveryTime: timeOf(m.DeliveryTime),
		Priority: int(m.Priority), Persistent: m.Persistent, DeliveryCount: item.Deliveries,
		CorrelationID: m.CorrelationID, Type: m.Type, ReplyTo: m.ReplyTo.String(),
		Properties: convert(m.Properties, propertyDocument),
		Origin:     item.Origin.Destination.String(), Target: item.Target.Destination.String(),
		BodyType: m.BodyKind.String(), BodySize: item.BodySize,
	}
	if item.Holder != (state.ConsumerKey{}) {
		d.Consumer = consumerID(item.Holder)
	}

	data := m.Body
	if m.Compressed {
		inflated, err := body.Inflate(data, max(limit, leastFetchedBytes))
		if whole = err == nil; inflated != nil {
			data = inflated
		}
	}
	isText := m.BodyKind == message.TextBody && m.BodyEncoding == message.JMS
	if text, err := body.ToJSON(m.BodyKind, data, body.API, 4*len(data)+leastFetchedBytes); whole && err == nil {
		data, isText = text, true
	}
	d.Truncated = !whole || len(data) > limit
	data = data[:min(len(data), limit)]
	if text, ok := wholeRunes(data, d.Truncated); isText && ok {
		d.Body = string(text)
	} else {
		d.BodyBase64 = data
	}
	return d
}

func propertyDocument(p message.Property) api.Property {
	d := api.Property{Name: p.Name, Type: p.Value.Kind().String(), Value: p.Value.String()}
	if p.Value.Kind() == message.ObjectKind {
		d.Value = fmt.Sprintf("<object of %d bytes>", p.Value.Len())
	}
	return d
}

// wholeRunes returns data if it is UTF-8. If data was cut short, it first drops a partial character at the end.
func wholeRunes(data []byte, cut bool) ([]byte, bool) {
	for back := 0; back < utf8.UTFMax && back <= len(data) && (cut || back == 0); back++ {
		if text := data[:len(data)-back]; utf8.Valid(text) && (back == 0 || !utf8.FullRune(data[len(text):])) {
			return text, true
		}
	}
	return nil, false
}
