package route

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// ErrFenced means that the client has connected again, here or through another node.
var ErrFenced = errors.New("a newer connection of the same client has taken over")

// Channel carries one client connection's commands to a partition. No method blocks. A channel refuses nothing,
// so the caller must bound how much it leaves unanswered.
type Channel struct {
	session *Session
	handle  uint64
	paced   atomic.Bool // pacing is set

	// Guarded by the session's mutex, and fixed once the channel is closed.
	lost     func(cause error)
	queue    fifo.Queue[command]
	deferred []deferredCommand
	slab     *sendSlab // for its next send
	closed   bool
	// unanswered counts the commands that are in queue or numbered.
	unanswered int
	pacing     *pacing // nil unless the leader has postponed a command
	pacedUntil time.Time
}

// Connect opens a channel. lost is called, from another goroutine, if the session expires or is closed; no
// callback of the channel runs after it. A channel whose connection is fenced gets state.Fenced for every command.
func (s *Session) Connect(c state.Connect, lost func(cause error)) (*Channel, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	s.lastHandle++
	ch := &Channel{session: s, handle: s.lastHandle, lost: lost}
	s.channels[ch] = struct{}{}
	ch.enqueue(command{data: ch.Encode(&c)})
	return ch, nil
}

// Submit queues a command. done, which may be nil, must not block.
func (ch *Channel) Submit(c state.Command, done func(state.Result)) {
	ch.SubmitEncoded(done, ch.Encode(c))
}

// NoSpace reports whether the partition was refusing sends a moment ago. Only a command's result is certain.
func (ch *Channel) NoSpace() bool { return ch.session.noSpace.Load() }

// Encode encodes a command for SubmitEncoded.
func (ch *Channel) Encode(c state.Command) []byte {
	return state.AppendCommand(make([]byte, 0, 48), ch.handle, c)
}

// EncodeSend appends the commands that store m, for SubmitEncoded.
func (ch *Channel) EncodeSend(commands [][]byte, c state.Send, m *message.Message) [][]byte {
	return state.AppendSend(commands, ch.handle, c, m)
}

// EncodeSendInPlace is EncodeSend for a caller that gives up m's body, which spares a copy of a large one.
func (ch *Channel) EncodeSendInPlace(commands [][]byte, c state.Send, m *message.Message) [][]byte {
	return state.AppendSendInPlace(commands, ch.handle, c, m)
}

// SubmitEncoded queues commands with none in between. done gets the result of the last.
func (ch *Channel) SubmitEncoded(done func(state.Result), commands ...[]byte) {
	s := ch.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if ch.closed || len(commands) == 0 {
		return
	}
	ch.flushDeferred()
	last := len(commands) - 1
	precedence := PrecedenceOf(commands[0], commands[last])
	for _, data := range commands[:last] {
		ch.enqueue(command{data: data, precedence: precedence})
	}
	ch.enqueue(command{data: commands[last], done: done, precedence: precedence})
}

// PrecedenceOf returns the precedence of commands that are submitted together, given the first and the last.
// The results of Overtaking commands come in the order submitted, and so do those of all the others.
func PrecedenceOf(first, last []byte) state.Precedence {
	if p := state.PrecedenceOf(first); p == state.PrecedenceOf(last) {
		return p
	}
	return state.Fixed
}

// enqueue queues c, or holds it back if the channel is paced. The session's mutex must be held.
func (ch *Channel) enqueue(c command) {
	if ch.pacing != nil && ch.pacing.hold(c) {
		ch.release()
	} else {
		ch.push(c)
	}
}

// push adds c to the commands that wait for a number, and puts the channel in line for the sender.
func (ch *Channel) push(c command) {
	s := ch.session
	if ch.unanswered++; ch.queue.Len() == 0 && !ch.collecting() {
		s.waiting.Push(ch)
		s.wakeSender()
	}
	c.channel, c.hint = ch, state.BatchHintOf(c.data)
	ch.queue.Push(c)
	if s.linger.Active() && s.linger.Add(c.hint, len(c.data)) {
		s.endLinger()
	}
}

// Pending is a submitted command.
type Pending chan state.Result

// Start is Submit for a caller that will wait.
func (ch *Channel) Start(c state.Command) Pending { return ch.StartEncoded(ch.Encode(c)) }

// StartEncoded is SubmitEncoded for a caller that will wait.
func (ch *Channel) StartEncoded(commands ...[]byte) Pending {
	pending := make(Pending, 1)
	ch.SubmitEncoded(func(r state.Result) { pending <- r }, commands...)
	return pending
}

// Wait returns the command's result. ctx must end if the channel is lost. After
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
func (ch *Channel) Close(final bool, closed func(error)) {
	s := ch.session
	s.mu.Lock()
	wasClosed := ch.closed
	if !wasClosed {
		ch.lost = closed
	}
	s.mu.Unlock()
	if wasClosed {
		closed(partition.ErrSessionLost)
		return
	}
	ch.Submit(&state.Disconnect{Final: final}, func(r state.Result) {
		s.mu.Lock()
		delete(s.channels, ch)
		ch.closed = true
		s.mu.Unlock()
		if r.Status == state.Fenced {
			closed(ErrFenced)
		} else {
			closed(nil)
		}
	})
}

// listener is where one consumer's deliveries go.
type listener struct {
	consumer        uint64
	receive         func(partition.Event)
	received, limit state.Position
	drain           uint64
	creditUnsent    bool
}

// Listen passes a consumer's events to receive, which must not block.
func (ch *Channel) Listen(consumer uint64, receive func(partition.Event)) {
	s := ch.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ch.closed {
		s.listeners[consumer] = &listener{consumer: consumer, receive: receive}
	}
}

// Mute undoes Listen. An event that is being handed over may still arrive.
func (ch *Channel) Mute(consumer uint64) {
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	delete(ch.session.listeners, consumer)
}

// Credit asks for deliveries up to a limit. The command that adds the consumer must have been answered.
func (ch *Channel) Credit(consumer uint64, limit state.Position) { ch.Drain(consumer, limit, 0) }

// Drain is Credit that also asks for a partition.DrainedEvent with a number, unless that is zero. It is
// repeated to each new leader until the next call.
func (ch *Channel) Drain(consumer uint64, limit state.Position, number uint64) {
	s := ch.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.listeners[consumer]; l != nil {
		if !l.received.Below(l.limit) {
			s.endLinger() // the consumer is out of credit, so this must not wait
		}
		l.limit, l.drain = limit, number
		s.queueCredit(l)
	}
}

func (s *Session) queueCredit(l *listener) {
	if !l.creditUnsent && l.limit != (state.Position{}) {
		l.creditUnsent = true
		s.creditUnsent = append(s.creditUnsent, l)
		s.wakeSender()
	}
}

// deliver passes an event to its listener. It drops the repeats that a new leader may send.
func (s *Session) deliver(e partition.Event) {
	s.mu.Lock()
	l := s.listeners[e.Consumer]
	fresh := l != nil && e.Position.Number > l.received.Number
	if fresh {
		l.received = e.Position
	}
	s.mu.Unlock()
	if fresh || l != nil && (e.Kind == partition.StuckEvent || e.Kind == partition.DrainedEvent) {
		l.receive(e)
	}
}
