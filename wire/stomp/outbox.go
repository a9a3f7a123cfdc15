package stomp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// maxBacklog is how many bytes of answers may be owed or unwritten before the
	// client's frames are left unread. The session bounds deliveries.
	maxBacklog = 4 << 20
	// debtOverhead is what a debt counts for besides its receipt.
	debtOverhead = 64
	// lingerTimeout is how long a client has to read its last frames.
	lingerTimeout = 2 * time.Second
	// probePatience outlasts an election, since a write to a client that has closed loses its unread frames.
	probePatience = 5
)

// errLeaving ends a connection whose last frame has been chosen.
var errLeaving = errors.New("the connection was closed in order")

// debt is a frame whose outcome the client may need to hear.
type debt struct {
	receipt string // empty if it asked for none
	next    *debt
	settled bool
	refusal *frame.Frame
}

// outbox queues frames for a connection's writer, and answers in the order
// asked. Adding to it never blocks, so the session may do so under its lock.
//
// It is open, then leaving (no new debts), then sealed (no new frames).
type outbox struct {
	end  func(error) // ends the connection
	wake chan struct{}

	mu              sync.Mutex
	version         frame.Version
	next            *batch
	opened, written int // batches
	oldest, newest  *debt
	waited          int // calls of probe since oldest changed
	backlog         int
	changed         chan struct{} // closed when any of these does; nil if nobody waits

	leaving, sealed bool
	farewell        *frame.Frame
	deadline        time.Time // for the debts, once leaving
	timer           *time.Timer
}

// greet sends the CONNECTED frame, after which frames follow the version agreed.
func (o *outbox) greet(connected *frame.Frame, version frame.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.leaving {
		o.version = version
		o.add(connected)
	}
}

// owe takes a frame's place in the order of answers. It returns nil if the connection is leaving.
func (o *outbox) owe(receipt string) *debt {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.leaving {
		return nil
	}
	d := &debt{receipt: receipt}
	if o.oldest == nil {
		o.oldest = d
	} else {
		o.newest.next = d
	}
	o.newest = d
	o.backlog += debtOverhead + len(receipt)
	return d
}

// settle records an outcome, and sends the answers that were waiting for it. A
// refusal is the last frame: later debts stay unanswered.
func (o *outbox) settle(d *debt, refusal *frame.Frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sealed {
		return
	}
	if d.settled, d.refusal = true, refusal; refusal != nil {
		o.startLeaving(refusal, session.RequestTimeout)
	}
	for ; o.oldest != nil && o.oldest.settled; o.oldest = o.oldest.next {
		if o.oldest.refusal != nil {
			o.farewell = o.oldest.refusal
			o.seal()
			return
		}
		o.backlog, o.waited = o.backlog-debtOverhead-len(o.oldest.receipt), 0
		if o.oldest.receipt != "" {
			o.add(&frame.Frame{Command: frame.Receipt, Headers: []frame.Header{{Name: "receipt-id", Value: o.oldest.receipt}}})
		}
	}
	if o.oldest == nil && o.leaving {
		o.seal()
	}
	o.announce()
}

// deliver queues a message. If automatic is set, writing the message acknowledges that.
func (o *outbox) deliver(head *frame.Frame, d *session.Delivery, automatic bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sealed {
		return
	}
	b, m := o.open(), d.Message
	b.addMessage(head, storedBody{kind: m.BodyKind, compressed: m.Compressed, data: m.Body})
	b.delivered += d.Size
	if automatic {
		b.automatic = append(b.automatic, session.Ref{Consumer: d.Consumer, ID: m.ID})
	}
}

// send queues a frame that answers nothing.
func (o *outbox) send(f *frame.Frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed {
		o.add(f)
	}
}

// probe sends a heart-beat if the client has waited for one answer through several calls.
// Its frames may be going unread, and then only a write finds out that it has died.
func (o *outbox) probe() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.oldest == nil || o.sealed {
		return
	}
	if o.waited++; o.waited%probePatience == 0 && o.next == nil {
		o.open().addHeartBeat()
	}
}

// leave seals the outbox once nothing is owed, or patience has run out. The
// first farewell counts, and may be nil; the shortest patience does.
func (o *outbox) leave(farewell *frame.Frame, patience time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sealed {
		return
	}
	if o.startLeaving(farewell, patience); o.oldest == nil || patience == 0 {
		o.seal()
	}
}

// take returns what there is to write, if anything. If last is set, only the farewell follows.
func (o *outbox) take() (b *batch, last bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	b, o.next = o.next, nil
	return b, o.sealed
}

// lastWords returns the farewell of a sealed outbox, or nil.
func (o *outbox) lastWords() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.farewell == nil {
		return nil
	}
	return o.farewell.Append(nil, o.version)
}

// release takes back a batch that has been written.
func (o *outbox) release(b *batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backlog -= b.backlog
	o.written++
	o.announce()
	b.recycle()
}

// close is for a connection that has ended.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.leaving, o.sealed = true, true
	if o.timer != nil {
		o.timer.Stop()
	}
}

// awaitRoom blocks while the backlog is over its bound.
func (o *outbox) awaitRoom(ctx context.Context) error {
	return o.await(ctx, func() bool { return o.backlog <= maxBacklog })
}

// awaitTurn blocks until every frame before d has been answered.
func (o *outbox) awaitTurn(ctx context.Context, d *debt) error {
	return o.await(ctx, func() bool { return o.oldest == d })
}

// awaitWritten blocks until all that is queued now has been written.
func (o *outbox) awaitWritten(ctx context.Context) error {
	o.mu.Lock()
	opened := o.opened
	o.mu.Unlock()
	return o.await(ctx, func() bool { return o.written >= opened })
}

func (o *outbox) await(ctx context.Context, holds func() bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.sealed && ctx.Err() == nil {
		if holds() {
			return nil
		}
		if o.changed == nil {
			o.changed = make(chan struct{})
		}
		changed := o.changed
		o.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		o.mu.Lock()
	}
	return errLeaving
}

// The methods below need the lock.

func (o *outbox) open() *batch {
	if o.next == nil {
		o.next = batches.Get().(*batch)
		o.next.version = o.version
		o.opened++
		o.wakeWriter()
	}
	return o.next
}

func (o *outbox) add(f *frame.Frame) {
	size := o.open().add(f)
	o.next.backlog += size
	o.backlog += size
}

func (o *outbox) startLeaving(farewell *frame.Frame, patience time.Duration) {
	deadline := time.Now().Add(patience)
	if !o.leaving {
		o.leaving, o.farewell, o.deadline = true, farewell, deadline
		o.timer = time.AfterFunc(patience, func() { o.leave(nil, 0) })
	} else if deadline.Before(o.deadline) {
		o.deadline = deadline
		o.timer.Reset(patience)
	}
}

func (o *outbox) seal() {
	o.sealed = true
	o.timer.Stop()
	o.timer = time.AfterFunc(lingerTimeout, func() { o.end(errLeaving) })
	o.wakeWriter()
	o.announce()
}

func (o *outbox) announce() {
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

func (o *outbox) wakeWriter() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}
