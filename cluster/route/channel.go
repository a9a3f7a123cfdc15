package route

import (
	"context"
	"errors"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// ErrFenced means that the client has connected again, here or through another node.
var ErrFenced = errors.New("a newer connection of the same client has taken over")

// Channel is one client connection's way to a partition. No method blocks. The
// caller bounds what it leaves waiting, since the lane itself refuses nothing.
type Channel struct {
	session *Session
	handle  uint64

	// Guarded by the link's mutex, and fixed once the lane is over.
	lost   func(cause error)
	queue  fifo.Queue[command]
	later  []lingering
	parcel *parcel // for its next send
	over   bool
}

// Connect opens a lane. lost is called, from another goroutine, if the node's
// session ends or the link closes; no callback of the lane runs after it.
// A lane whose connection is fenced gets state.Fenced for every command.
func (l *Session) Connect(c state.Connect, lost func(cause error)) (*Channel, error) {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return nil, ErrClosed
	}
	l.lastHandle++
	lane := &Channel{session: l, handle: l.lastHandle, lost: lost}
	l.lanes[lane] = struct{}{}
	l.mu.Unlock()
	lane.Submit(&c, nil)
	return lane, nil
}

// Submit queues a command. done, which may be nil, must not block.
func (lane *Channel) Submit(c state.Command, done func(state.Result)) {
	lane.SubmitEncoded(done, lane.Encode(c))
}

// NoSpace reports whether the partition was refusing sends a moment ago. Only a command's result is certain.
func (lane *Channel) NoSpace() bool { return lane.session.noSpace.Load() }

// Encode encodes a command for SubmitEncoded.
func (lane *Channel) Encode(c state.Command) []byte {
	return state.AppendCommand(make([]byte, 0, 48), lane.handle, c)
}

// EncodeSend appends the commands that store m, for SubmitEncoded.
func (lane *Channel) EncodeSend(commands [][]byte, c state.Send, m *message.Message) [][]byte {
	return state.AppendSend(commands, lane.handle, c, m)
}

// SubmitEncoded queues commands with none in between. done gets the result of the last.
func (lane *Channel) SubmitEncoded(done func(state.Result), commands ...[]byte) {
	l := lane.session
	l.mu.Lock()
	defer l.mu.Unlock()
	if lane.over || len(commands) == 0 {
		return
	}
	lane.release()
	last := len(commands) - 1
	for _, data := range commands[:last] {
		lane.enqueue(command{data: data})
	}
	lane.enqueue(command{data: commands[last], done: done})
}

// enqueue gives the lane a turn for c. The link's mutex must be held.
func (lane *Channel) enqueue(c command) {
	l := lane.session
	if lane.queue.Len() == 0 {
		l.waiting.Push(lane)
		l.wakeSender()
	}
	c.urgency = state.BatchHintOf(c.data)
	lane.queue.Push(c)
	l.joinRally(c)
}

// Pending is a submitted command.
type Pending chan state.Result

// Start is Submit for a caller that will wait.
func (lane *Channel) Start(c state.Command) Pending { return lane.StartEncoded(lane.Encode(c)) }

// StartEncoded is SubmitEncoded for a caller that will wait.
func (lane *Channel) StartEncoded(commands ...[]byte) Pending {
	pending := make(Pending, 1)
	lane.SubmitEncoded(func(r state.Result) { pending <- r }, commands...)
	return pending
}

// Wait returns the command's result. ctx must end if the lane is lost. After
// an error the command may have taken effect, or may yet.
func (p Pending) Wait(ctx context.Context) (state.Result, error) {
	select {
	case r := <-p:
		if r.Status == state.Fenced {
			return r, ErrFenced
		}
		return r, nil
	case <-ctx.Done():
		return state.Result{}, context.Cause(ctx)
	}
}

// Close ends the connection in the partition, after all that was submitted. It
// must be the last call. closed runs once, maybe at once, in place of lost: with
// nil, or with why the earlier commands may not have taken effect.
func (lane *Channel) Close(final bool, closed func(error)) {
	l := lane.session
	l.mu.Lock()
	over := lane.over
	if !over {
		lane.lost = closed
	}
	l.mu.Unlock()
	if over {
		closed(partition.ErrSessionLost)
		return
	}
	lane.Submit(&state.Disconnect{Final: final}, func(r state.Result) {
		l.mu.Lock()
		delete(l.lanes, lane)
		lane.over = true
		l.mu.Unlock()
		if r.Status == state.Fenced {
			closed(ErrFenced)
		} else {
			closed(nil)
		}
	})
}

// tap is where one consumer's deliveries go.
type tap struct {
	consumer        uint64
	receive         func(partition.Event)
	received, limit state.Position
	restated        bool
}

// Listen passes a consumer's delivery and position events to receive, which must not block.
func (lane *Channel) Listen(consumer uint64, receive func(partition.Event)) {
	l := lane.session
	l.mu.Lock()
	defer l.mu.Unlock()
	if !lane.over {
		l.taps[consumer] = &tap{consumer: consumer, receive: receive}
	}
}

// Mute undoes Listen. An event that is being handed over may still arrive.
func (lane *Channel) Mute(consumer uint64) {
	lane.session.mu.Lock()
	defer lane.session.mu.Unlock()
	delete(lane.session.taps, consumer)
}

// Credit asks for deliveries up to a limit. The command that adds the consumer must have been answered.
func (lane *Channel) Credit(consumer uint64, limit state.Position) {
	l := lane.session
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.taps[consumer]; t != nil {
		if !t.received.Below(t.limit) {
			l.endRally() // the consumer has run out
		}
		t.limit = limit
		l.restate(t)
	}
}

func (l *Session) restate(t *tap) {
	if !t.restated && t.limit != (state.Position{}) {
		t.restated = true
		l.restated = append(l.restated, t)
		l.wakeSender()
	}
}

func (l *Session) deliver(e partition.Event) {
	l.mu.Lock()
	t := l.taps[e.Consumer]
	fresh := t != nil && e.Position.Number > t.received.Number
	if fresh {
		t.received = e.Position
	}
	l.mu.Unlock()
	if fresh {
		t.receive(e)
	}
}
