package compress

import (
	"bytes"
	"fmt"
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

func TestSmallBodyWithFewRepeatsIsStillPacked(t *testing.T) {
	noise := make([]byte, 450)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	body := fmt.Appendf(nil, "%s%x", bytes.Repeat([]byte("key "), 25), noise)
	m := message.Message{Body: body}
	if Pack(&m); len(m.Body) > len(body)*6/10 {
		t.Errorf("%d bytes, most of them hexadecimal digits, became %d", len(body), len(m.Body))
	}
	if err := Unpack(&m); err != nil || !bytes.Equal(m.Body, body) {
		t.Errorf("got %d bytes back: %v", len(m.Body), err)
	}
}

func BenchmarkPackAndUnpackJSON(b *testing.B) {
	for _, size := range []int{1 << 10, 16 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var body []byte
			for random := rand.New(rand.NewPCG(1, 1)); len(body) < size; {
				body = fmt.Appendf(body, `{"order":%d,"currency":"EUR","quantity":%d,"status":"accepted"},`, random.Uint32(), random.IntN(50))
			}
			b.ReportAllocs()
			packed := 0
			for b.Loop() {
				m := message.Message{Body: body}
				Pack(&m)
				packed = len(m.Body)
				if err := Unpack(&m); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(100*float64(packed)/float64(len(body)), "%-of-size")
		})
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
