package partition

import (
	"context"
	"errors"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// maxAttaching bounds the nodes that wait for one commit.
const maxAttaching = 1024

// Attachment is what a node sends to start or resume its session.
type Attachment struct {
	Node string
	// Session is zero to start one, which ends the node's earlier session.
	Session state.SessionID
	// Confirmed is the last command whose result the node has.
	Confirmed uint64
	// Received holds the last delivery that each of the node's consumers got.
	Received []ConsumerPosition
}

// ConsumerPosition is a position in one consumer's deliveries.
type ConsumerPosition struct {
	Consumer uint64
	state.Position
	// Drain, if not zero, asks with a credit for a DrainedEvent. The next credit replaces that request.
	Drain uint64
}

type attachRequest struct {
	Attachment
	answer chan attachAnswer
}

type attachAnswer struct {
	stream *Stream
	err    error
}

// Attach opens a node's stream to this replica, replacing any that it had. The
// stream starts with the results and the deliveries that the node has missed.
// It fails with ErrNotLeader, or with ErrSessionLost.
func (p *Partition) Attach(ctx context.Context, a Attachment) (*Stream, error) {
	request := &attachRequest{Attachment: a, answer: make(chan attachAnswer, 1)}
	if err := p.machine.leading(func(l *Leader) {
		if len(l.attaching) == maxAttaching {
			request.answer <- attachAnswer{err: errors.New("too many nodes are attaching to the partition")}
			return
		}
		l.attaching = append(l.attaching, request)
		watch.Wake(l.wake)
	}); err != nil {
		return nil, err
	}
	select {
	case answer := <-request.answer:
		return answer.stream, answer.err
	case <-ctx.Done():
		// A stream that nobody takes has no credit, and ends with its lease or the next Attach.
		return nil, ctx.Err()
	}
}

// HasSession reports whether this replica has applied the start of a session, and not its end.
func (p *Partition) HasSession(session state.SessionID) bool {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	_, _, ok := p.machine.state.Clients.Progress(session)
	return ok
}

func (l *Leader) attach(a Attachment) (*Stream, error) {
	applied, kept, ok := l.state.Clients.Progress(a.Session)
	if !ok {
		return nil, ErrSessionLost
	}
	if old := l.streams[a.Session]; old != nil {
		old.end(errReplaced)
	}
	s := &Stream{leader: l, session: a.Session, ready: make(chan struct{}, 1), unsent: unsentDeliveries{cursors: map[uint64]cursor{}}}
	s.batch.memory, s.batch.first = l.config.Memory.Holder(memory.Deliveries), map[state.Ref]int{}
	l.streams[a.Session], l.silentTicks[a.Session] = s, 0

	for _, k := range kept {
		if k.Sequence > a.Confirmed {
			s.pushResult(k.Sequence, k.Result)
		}
	}
	s.pushResult(applied, state.Result{})
	if l.refusing {
		s.pushSpace(true)
	}
	for _, received := range a.Received {
		s.unsent.add(received.Consumer, cursor{sent: received.Number})
	}
	return s, nil
}
