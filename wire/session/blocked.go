package session

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// blockedSends keeps a connection's sends to destinations with when_full = block until each is stored.
//
// Once a partition has answered Blocked, it blocks all the sends that follow until it is asked for capacity.
// It is asked only when none is in flight, so they stay in order. They wait here and not in
// the channel, so that acknowledgements pass them. While it has no capacity, its leader announces the next.
type blockedSends struct {
	pipe   *pipeline
	access *access
	queues map[message.Destination]*blockedQueue
}

// blockedQueue is the sends to one destination.
type blockedQueue struct {
	target   target
	inFlight int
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
	// share is told of the wait, for the connections that wait for its memory.
	share *share
	// refusal, once set, is the answer to all that would have to wait.
	refusal error
}

// waiter is a send or, without commands, a transaction that wants capacity for its sends.
type waiter struct {
	pendingSend
	commands        [][]byte
	messages, bytes uint64
	// waited says that the partition had no capacity when it was asked.
	waited bool
}

// any reports whether any send is blocked, or is in flight and may be.
func (b *blockedSends) any() bool { return len(b.queues) > 0 }

func (b *blockedSends) queueFor(t *target) *blockedQueue {
	q := b.queues[t.name]
	if q == nil || q.target.partition != t.partition || q.refusal != nil {
		q = &blockedQueue{target: *t, batch: 1}
		b.queues[t.name] = q
	}
	return q
}

// send submits a send that was encoded with CanWait.
func (b *blockedSends) send(s pendingSend, commands [][]byte) {
	q, size, backlog := b.queueFor(s.target), sizeOf(commands), &b.pipe.backlog
	backlog.grow(size)
	backlog.exempt = max(backlog.exempt, size)
	w := &waiter{pendingSend: s, commands: commands, messages: 1, bytes: dataSize(commands)}
	w.done = func(err error) {
		backlog.shrink(size)
		s.done(err)
	}
	if q.blocked {
		q.held = append(q.held, w)
	} else {
		b.submit(q, w)
	}
}

// awaitCapacity calls done once the destination of each load has had capacity for it, behind the sends that
// are blocked already. waited says that one had none when it was asked. cancel gives up the wait.
func (b *blockedSends) awaitCapacity(loads []*load, done func(waited bool, err error)) (cancel func()) {
	queues, waited := map[*waiter]*blockedQueue{}, false
	all := newJoin(func(err error) { done(waited, err) })
	for _, l := range loads {
		q, w := b.queueFor(&l.target), &waiter{messages: l.messages, bytes: l.bytes}
		w.done = func(err error) {
			waited = waited || w.waited
			delete(queues, w)
			all.finish(err)
		}
		all.waiting++
		queues[w], q.held, q.blocked = q, append(q.held, w), true
		b.advance(q)
	}
	all.finish(nil)
	return func() {
		for w, q := range queues {
			q.held = slices.DeleteFunc(q.held, func(other *waiter) bool { return other == w })
			b.advance(q)
		}
	}
}

func (b *blockedSends) submit(q *blockedQueue, w *waiter) {
	q.inFlight++
	b.pipe.submitEncoded(q.target.partition, submission{counted: true, send: w.pendingSend, then: func(r state.Result) {
		q.inFlight--
		switch {
		case r.Status != state.Blocked:
			w.done(b.pipe.refusals.errorFor(q.target.name, r.Status))
		case q.refusal != nil:
			b.pipe.refusals.count(w.pendingSend, false)
			w.done(q.refusal)
		default:
			q.returned, q.blocked, q.batch = append(q.returned, w), true, 1
		}
		b.advance(q)
	}}, w.commands...)
}

// advance asks for capacity if that is the next step, or forgets a queue that is empty.
func (b *blockedSends) advance(q *blockedQueue) {
	if q.inFlight > 0 || q.asking || b.pipe.over {
		return
	}
	defer b.pipe.changed.Notify()
	if len(q.returned) > 0 {
		q.held, q.returned = append(q.returned, q.held...), nil
	}
	if len(q.held) > 0 && q.held[0] == q.waitingFor {
		return
	}
	if q.stopWaiting(); len(q.held) > 0 {
		b.ask(q, q.held[0])
		return
	}
	if b.queues[q.target.name] == q {
		delete(b.queues, q.target.name)
	}
	if !b.any() {
		b.pipe.backlog.exempt = 0
	}
}

func (b *blockedSends) ask(q *blockedQueue, first *waiter) {
	need := state.CheckCapacity{Destination: q.target.name, Messages: first.messages, Bytes: first.bytes}
	q.asking = true
	b.pipe.submit(q.target.partition, &need, func(r state.Result) {
		q.asking = false
		switch {
		case len(q.held) == 0 || q.held[0] != first:
		case r.Status == state.Blocked:
			// Until the leader announces capacity, nothing is written to the log.
			first.waited, q.waitingFor = true, first
			q.share = b.pipe.node.shares.ofDestination(q.target.name, q.target.partition)
			q.share.addWaiter()
			q.cancelWait = b.pipe.channels[q.target.partition].AwaitCapacity(need, func() {
				b.pipe.mu.Lock()
				defer b.pipe.mu.Unlock()
				if q.waitingFor == first {
					q.share.noteCapacity()
					q.stopWaiting()
					b.advance(q)
				}
			})
		default:
			b.release(q, max(min(r.Capacity(), q.batch), 1))
		}
		b.advance(q)
	})
}

func (q *blockedQueue) stopWaiting() {
	if q.cancelWait != nil {
		q.cancelWait()
		q.share.full.Add(-1)
	}
	q.cancelWait, q.waitingFor = nil, nil
}

// release lets the first waiter go, and up to count sends in all.
func (b *blockedSends) release(q *blockedQueue, count int) {
	if first := q.held[0]; first.commands == nil {
		q.held, count = q.held[1:], 0
		first.done(nil)
	}
	for ; count > 0 && len(q.held) > 0 && q.held[0].commands != nil; count-- {
		b.submit(q, q.held[0])
		q.held[0], q.held = nil, q.held[1:]
	}
	q.blocked, q.batch = len(q.held) > 0, min(2*q.batch, itemsPerCommand)
}

// refuse answers the sends that wait, none of which has been stored.
func (b *blockedSends) refuse(q *blockedQueue, cause error) {
	waiters := slices.Concat(q.returned, q.held)
	q.returned, q.held, q.refusal = nil, nil, cause
	for _, w := range waiters {
		b.pipe.refusals.count(w.pendingSend, false)
		w.done(cause)
	}
	b.advance(q)
}

// review refuses the sends whose destination has gone, or may no longer be written to.
func (b *blockedSends) review() {
	for _, q := range b.queues {
		if err := b.access.recheck(&q.target, settings.Write); err != nil {
			b.refuse(q, err)
		}
	}
}

// abandon is for a connection that has ended. None of these sends was confirmed.
func (b *blockedSends) abandon() {
	for name, q := range b.queues {
		q.stopWaiting()
		waiters := slices.Concat(q.returned, q.held)
		for _, w := range waiters {
			b.pipe.refusals.count(w.pendingSend, true)
		}
		if len(waiters) > 0 {
			b.pipe.node.Logger.Warn("a connection ended while its sends waited for a full destination; they are not stored",
				"destination", name.String(), "sends", len(waiters))
		}
	}
	clear(b.queues)
}
