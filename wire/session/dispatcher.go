package session

import (
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition"
)

const (
	// consumerWindow bounds the bytes between a leader and one receiver's turn at the socket, whatever
	// its credit. Credit takes two commits to come round, so it holds more than two full ones.
	// socketWindow bounds what the front end holds for a whole connection. Each may be passed by one message.
	consumerWindow = 8 << 20
	socketWindow   = 2 << 20
	// tightWindow replaces both while the node's memory is short.
	tightWindow = 32 << 10

	// maxRetained bounds the closed receivers that are kept for late acknowledgements.
	maxRetained = 256
)

// dispatcher has a connection's receivers and what they share: the socket, the memory, and the blame for a failure.
type dispatcher struct {
	pipe        *pipeline
	access      *access
	temporaries *temporaries
	ready       func() bool // see Client

	receivers map[*Receiver]struct{}
	retained  fifo.Queue[*Receiver]
	// starved are the receivers that wait for the socket, or to fetch a body, in turn.
	starved fifo.Queue[*Receiver]
	started bool
	lastTag uint64

	memory   deliveryMemory
	suspects suspects
	// answered has the early acknowledgements that wait for AnswerArrived, by tag.
	answered map[uint64]*earlyAck

	// These are used again for each delivery.
	current Delivery
	decoded message.Message
}

func newDispatcher(pipe *pipeline, a *access, t *temporaries, ready func() bool) *dispatcher {
	dp := &dispatcher{
		pipe: pipe, access: a, temporaries: t, ready: ready, memory: newDeliveryMemory(pipe.node.Memory),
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
	} else if err := dp.pipe.footprint.add("consumer", r.cost); err != nil {
		return err
	}
	for _, number := range partitions {
		r.consumers = append(r.consumers, &consumer{receiver: r, partition: number, channel: dp.pipe.channel(number), source: dp.pipe.node.Cluster.Session(number)})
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
		if !r.finished.Swap(true) {
			dp.pipe.footprint.remove(r.cost)
		}
	}
}

func (dp *dispatcher) congested() bool {
	unwritten := dp.memory.unwritten
	return unwritten >= socketWindow || unwritten >= tightWindow && dp.memory.tight() || dp.ready != nil && !dp.ready()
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
	for left := dp.starved.Len(); left > 0 && !dp.congested(); left-- { // a receiver may join the line again
		r := dp.starved.Pop()
		r.starved = false
		r.feed()
	}
}

// end is for a connection that is over, and whose channels are about to close.
func (dp *dispatcher) end() {
	dp.suspects.stop()
	for r := range dp.receivers {
		r.session.ackTimer.stop()
		r.stop()
		r.returnRest(nil)
	}
	clear(dp.receivers)
	dp.memory.end()
}

// Resume makes the deliveries that Client.Ready held back.
func (c *Connection) Resume() { c.pipe.locked(c.dispatcher.feedStarved) }

// Written reports that deliveries of this total Size have left for the socket.
// Zero says only that the client is still reading.
func (c *Connection) Written(size int) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if dp := c.dispatcher; !c.pipe.over {
		dp.memory.written(size, dp.feedStarved)
	}
}
