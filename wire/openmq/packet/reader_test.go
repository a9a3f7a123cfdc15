package packet_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func withBody(size int) *packet.Packet {
	p := &packet.Packet{Type: packet.BytesMessage, Flags: packet.FlagWantsReply, CID: int64(size), Body: make([]byte, size)}
	for i := range p.Body {
		p.Body[i] = byte(i % 251)
	}
	return p
}

func TestReaderIsIndifferentToHowBytesArrive(t *testing.T) {
	var packets [][]byte
	for _, size := range []int{128<<10 - packet.HeaderSize, 128<<10 - packet.HeaderSize + 1, 5, 1<<20 + 3} {
		packets = append(packets, encode(t, withBody(size)))
	}
	for _, r := range recordedPackets(t) {
		packets = append(packets, r.Data)
	}
	for _, chop := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		r := packet.NewReader(chop(bytes.NewReader(bytes.Join(packets, nil))), packet.MaxSize)
		var p packet.Packet
		var kept [][]byte
		for i, want := range packets {
			if err := r.Read(&p); err != nil || !bytes.Equal(encode(t, &p), want) {
				t.Fatalf("packet %d differs; error %v", i, err)
			}
			kept = append(kept, r.KeepBody(&p))
		}
		if err := r.Read(&p); !errors.Is(err, io.EOF) {
			t.Errorf("at the end: %v", err)
		}
		for i, body := range kept {
			if !bytes.Equal(body, decode(t, packets[i]).Body) {
				t.Errorf("kept body %d was overwritten", i)
			}
		}
	}
}

func TestReaderReportsTruncation(t *testing.T) {
	for _, data := range [][]byte{encode(t, withBody(10)), encode(t, withBody(1<<20))} {
		for _, n := range []int{1, packet.HeaderSize - 1, packet.HeaderSize, len(data) - 1} {
			err := packet.NewReader(bytes.NewReader(data[:n]), packet.MaxSize).Read(new(packet.Packet))
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%d of %d bytes: %v", n, len(data), err)
			}
		}
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestReaderAllocatesForBytesNotClaims(t *testing.T) {
	data := encode(t, withBody(100))
	binary.BigEndian.PutUint32(data[8:], packet.MaxSize)
	r := packet.NewReader(bytes.NewReader(data), packet.MaxSize)
	if n := allocatedBy(func() { _ = r.Read(new(packet.Packet)) }); n > 256<<10 {
		t.Errorf("allocated %d bytes", n)
	}
}

func TestReaderSkipsAnOversizedPacket(t *testing.T) {
	const size = 8 << 20
	large := withBody(size)
	large.TransactionID = 7
	r := packet.NewReader(bytes.NewReader(append(encode(t, large), encode(t, withBody(3))...)), 1<<20)
	n := allocatedBy(func() {
		var p packet.Packet
		if err := r.Read(&p); !errors.Is(err, message.ErrTooLarge) || p.CID != size || !p.WantsReply() {
			t.Fatalf("read %+v, %v", p, err)
		}
		if err := r.ReadItems(&p); err != nil || p.TransactionID != 7 {
			t.Fatalf("with its items, read %+v, %v", p, err)
		}
		if err := r.Read(&p); err != nil || p.CID != 3 {
			t.Fatalf("then read %+v, %v", p, err)
		}
	})
	if n > size/8 {
		t.Errorf("allocated %d bytes", n)
	}
}

// endless repeats its data.
type endless struct {
	data []byte
	at   int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.data[e.at:])
	e.at = (e.at + n) % len(e.data)
	return n, nil
}

func typicalSend() *packet.Packet {
	var p packet.Packet
	p.SetMessage(&message.Message{
		Destination: message.Destination{Kind: message.Queue, Name: "orders"},
		BodyKind:    message.BytesBody,
		Body:        make([]byte, 1024),
	})
	p.ProducerID, p.Sequence, p.Floor = 1, 1, 1
	return p.SetInt("region", 4).SetLong("account", 1<<40)
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	r := packet.NewReader(&endless{data: encode(t, typicalSend())}, packet.MaxSize)
	var p packet.Packet
	var out []byte
	if n := testing.AllocsPerRun(1000, func() {
		if err := r.Read(&p); err != nil {
			t.Fatal(err)
		}
		m := p.Message()
		var delivery packet.Packet
		delivery.SetMessage(&m)
		out, _ = delivery.Append(packet.AppendOK(out[:0], p.Type, p.CID))
	}); n != 0 {
		t.Errorf("%v allocations a message", n)
	}
}

func BenchmarkRead(b *testing.B) {
	data := encode(b, typicalSend())
	r := packet.NewReader(&endless{data: bytes.Repeat(data, 100)}, packet.MaxSize)
	var p packet.Packet
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if err := r.Read(&p); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	p := typicalSend()
	out := encode(b, p)
	b.SetBytes(int64(len(out)))
	b.ReportAllocs()
	for b.Loop() {
		out, _ = p.Append(out[:0])
	}
}
