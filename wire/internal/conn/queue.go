package conn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// shortBacklog replaces Options.MaxBacklog while the node is short of memory for connections.
const shortBacklog = 64 << 10

// ErrClosing says that the connection is closing in order, or has ended. A Handler that gets it stops reading and returns it.
var ErrClosing = errors.New("the connection was closed in order")

// An Encoder appends one frame to a batch. The Queue calls it with its lock held, so it must not block or call
// the Queue. It is not called if the Queue is sealed. Only the Encoder of a closing frame is kept for later.
type Encoder func(*Batch)

// Queue holds the frames that a connection has yet to write, and counts the requests that it has yet to answer.
// Its methods are safe for concurrent use. Only those whose names start with Await block.
type Queue struct {
	options  *Options
	memory   *memory.Holder // has the replies
	end      func(error)    // ends the connection
	oneByOne bool           // each frame needs a write of its own, as on a WebSocket

	wake    chan struct{} // tells the writer that there is a batch, or that the Queue is sealed
	changed watch.Signal  // tells the Await methods to look again

	pending          atomic.Int64 // requests that were accepted and have no reply yet
	replies, browsed atomic.Int64 // unwritten bytes; each has Options.MaxBacklog as its bound
	opened, written  atomic.Int64 // batches
	closing, sealed  atomic.Bool  // set under mu

	mu           sync.Mutex
	next         *Batch
	closingFrame Encoder
	graceEnd     time.Time
	closeTimer   *time.Timer // runs first for the grace period, and then for Options.CloseTimeout
	beatTimer    *time.Timer
}

// Accept records a request that Reply will answer. It reports false if the connection is closing, and the request must
// then be ignored. Until the reply, cost bytes count as unwritten replies: the memory that the front end keeps for the request.
func (q *Queue) Accept(cost int) bool {
	// Close sets closing and then reads pending. The opposite order here ensures that one of the two sees the other.
	q.pending.Add(1)
	if q.closing.Load() {
		q.Reply(0, nil)
		return false
	}
	if cost > 0 {
		q.countReplies(cost)
	}
	return true
}

// Reply answers a request that was accepted with this cost. If encode is nil, the answer needs no frame.
func (q *Queue) Reply(cost int, encode Encoder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if encode != nil {
		q.addReply(encode)
	}
	freed := cost > 0 && q.countReplies(-cost)+int64(cost) > min(q.options.MaxBacklog, shortBacklog)
	switch left := q.pending.Add(-1); {
	case left == 0 && q.closing.Load():
		q.seal()
	case left == 1 || freed:
		q.changed.Notify()
	}
}

// Pending returns the number of accepted requests that have no reply yet.
func (q *Queue) Pending() int { return int(q.pending.Load()) }

// Send queues a frame that answers no accepted request. Its bytes count as those of a reply.
func (q *Queue) Send(encode Encoder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addReply(encode)
}

// Deliver queues a message for a consumer. Once it is written, the session is told size.
func (q *Queue) Deliver(size int, encode Encoder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b, _ := q.add(encode); b != nil {
		b.delivered += size
	}
}

// SendBrowsed queues a frame for a queue browser. Such frames have a bound of their own, because they must not stop
// the reader: a client may be unable to read until it has finished a write, and each side would wait for the other.
func (q *Queue) SendBrowsed(encode Encoder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b, size := q.add(encode); b != nil {
		b.browsed += size
		q.browsed.Add(int64(size))
	}
}

// Browsed returns the number of bytes from SendBrowsed that are unwritten.
func (q *Queue) Browsed() int { return int(q.browsed.Load()) }

// Heartbeat queues frame, unless other frames are already waiting.
func (q *Queue) Heartbeat(frame string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.add(func(b *Batch) { b.Data = append(b.Data, frame...) })
	}
}

// SendHeartbeats has Heartbeat called once in every period, until the Queue is sealed.
func (q *Queue) SendHeartbeats(period time.Duration, frame string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.sealed.Load() {
		q.beatTimer = time.AfterFunc(period, func() {
			q.SendHeartbeats(period, frame)
			q.Heartbeat(frame)
		})
	}
}

// Close starts to close the connection in order. The Queue is sealed when all accepted requests have been answered,
// or after grace. The closing frame may be nil. Of several calls, the first frame and the earliest end of grace count.
func (q *Queue) Close(closingFrame Encoder, grace time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sealed.Load() {
		return
	}
	graceEnd := time.Now().Add(grace)
	if !q.closing.Swap(true) {
		q.closingFrame, q.graceEnd = closingFrame, graceEnd
		q.closeTimer = time.AfterFunc(grace, func() { q.Close(nil, 0) })
	} else if graceEnd.Before(q.graceEnd) {
		q.graceEnd = graceEnd
		q.closeTimer.Reset(grace)
	}
	if grace == 0 || q.pending.Load() == 0 {
		q.seal()
	}
}

