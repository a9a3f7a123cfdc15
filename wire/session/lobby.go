package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// closingRecheck is how often a closing connection looks for sends that have only now come to wait.
const closingRecheck = 2 * time.Millisecond

// lobby keeps a connection's sends to a destination with when_full = block until
// each is stored. Once one is Blocked, the partition blocks all that follow until
// it has been asked for room, and it is asked only when none is in flight. So they
// stay in order, and wait outside the lane, where acknowledgements pass them.
type lobby struct {
	place     place
	partition uint32

	flying   int
	returned []*waiter // were in flight and came back Blocked
	held     []*waiter
	blocked  bool
	// batch is how many to try at once. It starts again at one after each refusal,
	// since a refused send has still been written to the log.
	batch int

	asking bool // a CheckCapacity is in flight
	// cancelWait is set while the leader has been asked to announce capacity for waitingFor.
	cancelWait func()
	waitingFor *waiter
	// refusal, once set, is the answer to all that would have to wait.
	refusal error
}

// waiter is a send or, without commands, a transaction that wants room for its sends.
type waiter struct {
	commands        [][]byte
	messages, bytes uint64
	unwatched       unwatched
	done            Done
	// waited says that the partition has had no room when asked for it.
	waited bool
}

func (c *Connection) lobbyFor(p place, partition uint32) *lobby {
	l := c.lobbies[p.name]
	if l == nil || l.partition != partition || l.refusal != nil {
		l = &lobby{place: p, partition: partition, batch: 1}
		c.lobbies[p.name] = l
	}
	return l
}

func dataSize(commands [][]byte) uint64 {
	return uint64(sizeOf(commands) - len(commands)*commandOverhead)
}

// sendWhenRoom submits a send that was encoded with CanWait.
func (c *Connection) sendWhenRoom(t target, commands [][]byte, u unwatched, done Done) {
	l, size := c.lobbyFor(t.place, t.partition), sizeOf(commands)
	c.grow(size)
	c.excused = max(c.excused, size)
	w := &waiter{commands: slices.Clone(commands), messages: 1, bytes: dataSize(commands), unwatched: u, done: func(err error) {
		c.shrink(size)
		done(err)
	}}
	if l.blocked {
		l.held = append(l.held, w)
	} else {
		c.launch(l, w)
	}
}

// joinLobby queues a waiter that wants only room.
func (c *Connection) joinLobby(t *target, w *waiter) *lobby {
	l := c.lobbyFor(t.place, t.partition)
	l.held, l.blocked = append(l.held, w), true
	c.attend(l)
	return l
}

func (c *Connection) launch(l *lobby, w *waiter) {
	l.flying++
	c.forward(c.lanes[l.partition], submission{unwatched: w.unwatched, then: func(r state.Result) {
		l.flying--
		switch {
		case r.Status != state.Blocked:
			w.done(c.sendRefusal(l.place.name, r.Status))
		case l.refusal != nil:
			c.countRefused(w.unwatched)
			w.done(l.refusal)
		default:
			l.returned, l.blocked, l.batch = append(l.returned, w), true, 1
		}
		c.attend(l)
	}}, w.commands)
}

// attend asks for capacity if that is the next step, or forgets a lobby that is empty.
func (c *Connection) attend(l *lobby) {
	if l.flying > 0 || l.asking || c.over {
		return
	}
	if len(l.returned) > 0 {
		l.held, l.returned = append(l.returned, l.held...), nil
	}
	if len(l.held) > 0 && l.held[0] == l.waitingFor {
		return
	}
	l.stopWaiting()
	if len(l.held) == 0 {
		c.vacate(l)
		return
	}
	first := l.held[0]
	need := state.CheckCapacity{Destination: l.place.name, Messages: first.messages, Bytes: first.bytes}
	l.asking = true
	c.submit(l.partition, &need, func(r state.Result) {
		l.asking = false
		switch {
		case len(l.held) == 0 || l.held[0] != first:
		case r.Status == state.Blocked:
			first.waited = true
			c.awaitCapacity(l, first, need)
		default:
			c.letIn(l, max(min(r.Capacity(), l.batch), 1))
		}
		c.attend(l)
	})
}

// awaitCapacity asks again when the leader announces capacity. Until then nothing is written to the log.
func (c *Connection) awaitCapacity(l *lobby, first *waiter, need state.CheckCapacity) {
	l.waitingFor = first
	l.cancelWait = c.lanes[l.partition].AwaitCapacity(need, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.waitingFor == first {
			l.stopWaiting()
			c.attend(l)
		}
	})
}

func (l *lobby) stopWaiting() {
	if l.cancelWait != nil {
		l.cancelWait()
	}
	l.cancelWait, l.waitingFor = nil, nil
}

// letIn lets the first waiter go, and up to count sends in all.
func (c *Connection) letIn(l *lobby, count int) {
	if first := l.held[0]; first.commands == nil {
		l.held = l.held[1:]
		first.done(nil)
		count = 0
	}
	for ; count > 0 && len(l.held) > 0 && l.held[0].commands != nil; count-- {
		c.launch(l, l.held[0])
		l.held[0], l.held = nil, l.held[1:]
	}
	l.blocked, l.batch = len(l.held) > 0, min(2*l.batch, itemsPerCommand)
}

func (c *Connection) vacate(l *lobby) {
	if c.lobbies[l.place.name] == l {
		delete(c.lobbies, l.place.name)
	}
	if len(c.lobbies) == 0 {
		c.excused = 0
		notify(c.vacated)
	}
}

// turnOut refuses the sends that wait, none of which has been stored.
func (c *Connection) turnOut(l *lobby, cause error) {
	waiters := slices.Concat(l.returned, l.held)
	l.returned, l.held, l.refusal = nil, nil, cause
	for _, w := range waiters {
		c.countRefused(w.unwatched)
		w.done(cause)
	}
	c.attend(l)
}

// abandonLobbies is for a connection that has ended. None of these sends was confirmed.
func (c *Connection) abandonLobbies() {
	for name, l := range c.lobbies {
		l.stopWaiting()
		waiters := slices.Concat(l.returned, l.held)
		for _, w := range waiters {
			c.countCutOff(w.unwatched)
		}
		if waiting := len(waiters); waiting > 0 {
			c.broker.log.Warn("a connection ended while its sends waited for a full destination; they are not stored",
				"destination", name.String(), "sends", waiting)
		}
	}
	c.lobbies = nil
}

// emptyLobbies waits for the sends that wait, and refuses those that are left after patience.
func (c *Connection) emptyLobbies(ctx context.Context, patience time.Duration) (refused error) {
	giveUp := time.After(patience)
	c.mu.Lock()
	defer c.mu.Unlock()
	for expired := false; len(c.lobbies)+c.wildcards.unanswered > 0 && !c.over; {
		c.mu.Unlock()
		select {
		case <-c.vacated:
		case <-giveUp:
			// A wildcard send that was behind a refused one may only now come to wait.
			expired, giveUp = true, time.After(closingRecheck)
		case <-c.alive.Done():
		case <-ctx.Done():
			c.drop(context.Cause(ctx))
		}
		c.mu.Lock()
		for name, l := range c.lobbies {
			if expired && l.refusal == nil {
				refused = fmt.Errorf("%w, and the connection is closing", fullError(name))
				c.turnOut(l, refused)
			}
		}
	}
	return refused
}

func fullError(d message.Destination) error {
	return fmt.Errorf("%w: %q is full (max_depth or max_bytes)", ErrFull, d)
}
