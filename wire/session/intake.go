package session

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
)

// memoryPause separates the attempts of a connection that has several ways to get memory.
const memoryPause = 20 * time.Millisecond

// charge is memory that a connection has from a holder. The zero charge is none.
type charge struct {
	holder *memory.Holder
	size   int
}

// want is memory that a send lacks. It comes from a share, or else from the connection's own holder or its transactions'.
type want struct {
	size          int
	share         *share
	inTransaction bool
	// topic is set if share is the partition's, and the send goes to a topic.
	topic *target
	// resent says that an earlier copy of the send may have been stored.
	resent bool
}

// overflows reports whether a send must use its topic's share in place of its partition's. Any topic may turn out to be
// paced, and a connection hears of that only after it has sent much. So topics leave most of a partition's share to queues.
func (w want) overflows(budget *memory.Budget) bool {
	return w.topic != nil && w.size < largeSend && int64(w.share.small.Held()) > budget.Cap(memory.Sends)/8
}

// intake takes memory from the node's budget for what a client sends, before that is allocated, and keeps it until
// the answer. While there is none the connection's reader waits, so the socket holds the client back.
type intake struct {
	pipe *pipeline
	// ctx ends when the client has gone, and probe finds that out. consumes reports whether the client's
	// acknowledgements may free capacity in a destination that blocks.
	ctx          context.Context
	probe        func()
	consumes     func() bool
	consumesFrom func(message.Destination) bool

	// own has the first memory.Step of its sends, which is part of a connection's fixed cost. So the small
	// sends of a client that waits for each answer touch nothing that is shared, and never wait.
	own, transactions *memory.Holder
	// owed has what it holds of every holder but own.
	owed map[*memory.Holder]int
	// reserved is for the request that is being read, and comes from reservedIn.
	reserved   charge
	reservedIn *share
	// refusedIn is set if that request is read only in order to be refused; see deadlocked.
	refusedIn  *share
	lastShare  *share
	pacedShare *share // that of its last send that was paced, or that overflowed
	// waitingFor has a size while it waits for memory.
	waitingFor want
}

func newIntake(p *pipeline) intake {
	return intake{
		pipe: p, ctx: context.Background(), probe: func() {},
		own: p.node.Memory.LastingHolder(memory.Sends), transactions: p.node.Memory.Holder(memory.Transactions),
	}
}

// Reserve waits for the memory of a request that is too large for its front end's buffer. The reader calls it before it
// allocates the request, with the destination if that is a message. The memory counts until the next Admit or, if the
// request is a send, until its answer. Such a send may overwrite its body and keep it, which spares a copy.
func (c *Connection) Reserve(to message.Destination, size int) error {
	p, in := c.pipe, &c.pipe.intake
	w := want{size: size, share: p.node.shares.ofPartition(0)}
	if to.Name != "" {
		catalog := p.node.Cluster.Catalog()
		t := target{name: to, settings: catalog.SettingsOf(to)}
		if record := catalog.Lookup(to); record != nil {
			t = target{name: record.Name, partition: record.Partition, settings: record.Settings}
		} else if to.Temporary() {
			t.partition = p.node.Cluster.Home(to.Name)
		}
		if t.settings.Compress {
			w.size *= 2
		}
		p.locked(func() { in.chooseShare(&w, to, &t) })
	}
	var refusedIn *share
	got, err := in.take(w)
	if errors.Is(err, ErrFull) {
		// It must be read all the same. This share has no request for longer than that takes.
		refusedIn, w = w.share, want{size: w.size, share: p.node.shares.ofPartition(0)}
		got, err = in.take(w)
	}
	if err != nil {
		return err
	}
	return p.ifAlive(func() error {
		in.release(in.reserved)
		in.reserved, in.reservedIn, in.refusedIn = got, w.share, refusedIn
		return nil
	})
}

// take takes the lock, and waits for memory if need be.
func (in *intake) take(w want) (got charge, _ error) {
	if in.pipe.locked(func() { got = in.try(w) }); got.size > 0 {
		return got, nil
	}
	return in.await(w)
}

