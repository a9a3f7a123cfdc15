package session

import (
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/session/internal/memory"
)

const (
	// consumerWindow bounds the bytes between a leader and one receiver's turn at the socket, whatever
	// its credit. Credit takes two commits to come round, so it holds more than two full ones.
	// socketWindow bounds what the front end holds for a whole connection. Each may be passed by one message.
	consumerWindow = 8 << 20
	socketWindow   = 2 << 20
	// tightWindow replaces both while the node's memory is short.
	tightWindow = 32 << 10

	// A connection that writes nothing for so many of reliefInterval, while memory
	// is short, has its buffered messages returned, and later is closed.
	idleBeforeReturn = 10
	idleBeforeClose  = 50

	// maxRetained bounds the closed receivers that are kept for late acknowledgements.
	maxRetained = 256

	// FreeExpansion is the size to which a front end may convert one body at a time without Expand.
	FreeExpansion = memory.Reserve
)

// dispatcher has a connection's receivers and what they share: the socket, the memory, and the blame for a failure.
type dispatcher struct {
	pipe        *pipeline
	access      *access
	temporaries *temporaries
	ready       func() bool // see Client

	receivers map[*Receiver]struct{}
	retained  fifo.Queue[*Receiver]
	// starved are the receivers that wait for the socket, in turn.
	starved fifo.Queue[*Receiver]
	started bool
	lastTag uint64

	memory memory.Account
	// idle counts the intervals of short memory since the front end last wrote.
	idle     int
	suspects suspects
	// answered has the early acknowledgements that wait for AnswerArrived, by tag.
	answered map[uint64]*earlyAck

	// These are used again for each delivery.
	current Delivery
	decoded message.Message
}

func newDispatcher(pipe *pipeline, a *access, t *temporaries, ready func() bool) *dispatcher {
	dp := &dispatcher{
		pipe: pipe, access: a, temporaries: t, ready: ready, memory: memory.Account{Budget: pipe.node.memory},
		receivers: map[*Receiver]struct{}{}, answered: map[uint64]*earlyAck{},
	}
	dp.suspects = suspects{pipe: pipe, isolated: map[*delivery]*time.Timer{}, onRelease: func() {
		dp.feed(func(r *Receiver) bool { return len(r.buffer) > 0 })
	}}
	return dp
}

func (dp *dispatcher) add(r *Receiver, partitions []uint32) error {
	if err := r.session.check(); err != nil {
		return err
	} else if err := r.review(0); err != nil {
		return err
	} else if len(dp.receivers) >= maxReceivers {
		return tooMany("consumers", maxReceivers)
	}
	for _, number := range partitions {
		r.consumers = append(r.consumers, &consumer{receiver: r, partition: number, channel: dp.pipe.channel(number)})
	}
	if dp.pipe.over {
		return dp.pipe.err()
	}
	for _, c := range r.consumers {
		c.channel.Listen(uint64(r.id), func(e partition.Event) { r.arrive(c, e) })
	}
	dp.receivers[r] = struct{}{}
	return nil
}

// retain keeps a closed receiver for late acknowledgements. Nothing says when the last has come, so the oldest make way.
func (dp *dispatcher) retain(r *Receiver) {
	r.retained = true
	if dp.retained.Push(r); dp.retained.Len() > maxRetained {
		oldest := dp.retained.Pop()
		oldest.retained = false
		dp.removeIfFinished(oldest)
	}
}

func (dp *dispatcher) removeIfFinished(r *Receiver) {
	if r.closed && !r.retained && r.unsettled.count == 0 {
		delete(dp.receivers, r)
		r.finished.Store(true)
	}
}

func (dp *dispatcher) congested() bool {
	return dp.memory.Unwritten >= socketWindow || dp.memory.Unwritten >= tightWindow && dp.memory.Tight() || dp.ready != nil && !dp.ready()
}

// feed feeds the receivers for which a condition holds.
func (dp *dispatcher) feed(which func(*Receiver) bool) {
	for r := range dp.receivers {
		if which(r) {
			r.feed()
		}
	}
}

func (dp *dispatcher) feedStarved() {
	for dp.starved.Len() > 0 && !dp.congested() {
		r := dp.starved.Pop()
		r.starved = false
		r.feed()
	}
}

func (dp *dispatcher) chargeMemory() {
	if !dp.pipe.over {
		dp.memory.Charge(dp.memory.Held())
	}
}

// relieve takes memory back from a connection that makes no progress, and lets
// the receivers that wait for memory go on. It reports whether any still waits.
func (dp *dispatcher) relieve() (waiting bool) {
	stalling := dp.memory.Held() > memory.Reserve && dp.memory.Tight()
	if stalling {
		dp.idle++
	}
	if stalling && dp.idle > idleBeforeClose && dp.memory.Unwritten > memory.Reserve {
		dp.pipe.fail(fmt.Errorf("%w: it has stopped reading, and the node is short of client_memory", ErrEvicted))
	}
	for r := range dp.receivers {
		switch {
		case r.closed:
			continue
		case stalling && dp.idle > idleBeforeReturn && len(r.buffer) > 0:
			r.awaitMemory(len(r.buffer[0].data))
		case r.needsMemory > 0 && !dp.congested() && dp.memory.CanHold(r.needsMemory):
			r.needsMemory = 0
			r.feed()
		}
		waiting = waiting || r.needsMemory > 0
	}
	return waiting
}

// end is for a connection that is over, and whose channels are about to close.
func (dp *dispatcher) end() {
	dp.memory.Charge(0)
	dp.suspects.stop()
	for r := range dp.receivers {
		r.session.ackTimer.stop()
		r.stop()
		r.returnRest(nil)
	}
	clear(dp.receivers)
}

// Resume makes the deliveries that Client.Ready held back.
func (c *Connection) Resume() { c.pipe.locked(c.dispatcher.feedStarved) }

// Written reports that deliveries of this total Size have left for the socket.
// Zero says only that the client is still reading.
func (c *Connection) Written(size int) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	dp := c.dispatcher
	dp.memory.Unwritten, dp.idle = dp.memory.Unwritten-size, 0
	dp.feedStarved()
	dp.chargeMemory()
}

// Expand is for a front end whose form of a delivery is far larger than the stored one. It
// waits until the node has memory and calls convert. The size that this returns counts
// towards ClientMemory until release is called.
func (c *Connection) Expand(convert func() (size int)) (release func(), _ error) {
	budget, size := c.pipe.node.memory, 0
	waiting := func() { c.Written(0) } // the wait is not the client's doing
	err := budget.Expand(c.pipe.alive, waiting, func() int {
		size = convert()
		c.Written(-size)
		return size
	})
	return func() {
		budget.Shrink(size)
		c.Written(size)
	}, err
}
