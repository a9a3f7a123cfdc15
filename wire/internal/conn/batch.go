package conn

import (
	"sync"

	"github.com/quoratemq/quorate/wire/session"
)

const (
	// LargeBody is the size from which a body is written from its own memory instead of being copied.
	LargeBody = session.SharedBody
	// maxPooledBatch keeps one burst from pinning memory.
	maxPooledBatch = 4 << 20
)

// Batch holds the frames that were queued while the previous batch was being written.
type Batch struct {
	// Data is the encoded frames. A front end appends to it.
	Data []byte
	// AutoAck lists the deliveries that the writer acknowledges once the batch is written.
	AutoAck []session.Tag

	splices   []splice
	spliced   int // the size of the bodies in splices
	delivered int // the sum of the deliveries' sizes, as the session counts them
	replies   int // the bytes that count in Queue.replies
	browsed   int // the bytes that count in Queue.browsed
}

// splice is an offset in Batch.Data at which one write ends. Its body or its deferred frame, if it has one, is written next.
type splice struct {
	at       int
	body     []byte
	deferred func(Transport) error
}

// Batches are pooled so that an idle connection holds none.
var batches = sync.Pool{New: func() any { return new(Batch) }}

// AppendBody appends body to the current frame. A large body is not copied, so the caller must not change it afterwards.
func (b *Batch) AppendBody(body []byte) {
	if len(body) < LargeBody {
		b.Data = append(b.Data, body...)
		return
	}
	b.splices = append(b.splices, splice{at: len(b.Data), body: body})
	b.spliced += len(body)
}

// Defer has the writer call write at this position in the batch. It is for a frame that is costly to encode.
// The writer holds no lock and encodes one such frame at a time, which bounds memory and delays no other connection.
func (b *Batch) Defer(write func(Transport) error) {
	b.splices = append(b.splices, splice{at: len(b.Data), deferred: write})
}

func (b *Batch) size() int { return len(b.Data) + b.spliced }

func (b *Batch) writeTo(t Transport) error {
	written := 0
	for _, s := range b.splices {
		err := writeAll(t, b.Data[written:s.at], s.body)
		if err == nil && s.deferred != nil {
			err = s.deferred(t)
		}
		if err != nil {
			return err
		}
		written = s.at
	}
	return writeAll(t, b.Data[written:])
}

func (b *Batch) recycle() {
	if cap(b.Data) <= maxPooledBatch {
		clear(b.splices)
		clear(b.AutoAck)
		*b = Batch{Data: b.Data[:0], AutoAck: b.AutoAck[:0], splices: b.splices[:0]}
		batches.Put(b)
	}
}
