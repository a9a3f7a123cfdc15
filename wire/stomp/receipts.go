package stomp

import (
	"errors"
	"sync"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// requestOverhead is the memory that a pending request counts for, besides its receipt header.
	requestOverhead = 64
	// probeEvery is how many calls of probe, one in each conn.Options.WatchInterval, come before each heart-beat.
	// Together they must take longer than a leader election, during which frames wait unread. If the client has sent its
	// frames and closed its socket, a heart-beat resets the connection, and the unread frames are lost.
	probeEvery = 5
)

// request is a frame from the client that has not been answered yet.
type request struct {
	receipt  string // empty if the client asked for none
	finished bool
	refusal  *frame.Frame // the ERROR, if it was refused
}

func (r *request) cost() int { return requestOverhead + len(r.receipt) }

// receipts answers a connection's frames in the order in which they were read, whichever finishes first.
// Its methods are safe for concurrent use, and never block.
type receipts struct {
	out     *writer
	logOnce sync.Once // for refusals

	mu     sync.Mutex
	order  fifo.Queue[*request]
	probes int // calls of probe since the oldest request changed
}

// accept gives a frame its position in the order. It returns nil if the connection is closing.
func (rs *receipts) accept(receipt string) *request {
	r := &request{receipt: receipt}
	if !rs.out.Accept(r.cost()) {
		return nil
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.order.Push(r)
	return r
}

// finish records an outcome, and sends the answers that were waiting for it.
// A refusal is the closing frame, so requests after it stay unanswered.
func (rs *receipts) finish(r *request, refusal *frame.Frame) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r.finished, r.refusal = true, refusal; refusal != nil {
		rs.out.Close(rs.out.encoder(refusal), session.RequestTimeout)
	}
	for rs.order.Len() > 0 && rs.order.First().finished {
		switch r := rs.order.First(); {
		case r.refusal != nil:
			rs.out.CloseNow(rs.out.encoder(r.refusal))
			return
		case r.receipt == "":
			rs.out.Reply(r.cost(), nil)
		default:
			rs.out.Reply(r.cost(), func(b *conn.Batch) {
				rs.out.encode(b, &frame.Frame{Command: frame.Receipt, Headers: []frame.Header{{Name: "receipt-id", Value: r.receipt}}})
			})
		}
		rs.order.Pop()
		rs.probes = 0
	}
}

// answer gives a frame's outcome. STOMP has no refusal that leaves the connection open.
func (rs *receipts) answer(r *request, err error) {
	switch {
	case err == nil:
		rs.finish(r, nil)
	case errors.Is(err, conn.ErrClosing):
	case errors.Is(err, session.ErrUnknown) || rs.out.Context().Err() != nil:
		rs.out.Close(nil, 0)
	default:
		rs.logOnce.Do(func() { rs.out.Logger.Warn("refusing a frame, which closes its connection", "error", err) })
		rs.finish(r, errorFrame(err, r.receipt))
	}
}

// probe sends a heart-beat if the client has waited for one answer through several calls.
// The reader may have stopped reading its frames, and then only a write can find out that the client has died.
func (rs *receipts) probe() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.order.Len() == 0 {
		return
	}
	if rs.probes++; rs.probes%probeEvery == 0 {
		rs.out.Heartbeat(frame.HeartBeat)
	}
}
