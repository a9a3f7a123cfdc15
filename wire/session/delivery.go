package session

import (
	"bytes"
	"math"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

const (
	// consumerWindow bounds the bytes between a leader and one consumer's turn
	// at the socket, whatever its credit. socketWindow bounds what the front end
	// holds for a whole connection. Each may be passed by one message.
	// Credit takes two commits to come round, so the first holds more than two full ones.
	consumerWindow = 8 << 20
	socketWindow   = 2 << 20

	// sharedSize is the size below which a message is only a small part of the batch that it came in.
	sharedSize = 256 << 10
)

// Delivery is a message on its way to a client.
type Delivery struct {
	Consumer int64
	Message  *message.Message
	// Count is 1 unless an application may have seen the message before.
	Count uint32
	// Size is what to report to Written.
	Size int
	// LastOfCredit and LastOfChunk say that nothing more comes before Grant, or before ResumeChunk.
	LastOfCredit, LastOfChunk bool
}

// arrival is a delivery that waits at this node.
type arrival struct {
	leg       *leg
	number    uint64
	count     uint32
	suspicion state.Suspicion
	data      []byte
}

// FlowLimit returns the most messages that a consumer's client should buffer, or zero for any number.
func (c *Connection) FlowLimit(consumer int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if con := c.consumers[consumer]; con != nil {
		return con.flowLimit
	}
	return 0
}

// AcksMayGather reports whether nothing in the broker waits for a consumer's
// acknowledgements, so that its client may hold them briefly and send them together.
func (c *Connection) AcksMayGather(consumer int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	con := c.consumers[consumer]
	return con != nil && !con.pacedByAcks
}

// Grant replaces a consumer's credit, in messages, with FlowLimit at most.
// Negative is unlimited, for a client that never renews its credit.
func (c *Connection) Grant(consumer int64, credit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if con := c.consumers[consumer]; con != nil {
		if con.credit = credit; con.flowLimit > 0 {
			con.credit = min(credit, con.flowLimit)
		}
		c.feed(con)
	}
}

// ResumeChunk lets the next chunk of deliveries go.
func (c *Connection) ResumeChunk() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.chunkLeft = c.options.Chunk
	c.feedStarved()
}

// Written reports that deliveries of this total Size have left for the socket.
// Zero says only that the client is still reading.
func (c *Connection) Written(size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unwritten, c.idle = c.unwritten-size, 0
	c.feedStarved()
	c.account()
}

func (c *Connection) arrive(l *leg, e partition.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	con := l.consumer
	l.received = e.Position
	if c.over || con.closed {
		return
	}
	taken := e.Kind == partition.DeliveryEvent && l.returning == 0
	if taken && c.broker.memory.over() {
		if size := max(len(e.Data), message.BodySize(e.Data, len(e.Data))); !c.canHold(size) {
			c.park(con, size)
			return
		}
	}
	if taken {
		con.buffer = append(con.buffer, arrival{leg: l, number: e.Position.Number, count: e.Deliveries, suspicion: e.Suspicion, data: e.Data})
		l.buffered, c.buffered = l.buffered+uint64(len(e.Data)), c.buffered+len(e.Data)
	}
	c.feed(con)
	// A message that has to wait must not pin its whole batch, which no window counts.
	if waiting := len(con.buffer); taken && waiting > 0 && len(e.Data) < sharedSize {
		con.buffer[waiting-1].data = bytes.Clone(e.Data)
	}
}

func (c *Connection) unbuffer(a arrival) {
	a.leg.buffered, c.buffered = a.leg.buffered-uint64(len(a.data)), c.buffered-len(a.data)
}

func (c *Connection) emptyBuffer(con *consumer) {
	for _, a := range con.buffer {
		c.unbuffer(a)
	}
	con.buffer = nil
	delete(con.thread.backedUp, con)
	c.account()
}

func (c *Connection) congested() bool {
	return c.unwritten >= socketWindow || c.unwritten >= tightWindow && c.broker.memory.tight() ||
		c.options.Chunk > 0 && c.chunkLeft == 0
}

