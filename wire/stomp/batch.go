package stomp

import (
	"bytes"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// A body of this size or more is written from where it lies instead of copied.
	spliceSize = 32 << 10
	// maxPooledBatch keeps one burst from pinning memory.
	maxPooledBatch = 4 << 20
)

// batch is the frames that gathered while the last batch was being written.
type batch struct {
	version frame.Version
	data    []byte
	ends    []int // of the frames in data
	splices []splice

	delivered int           // the sum of session.Delivery.Size
	backlog   int           // the bytes that count towards maxBacklog
	automatic []session.Ref // deliveries that being written acknowledges
}

// splice is a MESSAGE that the writer completes: its body is large, or may become so.
// Converting one at a time, outside the session's lock, bounds memory and delays nobody else.
type splice struct {
	after int // this many of batch.ends
	head  frame.Frame
	body  storedBody
}

// Batches are pooled so that an idle connection holds none.
var batches = sync.Pool{New: func() any { return new(batch) }}

// add appends f and returns its size.
func (b *batch) add(f *frame.Frame) int {
	start := len(b.data)
	b.data = f.Append(b.data, b.version)
	b.ends = append(b.ends, len(b.data))
	return len(b.data) - start
}

func (b *batch) addHeartBeat() {
	b.data = append(b.data, frame.HeartBeat...)
	b.ends = append(b.ends, len(b.data))
}

// addMessage keeps nothing of head, which it may change.
func (b *batch) addMessage(head *frame.Frame, body storedBody) {
	if len(body.data) < spliceSize {
		if body.verbatim() {
			body.addTo(head)
			b.add(head)
			head.Body = nil
			return
		}
		body.data = bytes.Clone(body.data) // or it would pin all that it arrived with
	}
	b.splices = append(b.splices, splice{len(b.ends), frame.Frame{Command: head.Command, Headers: slices.Clone(head.Headers)}, body})
}

// writeTo spoils the batch's offsets.
func (b *batch) writeTo(t transport, writeSplice func(splice) error) error {
	frames, offset := 0, 0
	writeUpTo := func(count int) error {
		if count == frames {
			return nil
		}
		ends, start := b.ends[frames:count], offset
		frames, offset = count, b.ends[count-1]
		for i := range ends {
			ends[i] -= start
		}
		return t.writeFrames(b.data[start:offset], ends)
	}
	for _, s := range b.splices {
		if err := writeUpTo(s.after); err != nil {
			return err
		}
		if err := writeSplice(s); err != nil {
			return err
		}
	}
	return writeUpTo(len(b.ends))
}

func (b *batch) recycle() {
	if cap(b.data) <= maxPooledBatch {
		clear(b.splices)
		*b = batch{data: b.data[:0], ends: b.ends[:0], splices: b.splices[:0], automatic: b.automatic[:0]}
		batches.Put(b)
	}
}
