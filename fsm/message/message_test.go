package message_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

var randomisedAddress = [16]byte{0xFF, 0, 0, 0, 0xBF, 0xCB, 0x5D, 0x0A, 0x38, 0x41, 0xFF, 0xFF, 127, 0, 0, 1}

func everyField() *message.Message {
	m := &message.Message{
		ID:            message.NewID(1798176198039, randomisedAddress, 39348, 21),
		Destination:   queue("orders"),
		ReplyTo:       topic("replies"),
		CorrelationID: "c",
		Type:          "t",
		Priority:      7,
		Persistent:    true,
		Compressed:    true,
		Expiration:    1798176199000,
		DeliveryTime:  1798176198500,
		BodyKind:      message.BytesBody,
		Body:          []byte("body"),
	}
	for i, v := range []message.Value{
		message.Bool(true), message.Byte(-2), message.Short(-300), message.Int(70000), message.Long(math.MinInt64),
		message.Float(-1.5), message.Double(2.25), message.String("é"), message.Object([]byte{1, 2}),
	} {
		m.Properties.Set(string(rune('a'+i)), v)
	}
	return m
}

// Messages on disk outlive releases, so these bytes must always decode.
const storedEveryField = "017f0207000001a2aba74d97ff000000bfcb5d0a3841ffff7f000001000099b40000001501066f726465727302" +
	"077265706c69657301630174b0c5babad568c8bdbabad568090161010201620203016303d704016404e0c50801" +
	"6505ffffffffffffffffff01016606808080fc17016707400200000000000001680802c3a9016909020102626f" +
	"6479"

func TestStoredFormIsStable(t *testing.T) {
	want := everyField()
	if got := hex.EncodeToString(want.Append(nil)); got != storedEveryField {
		t.Fatalf("stored form is %s", got)
	}
	var got message.Message
	if err := got.Decode(want.Append(nil)); err != nil || !reflect.DeepEqual(&got, want) {
		t.Fatalf("decoded %+v, %v", got, err)
	}
	if got := want.ID.Fingerprint(); got != 0x7c343fef9f9313a0 {
		t.Fatalf("fingerprint is %#x", got)
	}
}

func TestPrefixDecodesOnceItHoldsTheHead(t *testing.T) {
	m := everyField()
	head, data := m.AppendHead(nil), m.Append(nil)
	if m.HeadSize() != len(head) || !bytes.Equal(append(head, m.Body...), data) {
		t.Fatalf("HeadSize is %d; head %x; whole %x", m.HeadSize(), head, data)
	}
	for n := range len(data) {
		var got message.Message
		err := got.Decode(data[:n])
		if n < len(head) && !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("%d bytes: error %v", n, err)
		}
		if n >= len(head) && (err != nil || !bytes.Equal(got.Body, m.Body[:n-len(head)])) {
			t.Errorf("%d bytes: body %q, error %v", n, got.Body, err)
		}
	}
}

