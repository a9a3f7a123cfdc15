package admin

import (
	"reflect"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/body"
)

func TestAMQPMessagesAreShownLikeOthers(t *testing.T) {
	const reason = "this stream message is given as it is stored: it holds a value of type list, and JMS has only simple values"
	for _, test := range []struct {
		value   any
		missing int // bytes at the end of the body that were not listed
		want    api.Message
	}{
		{"text", 0, api.Message{BodyType: "text", Body: "text"}},
		{"text", 1, api.Message{BodyType: "text", Body: "tex", Truncated: true}},
		{map[string]any{"n": uint8(200)}, 0, api.Message{BodyType: "map", Body: `{"n":200}`}},
		{true, 1, api.Message{BodyType: "stream", BodyBase64: []byte{0, 0x53, 0x77}, Truncated: true}},
		{[]any{[]any{}}, 0, api.Message{BodyType: "bytes", Properties: []api.Property{{Name: body.ErrorProperty, Type: "string", Value: reason}}}},
	} {
		var m message.Message
		payload, err := (&amqp.Message{Value: test.value, Properties: &amqp.MessageProperties{MessageID: "ID:own"}}).MarshalBinary()
		if err == nil {
			_, _, err = body.ParseAMQP(&m, payload, message.ID{}, nil)
		}
		if test.want.BodyType == "bytes" {
			test.want.BodyBase64 = m.Body
		}
		stored := m.Append(nil)
		d := messageDocument(1, partition.Listed{Data: stored[:len(stored)-test.missing], BodySize: len(m.Body)}, 100)
		got := api.Message{BodyType: d.BodyType, Body: d.Body, BodyBase64: d.BodyBase64, Truncated: d.Truncated, Properties: append([]api.Property(nil), d.Properties...)}
		if err != nil || d.ID != "ID:own" || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%v is shown as %+v: %v", test.value, d, err)
		}
	}
}