// CloseNow seals the Queue at once. Its closing frame replaces that of an earlier Close.
func (q *Queue) CloseNow(closingFrame Encoder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.sealed.Load() {
		q.closingFrame = closingFrame
		q.seal()
	}
}

// Closing reports whether the connection has stopped accepting requests.
func (q *Queue) Closing() bool { return q.closing.Load() }

// AwaitCapacity blocks while too many bytes of replies are unwritten. The reader calls it after each request.
// Like the other Await methods, it returns ErrClosing if the Queue is sealed or ctx has ended.
func (q *Queue) AwaitCapacity(ctx context.Context) error {
	budget := q.options.Memory
	short := func() bool {
		return q.replies.Load() > shortBacklog && budget.Free(memory.Connections) <= budget.Cap(memory.Connections)/16
	}
	for {
		err := q.await(ctx, func() bool { return q.replies.Load() <= q.options.MaxBacklog })
		if err != nil || !short() {
			return err
		}
		// Its own replies may never shrink, as when they are for blocked sends. So others' releases must end the wait too.
		changed, freed := q.changed.Next(), budget.Freed()
		if !short() || q.sealed.Load() {
			continue
		}
		select {
		case <-changed:
		case <-freed:
		case <-ctx.Done():
		}
	}
}

// countReplies returns the new number of bytes.
func (q *Queue) countReplies(change int) int64 {
	q.memory.Force(change)
	return q.replies.Add(int64(change))
}

// AwaitBrowseCapacity blocks while too many bytes from SendBrowsed are unwritten.
func (q *Queue) AwaitBrowseCapacity(ctx context.Context) error {
	return q.await(ctx, func() bool { return q.browsed.Load() <= q.options.MaxBacklog })
}

// AwaitOthersAnswered is for a reader that is handling an accepted request. It blocks until no other is pending.
func (q *Queue) AwaitOthersAnswered(ctx context.Context) error {
	return q.await(ctx, func() bool { return q.pending.Load() <= 1 })
}

// AwaitWritten blocks until all that is queued now has been written.
func (q *Queue) AwaitWritten(ctx context.Context) error {
	opened := q.opened.Load()
	return q.await(ctx, func() bool { return q.written.Load() >= opened })
}

func (q *Queue) await(ctx context.Context, holds func() bool) error {
	if !holds() { // looking first saves a lock and an allocation
		_ = q.changed.Await(ctx, func() bool { return holds() || q.sealed.Load() }) // ctx is checked below
	}
	if q.sealed.Load() || ctx.Err() != nil {
		return ErrClosing
	}
	return nil
}

// take gives the writer the next batch, which may be nil. If last is set, only the closing frame follows.
func (q *Queue) take() (b *Batch, last bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, q.next = q.next, nil
	return b, q.sealed.Load()
}

// release takes back a batch that has been written.
func (q *Queue) release(b *Batch) {
	q.countReplies(-b.replies)
	q.browsed.Add(-int64(b.browsed))
	q.written.Add(1)
	q.changed.Notify()
	b.recycle()
}

// stop is for a connection that has ended.
func (q *Queue) stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.seal()
	q.closeTimer.Stop()
	watch.Wake(q.wake)
}

// The methods below need the lock.

// add returns the batch that the frame went to, and the frame's size. The batch is nil if the Queue is sealed.
func (q *Queue) add(encode Encoder) (_ *Batch, size int) {
	if q.sealed.Load() {
		return nil, 0
	}
	if q.next == nil {
		q.next = batches.Get().(*Batch)
		q.opened.Add(1)
		watch.Wake(q.wake)
	}
	b, before := q.next, q.next.size()
	encode(b)
	if q.oneByOne {
		b.splices = append(b.splices, splice{at: len(b.Data)})
	}
	return b, b.size() - before
}

func (q *Queue) addReply(encode Encoder) {
	if b, size := q.add(encode); b != nil {
		b.replies += size
		q.countReplies(size)
	}
}

func (q *Queue) seal() {
	if q.closing.Store(true); q.sealed.Swap(true) {
		return
	}
	for _, timer := range [...]*time.Timer{q.closeTimer, q.beatTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	timeout := q.options.CloseTimeout
	if q.options.AddUnusedGrace {
		timeout += max(time.Until(q.graceEnd), 0)
	}
	q.closeTimer = time.AfterFunc(timeout, func() { q.end(ErrClosing) })
	watch.Wake(q.wake)
	q.changed.Notify()
}