func (c *Connection) flowing(con *consumer) bool {
	return c.started && (con.session == nil || !con.session.stopped) && con.heldBack == nil
}

// feed sends a consumer what it can take, and asks its partitions for what it could take next.
func (c *Connection) feed(con *consumer) {
	if c.over || con.closed {
		return
	}
	sent := 0
	for ; sent < len(con.buffer) && con.credit != 0 && c.flowing(con); sent++ {
		if len(c.isolations) > 0 && c.mustWait(con.buffer[sent]) {
			break
		}
		if c.congested() {
			if !con.starved {
				con.starved, c.starved = true, append(c.starved, con)
			}
			break
		}
		c.write(con, con.buffer[sent])
	}
	clear(con.buffer[:sent])
	if sent == len(con.buffer) {
		con.buffer = con.buffer[:0]
	} else {
		con.buffer = con.buffer[sent:]
	}
	if con.ackTimeout > 0 {
		c.watchBuffer(con, sent > 0)
	}
	c.account()
	for _, l := range con.legs {
		c.askForMore(l)
	}
}

func (c *Connection) feedStarved() {
	for len(c.starved) > 0 && !c.congested() {
		con := c.starved[0]
		con.starved, c.starved = false, c.starved[1:]
		c.feed(con)
	}
}

func (c *Connection) askForMore(l *leg) {
	con, window := l.consumer, uint64(consumerWindow)
	if c.broker.memory.tight() {
		window = tightWindow
	}
	limit := state.Position{Number: l.received.Number, Bytes: l.received.Bytes - l.buffered + window}
	switch {
	case !c.flowing(con) || l.returning > 0 || con.parkedFor > 0:
	case con.credit < 0:
		limit.Number = math.MaxUint64
	case con.credit > len(con.buffer):
		limit.Number += uint64(con.credit - len(con.buffer))
	}
	// The byte limit moves with every message; the leader need only hear before it runs out.
	if limit.Number != l.limit.Number || limit.Bytes >= l.limit.Bytes+window/4 || limit.Bytes < l.limit.Bytes {
		l.limit = limit
		l.lane.Credit(uint64(con.id), limit)
	}
}

func (c *Connection) write(con *consumer, a arrival) {
	l := a.leg
	l.written = a.number
	c.unbuffer(a)
	h := &holding{leg: l, number: a.number, repeat: a.count > 1, suspicion: a.suspicion}
	err := c.decoded.Decode(a.data)
	size := len(a.data) - len(c.decoded.Body)
	if err == nil {
		err = compress.Unpack(&c.decoded)
	}
	if size += len(c.decoded.Body); err != nil {
		c.broker.log.Error("a stored message cannot be read, and goes to the dead message queue", "error", err)
		con.held.add(h)
		c.settle([]*holding{h}, state.Undeliverable, 0, nil)
		return
	}
	h.id, h.priority = c.decoded.ID, min(c.decoded.Priority, state.Priorities-1)
	if h.repeat && con.timesOut {
		// A delivery that has timed out is still held, and this may be the same message again.
		if lapsed := con.held.unacknowledged(h.id); lapsed != nil && lapsed.lapsed && lapsed.leg == l {
			lapsed.clock = nil // this is not the client's doing
			con.held.remove(lapsed)
		}
	}
	con.held.add(h)
	if con.thread.timed {
		c.startAckClock(h)
	}
	if h.suspicion != 0 && c.isolates() {
		c.isolate(h)
	}
	if con.credit > 0 {
		con.credit--
	}
	if c.chunkLeft > 0 {
		c.chunkLeft--
	}
	c.unwritten += size
	c.unscope(&c.decoded)
	c.delivery = Delivery{
		Consumer: con.id, Message: &c.decoded, Count: a.count, Size: size,
		LastOfCredit: con.credit == 0, LastOfChunk: c.options.Chunk > 0 && c.chunkLeft == 0,
	}
	c.client.Deliver(&c.delivery)
	c.decoded.Body = nil // or an idle connection would pin a whole batch
	if con.session != nil && con.session.mode == NoAck {
		c.settle([]*holding{h}, state.Consumed, 0, nil)
	}
}
