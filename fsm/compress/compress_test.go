package compress

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func TestPackedBodySurvivesStorage(t *testing.T) {
	for _, repeats := range []int{10, 100, 100_000} {
		body := bytes.Repeat([]byte("an invoice "), repeats)
		m := message.Message{BodyKind: message.TextBody, Body: body}
		if Pack(&m); !m.Packed || len(m.Body) > len(body)/2 {
			t.Fatalf("%d bytes became %d", len(body), len(m.Body))
		}
		var read message.Message
		stored := m.Append(nil)
		if err, size := read.Decode(stored), message.BodySize(stored, len(stored)); err != nil || size != len(body) {
			t.Fatalf("the stored form states %d bytes: %v", size, err)
		}
		if err := Unpack(&read); err != nil || read.Packed || !bytes.Equal(read.Body, body) {
			t.Fatalf("got %d bytes back: %v", len(read.Body), err)
		}
	}
}

func TestPackSkipsWhatItCannotShrink(t *testing.T) {
	noise := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, body := range [][]byte{nil, []byte("short"), noise} {
		m := message.Message{Body: body}
		if Pack(&m); m.Packed || !bytes.Equal(m.Body, body) {
			t.Errorf("a body of %d bytes was changed", len(body))
		}
	}
}

func TestUnpackRefusesAFalseSize(t *testing.T) {
	frame := encoder().EncodeAll(make([]byte, 1000), nil)
	for _, size := range []int{999, 1001, message.MaxBodySize + 1} {
		if Unpack(&message.Message{Packed: true, Body: append(codec.AppendCount(nil, size), frame...)}) == nil {
			t.Errorf("1000 bytes passed for %d", size)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	m := message.Message{Body: make([]byte, 1000)}
	Pack(&m)
	f.Add(m.Body)
	f.Fuzz(func(t *testing.T, body []byte) {
		allocation.Bound(t, 2*message.MaxBodySize)
		m := message.Message{Packed: true, Body: body}
		if size := message.BodySize(m.Append(nil), 0); Unpack(&m) == nil && len(m.Body) != size {
			t.Fatalf("got %d bytes, and %d were stated", len(m.Body), size)
		}
	})
}
