package amqp

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

// This file cuts deliveries into frames, as far as the client's session window allows. All of it needs the lock.

// maxTransferSize is the largest frame that is sent, even if the client takes larger ones.
const maxTransferSize = 128 << 10

// frameBuffers are for the writer, which copies a large message through one, so as to write several frames at once.
var frameBuffers = sync.Pool{New: func() any { return new([2 * maxTransferSize]byte) }}

// transfer is a delivery that has frames left to send.
type transfer struct {
	from *outbound
	tag  session.Tag // is zero for a browsed message
	size int         // as the session counts it
	frames
}

// frames is what it takes to encode the rest of a delivery.
type frames struct {
	parts          [3][]byte
	handle, id     uint32
	channel        uint16
	settled, begun bool
	// room is the most payload in one frame.
	room int
}

func (f *frames) left() int { return len(f.parts[0]) + len(f.parts[1]) + len(f.parts[2]) }

// appendNext appends one frame.
func (f *frames) appendNext(dst []byte) []byte {
	size := min(f.left(), f.room)
	t := frame.Transfer{Handle: f.handle, Settled: f.settled, More: size < f.left()}
	var tag [4]byte
	if !f.begun {
		binary.BigEndian.PutUint32(tag[:], f.id)
		t.DeliveryID, t.DeliveryTag, t.MessageFormat = frame.Some(f.id), tag[:], frame.Some[uint32](0)
	}
	dst = t.Append(dst, f.channel, size)
	f.advance(size, func(part []byte) { dst = append(dst, part...) })
	return dst
}

func (f *frames) advance(size int, passed func([]byte)) {
	f.begun = true
	for i, part := range f.parts {
		n := min(size, len(part))
		passed(part[:n])
		f.parts[i], size = part[n:], size-n
	}
}

// writeTo writes so many frames. It is for the connection's writer, and needs no lock.
func (f *frames) writeTo(t conn.Transport, count int, progress func()) error {
	buffer := frameBuffers.Get().(*[2 * maxTransferSize]byte)
	defer frameBuffers.Put(buffer)
	for count > 0 {
		data := buffer[:0]
		for ; count > 0 && len(data) <= maxTransferSize; count-- {
			data = f.appendNext(data)
		}
		if _, err := t.Write(data); err != nil {
			return err
		}
		progress()
	}
	return nil
}

// deliver sends a delivery, or keeps it until the window opens. It keeps no part but the body without copying it.
func (s *amqpSession) deliver(t transfer) {
	t.handle, t.channel, t.settled = t.from.handle, s.channel, t.from.settled
	t.room = s.conn.out.maxFrameSize - frame.MaxTransferOverhead
	if s.waiting.Len() > 0 || !s.write(&t) {
		kept := t
		kept.parts[0] = bytes.Clone(t.parts[0])
		s.waiting.Push(&kept)
		t.from.waiting++
	}
}

// write queues as many of a delivery's frames as the window takes, and reports whether those were all.
func (s *amqpSession) write(t *transfer) (whole bool) {
	if s.window == 0 {
		return false
	}
	if !t.begun {
		t.id = s.nextDelivery
		if s.nextDelivery++; !t.settled && t.tag.Receiver != nil {
			s.unsettled[t.id] = unsettled{t.from, t.tag}
		}
	}
	needed := (t.left() + t.room - 1) / t.room
	count := int(min(uint32(needed), s.window))
	s.window, s.nextOutgoing, whole = s.window-uint32(count), s.nextOutgoing+uint32(count), count == needed
	written := 0
	if whole {
		written = t.size
	}
	s.conn.out.deliver(written, func(b *conn.Batch) {
		if t.left() < conn.LargeBody {
			for range count {
				b.Data = t.appendNext(b.Data)
			}
		} else {
			s.deferFrames(b, &t.frames, count)
		}
		if whole && t.settled && t.tag.Receiver != nil {
			b.AutoAck = append(b.AutoAck, t.tag)
		}
	})
	return whole
}

// deferFrames leaves the frames of a large message to the writer, so that no batch holds a copy of it.
func (s *amqpSession) deferFrames(b *conn.Batch, f *frames, count int) {
	later, jms := *f, s.conn.session
	later.parts[0] = bytes.Clone(f.parts[0])
	b.Defer(func(t conn.Transport) error { return later.writeTo(t, count, func() { jms.Written(0) }) })
	f.advance(count*f.room, func([]byte) {})
}

func (s *amqpSession) writeWaiting() {
	for s.waiting.Len() > 0 && s.write(s.waiting.First()) {
		from := s.waiting.Pop().from
		from.waiting--
		from.sendDueFlow()
		s.conn.changed.Notify()
	}
}

// withdraw forgets the deliveries of a link that wait for the window.
func (s *amqpSession) withdraw(from *outbound) {
	for _, t := range s.waiting.Extract(func(t *transfer) bool { return t.from == from }) {
		if t.begun { // the client cannot have seen a part of a message
			delete(s.unsettled, t.id)
		}
		from.discard(t.size)
	}
	from.waiting = 0
}