// ReserveWanted reports whether others wait for the memory that Reserve took, and could use it.
func (c *Connection) ReserveWanted() bool {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	in := &c.pipe.intake
	return in.reserved.size > 0 && in.reservedIn.full.Load() == 0 && in.reserved.holder.Wanted()
}

// chooseShare is for a send to a name. t may be nil if that is a wildcard.
func (in *intake) chooseShare(w *want, to message.Destination, t *target) {
	switch all := in.pipe.node.shares; {
	case to.Wildcard():
		w.share = all.ofDestination(to, 0)
	case t.blocks():
		w.share = all.ofDestination(t.name, t.partition)
	case in.pipe.paced(t.partition):
		// Whatever their destination, they may wait for minutes, and must leave the partition's share to the sends that do not.
		in.pacedShare = all.ofDestination(t.name, t.partition)
		w.share = in.pacedShare
	default:
		if in.lastShare == nil || in.lastShare.partition != t.partition {
			in.lastShare = all.ofPartition(t.partition)
		}
		if w.share = in.lastShare; t.name.Kind == message.Topic {
			w.topic = t
		}
	}
}

// try returns the memory if it can be had at once, and else the zero charge.
func (in *intake) try(w want) charge {
	holder := in.own
	switch budget := in.pipe.node.Memory; {
	case w.inTransaction:
		// A first request may pass the cap, but transaction_memory promises a refusal.
		fits := w.size <= memory.Small || budget.Used(memory.Transactions)+int64(w.size) <= budget.Cap(memory.Transactions)
		if holder = in.transactions; !fits || !holder.TryAcquire(w.size) {
			return charge{}
		}
	case w.share == nil:
		if !in.tryOwn(w.size) {
			return charge{}
		}
	// Connections that send and leave would each leave this much behind, so many orphans put an end to it.
	case in.own.Held()+w.size < memory.Step && w.share.orphaned.Load() < budget.Cap(memory.Sends)/8:
		in.own.Force(w.size)
	case w.overflows(budget):
		in.pacedShare = in.pipe.node.shares.ofDestination(w.topic.name, w.topic.partition)
		if holder = in.pacedShare.small; !holder.TryAcquire(w.size) {
			return charge{}
		}
	case w.share.holderFor(w.size).TryAcquire(w.size):
		holder = w.share.holderFor(w.size)
	case w.share.blocks() && in.consumes() && in.tryOwn(w.size):
		// Its acknowledgements are behind its sends, so those must be read. Asking it to pause makes them few.
		in.pipe.backlog.pauseForMemory()
	default:
		return charge{}
	}
	return in.record(holder, w.size)
}

// tryOwn takes memory for a connection whose waiting could keep others waiting for ever. If all
// such connections have run out, one at a time goes beyond the budget, by a bounded amount.
func (in *intake) tryOwn(size int) bool {
	if in.own.TryAcquire(size) {
		return true
	}
	overdrawn := &in.pipe.node.shares.overdrawn
	if in.own.Held() < pauseBytes && (overdrawn.Load() == in || overdrawn.CompareAndSwap(nil, in)) {
		in.own.Force(size)
		return true
	}
	return false
}

// deadlocked reports whether a send that has no memory waits for a destination that its own connection may have to empty.
// The connection's acknowledgements are behind the send, so only a refusal lets them be read.
func (in *intake) deadlocked(w want) bool {
	return w.share != nil && w.share.fullFor(in.pipe.node.capacityTimeout) && in.consumesFrom(w.share.destination)
}

func (in *intake) deadlockError(s *share, resent bool) error {
	kind := ErrFull
	if resent {
		kind = ErrUnavailable // clients take ErrFull to mean that no copy was stored
	}
	return fmt.Errorf("%w: %q has been full for %v, this connection consumes from it, and the node has no memory for more of its sends; "+
		"send and consume on separate connections", kind, s.destination, in.pipe.node.capacityTimeout)
}