func TestDecodeReusesMemoryAndLeavesNothingStale(t *testing.T) {
	var m message.Message
	data := everyField().Append(nil)
	if n := testing.AllocsPerRun(10, func() { _ = m.Decode(data) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	bare := message.Message{Destination: queue("q"), BodyKind: message.NoBody, Properties: message.Properties{}}
	if err := m.Decode(bare.Append(nil)); err != nil || !reflect.DeepEqual(m, bare) {
		t.Errorf("decoded %+v, %v", m, err)
	}
}

func TestValidate(t *testing.T) {
	if err := everyField().Validate(); err != nil {
		t.Fatal(err)
	}
	setText := func(s string) func(*message.Message) {
		return func(m *message.Message) { m.Properties.Set("p", message.String(s)) }
	}
	for _, c := range []struct {
		change   func(*message.Message)
		says     string
		tooLarge bool
	}{
		{func(m *message.Message) { m.Priority = 10 }, "between 0 and 9", false},
		{func(m *message.Message) { m.BodyKind = 0 }, "body kind", false},
		{func(m *message.Message) { m.ReplyTo.Name = "a\tb" }, "reply-to", false},
		{func(m *message.Message) { m.Type = "\xff" }, "UTF-8", false},
		{func(m *message.Message) { m.Properties[0].Name = "" }, "no name", false},
		{func(m *message.Message) { m.Properties[0].Value = message.Value{} }, "no value", false},
		{func(m *message.Message) { m.CorrelationID = strings.Repeat("x", 1<<15) }, "correlation ID", true},
		{setText(strings.Repeat("\x00", 1<<15)), "65536 bytes", true},
		{setText(strings.Repeat("😀", 11000)), "66000 bytes", true},
		{func(m *message.Message) { m.Properties.Set("p", message.Object(make([]byte, message.MaxHeadSize))) }, "headers", true},
		{func(m *message.Message) { m.Body = make([]byte, message.MaxBodySize+1) }, "body", true},
	} {
		m := everyField()
		c.change(m)
		err := m.Validate()
		if err == nil || !strings.Contains(err.Error(), c.says) || errors.Is(err, message.ErrTooLarge) != c.tooLarge {
			t.Errorf("want an error with %q, got %v", c.says, err)
		}
	}
}

func TestIDString(t *testing.T) {
	for want, address := range map[string][16]byte{
		"ID:-5-127.0.0.1(bf:cb:5d:a:38:41)-80-1000": randomisedAddress,
		"ID:-5-10.0.0.200-80-1000":                  {10: 0xFF, 11: 0xFF, 12: 10, 15: 200},
		"ID:-5-2001:db8:0:0:0:0:0:1-80-1000":        {0x20, 0x01, 0x0D, 0xB8, 15: 1},
	} {
		if got := message.NewID(1000, address, 80, -5).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFingerprintSpreadsConsecutiveIDs(t *testing.T) {
	var low, high [16]int
	for sequence := range int32(16000) {
		f := message.NewID(1000, randomisedAddress, 80, sequence).Fingerprint()
		low[f%16]++
		high[f>>60]++
	}
	for i := range low {
		if min(low[i], high[i]) < 850 || max(low[i], high[i]) > 1150 {
			t.Fatalf("uneven buckets: %v %v", low, high)
		}
	}
}

func TestPropertiesAndValues(t *testing.T) {
	var ps message.Properties
	ps.Set("a", message.Int(1))
	ps.Set("b", message.Float(1.5))
	ps.Set("c", message.Bool(true))
	ps.Set("a", message.Byte(-2))
	ps.Set("c", message.Value{})
	a, _ := ps.Get("a")
	b, _ := ps.Get("b")
	if _, found := ps.Get("c"); found || len(ps) != 2 || a.Int() != -2 || b.Float() != 1.5 {
		t.Errorf("properties are %v", ps)
	}
	if a.Bool() || a.Float() != 0 || b.Int() != 0 || message.Object([]byte("x")).Text() != "" {
		t.Error("an accessor read a value of another kind")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(everyField().Append(nil))
	f.Add((&message.Message{
		SenderID: "s", RequestID: "r", Encoding: message.AMQP, BodyEncoding: message.AMQP, Envelope: []byte("e"),
		Properties: message.Properties{{Name: "d", Value: message.Decimal("1.5")}},
	}).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		var first, second message.Message
		if first.Decode(data) != nil {
			return
		}
		_ = first.Validate()
		stored := first.Append(nil)
		if err := second.Decode(stored); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
		if first.HeadSize()+len(first.Body) != len(stored) {
			t.Fatalf("HeadSize is %d of %d bytes", first.HeadSize(), len(stored))
		}
	})
}

func BenchmarkStoredForm(b *testing.B) {
	m := everyField()
	data := m.Append(nil)
	b.Run("append", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			data = m.Append(data[:0])
		}
	})
	b.Run("decode", func(b *testing.B) {
		var decoded message.Message
		b.ReportAllocs()
		for b.Loop() {
			if err := decoded.Decode(data); err != nil {
				b.Fatal(err)
			}
		}
	})
}
