package dialect

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// The real brokers are in wire/interop/bridges. These tests keep what they showed.

func parse(text []byte) (*frame.Frame, error) {
	f, reader := new(frame.Frame), frame.NewReader(bytes.NewReader(text), stomp.ClientLimits())
	reader.Version = frame.V12
	return f, reader.Read(f)
}

func TestRecognize(t *testing.T) {
	for server, want := range map[string]Product{
		"Quorate/1.0": Quorate, "ActiveMQ/6.2.10": ActiveMQ, "ActiveMQ-Artemis/2.40.0 ActiveMQ Artemis Messaging Engine": Artemis,
		"RabbitMQ/3.10.8": RabbitMQ, "Eclipse OpenMQ(tm)": OpenMQ, "": Other,
	} {
		if got := Recognize(server); got != want {
			t.Errorf("%q is taken for %d, want %d", server, got, want)
		}
	}
}

func TestMissing(t *testing.T) {
	for _, c := range []struct {
		product Product
		frame   string
		whole   bool
	}{
		{ActiveMQ, "message-id:1\n\n", false},
		{ActiveMQ, "message-id:1\ncontent-length:0\n\n", true},
		{ActiveMQ, "message-id:1\n\ntext", true},
		{Artemis, "message-id:1\n\n", false},
		{Artemis, "message-id:1\ncontent-length:2\n\n\x00a", false},
		{Artemis, "message-id:1\ncontent-length:2\n\n\u010a", false},
		{Artemis, "message-id:1\ncontent-length:3\n\n\u010aa", true},
		{Artemis, "content-length:2\nmessage-id:1\n\n\x00a", true},
		{Artemis, "content-length:1\nmessage-id:1\n_AMQ_LARGE_COMPRESSED:true\n\na", false},
		{Quorate, "message-id:1\nbody-error:why\n\na", false},
		{RabbitMQ, "message-id:1\n\n", true},
	} {
		f, err := parse([]byte("MESSAGE\n" + c.frame + "\x00"))
		if why := errors.Join(err, c.product.Missing(f)); (why == nil) != c.whole {
			t.Errorf("product %d, %q: %v", c.product, c.frame, why)
		}
	}
}

func TestPropertiesAreNoInstructionsAndComeBack(t *testing.T) {
	now := time.UnixMilli(1_800_000_000_000)
	for product, name := range map[Product]string{
		Quorate: "expiration", ActiveMQ: "transformation", Artemis: "destination-type", RabbitMQ: "x-queue-type", OpenMQ: "trace-id",
	} {
		m := &message.Message{BodyKind: message.ObjectBody, Body: []byte{1}, Properties: message.Properties{{Name: name, Value: message.Int(7)}}}
		f, err := product.Send(m, message.Queue, "/queue/a", now)
		if err != nil || f.Get(name) == "7" {
			t.Fatalf("product %d is sent %v, %v", product, f, err)
		}
		back, err := product.Read(f, now)
		if value, _ := back.Properties.Get(name); err != nil || value != message.Int(7) || back.BodyKind != m.BodyKind {
			t.Errorf("product %d gives back %+v, %v", product, back, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(uint8(Artemis), []byte("MESSAGE\nmessage-id:1,2\nreply-to:queue://a\nJMS_QUORATE_BODY_TYPE:map\n\n{\x00"))
	f.Add(uint8(RabbitMQ), []byte("MESSAGE\nexpiration:5\npersistent:perhaps\nreply-to:/reply-queue/a\n\nb\x00"))
	f.Fuzz(func(t *testing.T, n uint8, text []byte) {
		parsed, err := parse(text)
		product := Product(n) % (OpenMQ + 1)
		if err != nil || product.Missing(parsed) != nil {
			return
		}
		product.Key(parsed)
		m, _ := product.Read(parsed, time.UnixMilli(0))
		if converted := m.BodyKind == message.MapBody || m.BodyKind == message.StreamBody; !converted && !bytes.Equal(m.Body, parsed.Body) {
			t.Errorf("the body %q became %q", parsed.Body, m.Body)
		}
	})
}