// record notes memory that the connection has got, so that it goes back when the connection ends.
func (in *intake) record(holder *memory.Holder, size int) charge {
	switch {
	case in.pipe.over:
		holder.Release(size)
		in.endOverdraft()
	case holder == in.own:
	case in.owed == nil:
		in.owed = map[*memory.Holder]int{holder: size}
	default:
		in.owed[holder] += size
	}
	return charge{holder, size}
}

func (in *intake) release(c charge) {
	if c.size == 0 || in.pipe.over {
		return
	}
	if c.holder.Release(c.size); c.holder == in.own {
		in.endOverdraft()
	} else if left := in.owed[c.holder] - c.size; left > 0 {
		in.owed[c.holder] = left
	} else {
		delete(in.owed, c.holder)
	}
}

func (in *intake) endOverdraft() {
	if overdrawn := &in.pipe.node.shares.overdrawn; overdrawn.Load() == in && in.own.Held() < memory.Step {
		overdrawn.Store(nil)
	}
}

// await takes the lock for its steps, and waits for memory that try has refused.
func (in *intake) await(w want) (got charge, err error) {
	p := in.pipe
	var ctx context.Context
	var cancel context.CancelFunc
	var queues, refused bool
	p.locked(func() {
		ctx, cancel = context.WithCancel(in.ctx)
		in.waitingFor, refused = w, in.deadlocked(w)
		queues = w.share != nil && (!w.share.blocks() || !in.consumes()) && !w.overflows(p.node.Memory) && !refused
		p.backlog.pauseForMemory()
	})
	defer cancel()
	defer context.AfterFunc(p.alive, cancel)()
	defer in.probeMeanwhile()()
	if queues {
		holder := w.share.holderFor(w.size)
		if err = holder.Acquire(ctx, w.size); err == nil {
			p.locked(func() { got = in.record(holder, w.size) })
		}
	}
	defer p.locked(func() { in.waitingFor = want{} })
	for began := time.Now(); got.size == 0; {
		switch {
		case err != nil:
			return got, fmt.Errorf("%w: it had no memory for the message: %s", ErrUnavailable, err.Error())
		case refused:
			return got, in.deadlockError(w.share, w.resent)
		case w.inTransaction && time.Since(began) > p.node.capacityTimeout:
			return got, transactionMemoryError(p.node.Memory)
		case clock.Sleep(ctx, memoryPause):
			p.locked(func() { got, refused = in.try(w), in.deadlocked(w) })
		default:
			err = context.Cause(ctx)
		}
	}
	return got, nil
}

// probeMeanwhile has the client written to now and then, until stop is called. A reader that
// waits does not see the end of the stream, so only a write finds out that the client has gone.
func (in *intake) probeMeanwhile() (stop func()) {
	var stopped atomic.Bool
	var timer *time.Timer
	in.pipe.locked(func() {
		timer = in.pipe.after(in.pipe.node.probeInterval, func() {
			if !stopped.Load() && (in.waitingFor.size > 0 || in.pipe.backlog.stalled) {
				// A probe may ask the client to pause, and answers may have ended the last pause meanwhile.
				in.pipe.backlog.pauseForMemory()
				in.probe()
				timer.Reset(in.pipe.node.probeInterval)
			}
		})
	})
	return func() {
		stopped.Store(true)
		timer.Stop()
	}
}

// orphan counts the commands that an ended connection leaves unanswered in a partition, until answered is called.
func (in *intake) orphan(partition uint32, size int) (answered func()) {
	s := in.pipe.node.shares.ofPartition(partition)
	if in.pacedShare != nil && in.pacedShare.partition == partition {
		s = in.pacedShare
	}
	holder := s.holderFor(size)
	holder.Force(size)
	s.orphaned.Add(int64(size))
	return func() {
		s.orphaned.Add(-int64(size))
		holder.Release(size)
	}
}

// end releases all that a connection has, once its orphans are counted.
func (in *intake) end() {
	for holder, size := range in.owed {
		holder.Release(size)
	}
	in.owed = nil
	in.own.Release(in.own.Held())
	in.endOverdraft()
}
