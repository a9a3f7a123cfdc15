package bridgetest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// XASteps are the requests that end a branch, in order.
var XASteps = []packet.Type{packet.EndTransaction, packet.PrepareTransaction, packet.CommitTransaction}

// CutAtEachStep cuts the network at each step of a batch, in both directions. port is the far site's, for packets.
func CutAtEachStep(t *testing.T, near, far Site, port, name string) {
	for _, direction := range []string{"push_to", "pull_from"} {
		proxy, provider := NewProxy(t, port), name+"_"+direction
		queue, from, to := "queue:"+provider, near, far
		if direction == "pull_from" {
			from, to = far, near
		}
		near.Provide(provider, api.Remote{Address: proxy.Direct(), User: far.User, Password: far.Password})
		near.Create(queue, direction+"="+queue+"@"+provider)
		in, next := to.Listen(queue), 0
		for _, step := range XASteps {
			near.Running(queue)
			proxy.CutAt(step)
			from.Send(queue, Numbered(next, next+20)...)
			proxy.AwaitCut(t)
			proxy.Heal()
			from.Send(queue, Numbered(next+20, next+21)...)
			in.ExpectNumbers(next, next+21)
			next += 21
			if from.Cluster != nil {
				from.AwaitDepth(queue, 0)
			}
		}
	}
}

// CheckContents sends every kind of message, and compares what arrives.
func CheckContents(t *testing.T, s Site, out, back string) {
	table, err := client.NewMapMessage(map[string]client.Value{"n": client.LongValue(7)})
	harness.Check(t, err)
	stream, err := client.NewStreamMessage(client.StringValue("é"), client.BoolValue(true))
	harness.Check(t, err)
	session, in := s.Session(client.AutoAck), s.Listen(back)
	defer func() { harness.Check(t, errors.Join(in.Flush(wait.Context(t)), in.Close())) }()
	for i, sent := range []*client.Message{
		client.NewTextMessage("zwölf 十二"), client.NewBytesMessage([]byte{0, 255, 10}), table, stream,
		client.NewObjectMessage([]byte{0xAC, 0xED, 0, 5, 0x70}), {}, client.NewTextMessage(strings.Repeat("long ", 200_000)),
	} {
		sent.CorrelationID, sent.Type, sent.ReplyTo = "c:1", "order", client.Queue("replies")
		sent.Properties = client.Properties{
			"b": client.BoolValue(true), "y": client.ByteValue(-1), "h": client.ShortValue(2), "i": client.IntValue(3), "l": client.LongValue(1 << 40),
			"f": client.FloatValue(1.5), "d": client.DoubleValue(0.1), "s": client.StringValue("a:b\nc"),
		}
		id, err := session.Send(wait.Context(t), Destination(t, out), sent, client.WithPriority(7), client.WithTTL(time.Hour), client.WithCompression(i == 0))
		harness.Check(t, err)
		want, _ := sent.Body()
		got := in.Expect(string(want))
		if left := time.Until(got.Expiration); got.Kind() != sent.Kind() || got.CorrelationID != "c:1" || got.Type != "order" ||
			got.ReplyTo != sent.ReplyTo || got.Priority != 7 || !got.Persistent || left < 50*time.Minute || left > 61*time.Minute {
			t.Errorf("a %v message arrived as %v, with %+v", sent.Kind(), got.Kind(), got)
		}
		sent.SetProperty("JMS_QUORATE_BRIDGE_MESSAGE_ID", client.StringValue(id.String()))
		for name, value := range sent.Properties {
			if got.Properties[name] != value {
				t.Errorf("property %s of a %v message is %v, want %v", name, sent.Kind(), got.Properties[name], value)
			}
		}
	}
}
