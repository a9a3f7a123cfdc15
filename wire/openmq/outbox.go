package openmq

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	// A body of this size or more is written from where it lies instead of copied.
	spliceSize = 32 << 10
	// maxBacklog is how many bytes of replies may be unwritten before the client's requests are left
	// unread, and how many of what it browses before its browsers wait. The session bounds deliveries.
	maxBacklog = 1 << 20
	// maxPooledBatch keeps one burst from pinning memory.
	maxPooledBatch = 4 << 20
)

// batch is the packets that gathered while the last batch was being written.
type batch struct {
	data      []byte
	splices   []splice
	delivered int // the sum of session.Delivery.Size
	replies   int // the bytes that count in outbox.replies
	browsed   int // and those in outbox.browsed
}

// splice is a body that belongs at an offset in batch.data.
type splice struct {
	at   int
	body []byte
}

// Batches are pooled so that an idle connection holds none.
var batches = sync.Pool{New: func() any { return new(batch) }}

// add appends p and returns its size.
func (b *batch) add(p *packet.Packet) (size int, err error) {
	start := len(b.data)
	if b.data, err = p.AppendHead(b.data); err != nil {
		return 0, err
	}
	size = len(b.data) - start + len(p.Body)
	if len(p.Body) < spliceSize {
		b.data = append(b.data, p.Body...)
	} else {
		b.splices = append(b.splices, splice{len(b.data), p.Body})
	}
	return size, nil
}

func (b *batch) writeTo(write func([]byte) error) error {
	written := 0
	for _, s := range b.splices {
		if err := write(b.data[written:s.at]); err != nil {
			return err
		}
		if err := write(s.body); err != nil {
			return err
		}
		written = s.at
	}
	return write(b.data[written:])
}

// outbox queues packets for a connection's writer. Adding to it never blocks, so
// the session may do so under its lock. Large bodies must stay unchanged.
//
// It also counts the replies that are owed, so that a connection can end in
// order: open, then leaving (no new requests), then sealed (no new packets).
type outbox struct {
	fail    func(error) // ends the connection over a packet that cannot be encoded
	wake    chan struct{}
	leaving atomic.Bool

	// What is browsed must not stop the reader. The Java client reads nothing after a PING
	// until its sends have been written, so each side would wait for the other to read.
	replies, browsed backlog

	mu       sync.Mutex
	next     *batch
	owed     int
	farewell *packet.Packet
	sealed   bool
}

// owe records that a request will be answered, unless the connection is leaving.
func (o *outbox) owe() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.leaving.Load() {
		return false
	}
	o.owed++
	return true
}

// unanswered returns the number of replies that are owed.
func (o *outbox) unanswered() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.owed
}

// answerOK settles a debt with a bare success.
func (o *outbox) answerOK(request packet.Type, cid int64) { o.answerOKThen(request, cid, nil) }

// answerOKThen is answerOK with a packet, if not nil, that goes in the same write.
func (o *outbox) answerOKThen(request packet.Type, cid int64, next *packet.Packet) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if b := o.open(); b != nil {
		start := len(b.data)
		b.data = packet.AppendOK(b.data, request, cid)
		o.count(b, len(b.data)-start)
	}
	if next != nil {
		o.add(next)
	}
	o.settle()
}

// answer settles a debt with reply.
func (o *outbox) answer(reply *packet.Packet) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(reply)
	o.settle()
}

// send queues a packet that is neither owed nor a delivery.
func (o *outbox) send(p *packet.Packet) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(p)
}

// deliver queues a message whose size the session wants to hear back.
func (o *outbox) deliver(p *packet.Packet, size int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if b := o.open(); b != nil {
		b.delivered += size
		if _, err := b.add(p); err != nil {
			o.fail(err)
		}
	}
}

// leave seals the outbox once nothing is owed, with farewell, if not nil, as its
// last packet. It reports false if that has already been asked for.
func (o *outbox) leave(farewell *packet.Packet) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.leaving.Swap(true) {
		return false
	}
	o.farewell = farewell
	if o.owed == 0 {
		o.seal()
	}
	return true
}

// forgive seals an outbox that is leaving, whatever is owed.
func (o *outbox) forgive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seal()
}

// take returns what there is to write, if anything, and whether no more will come.
func (o *outbox) take() (b *batch, last bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	b, o.next = o.next, nil
	return b, o.sealed
}

// release takes back a batch that has been written.
func (o *outbox) release(b *batch) {
	o.replies.shrink(b.replies)
	o.browsed.shrink(b.browsed)
	if cap(b.data) <= maxPooledBatch {
		clear(b.splices)
		*b = batch{data: b.data[:0], splices: b.splices[:0]}
		batches.Put(b)
	}
}

// awaitRoom blocks while too many replies are unwritten.
func (o *outbox) awaitRoom(ctx context.Context) error { return o.replies.awaitRoom(ctx) }

// The methods below need the lock.

// open returns the batch to add to, or nil once sealed.
func (o *outbox) open() *batch {
	if o.sealed {
		return nil
	}
	if o.next == nil {
		o.next = batches.Get().(*batch)
		o.wakeWriter()
	}
	return o.next
}

func (o *outbox) add(p *packet.Packet) {
	if b := o.open(); b != nil {
		size, err := b.add(p)
		if err != nil {
			o.fail(err)
		}
		if p.Type.IsMessage() || p.Type == packet.BrowseReply {
			b.browsed += size
			o.browsed.Add(int64(size))
		} else {
			o.count(b, size)
		}
	}
}

func (o *outbox) count(b *batch, size int) {
	b.replies += size
	o.replies.Add(int64(size))
}

func (o *outbox) settle() {
	if o.owed--; o.owed == 0 && o.leaving.Load() {
		o.seal()
	}
}

func (o *outbox) seal() {
	if o.farewell != nil {
		o.add(o.farewell)
	}
	o.sealed = true
	o.wakeWriter()
}

func (o *outbox) wakeWriter() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}
