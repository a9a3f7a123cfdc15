package session

import (
	"bytes"
	"math"
	"time"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/session/internal/bodies"
)

// This file takes a receiver's messages from its partitions, through its buffer, to its front end.

// arrivalBytes is the memory that an arrival takes besides its message.
const arrivalBytes = 128

// Delivery is a message on its way to a client. It and its Message are valid only
// during the call that hands it over, but Message.Body stays valid and is read-only. It may be shared with other consumers.
type Delivery struct {
	Tag Tag
	// Message is ready for the Encoding of the connection.
	Message *message.Message
	// Count is 1 unless an application may have seen the message before.
	Count uint32
	// Size is what to report to Connection.Written, in the order of delivery. Until then the message counts in the budget.
	Size int
	// LastOfCredit says that the receiver's credit is now used up.
	LastOfCredit bool
}

// consumer is a receiver's part in one partition. The partition numbers its deliveries.
type consumer struct {
	receiver  *Receiver
	partition uint32
	channel   *channel
	source    bodies.Source

	received, limit state.Position
	buffered        uint64 // bytes
	written         uint64 // the number of the last delivery that went to the client
	// returning counts the unanswered commands that give back whatever is on its way here.
	returning  int
	drain      drainState
	askedDrain uint64 // the number that went with limit
}

// arrival is a delivery that waits at this node.
type arrival struct {
	consumer  *consumer
	number    uint64
	count     uint32
	suspicion state.Suspicion
	// stored is what it takes of the consumer's window, and cost of the connection's memory.
	stored, cost uint32
	// It has either the stored message, or a body that all of the node's consumers share.
	data []byte
	body *bodies.Body
}

// returnUnwritten gives back every delivery that the client has not had, including those still on their way.
func (c *consumer) returnUnwritten() *state.Settle {
	return &state.Settle{Consumer: uint64(c.receiver.id), Disposition: state.Unseen, Deliveries: []state.Range{state.Onwards(c.written + 1)}}
}

// ask tells the leader how many more messages it may send, or Unlimited, and how many bytes may be on their way or buffered.
func (c *consumer) ask(messages int, window uint64) {
	limit := state.Position{Number: c.received.Number, Bytes: c.received.Bytes - c.buffered + window}
	switch {
	case c.returning > 0 || c.drain.answered:
	case messages == Unlimited:
		limit.Number = math.MaxUint64
	default:
		limit.Number += uint64(messages)
	}
	// The byte limit moves with every message; the leader need only hear before it runs out.
	if limit.Number != c.limit.Number || limit.Bytes >= c.limit.Bytes+window/4 || limit.Bytes < c.limit.Bytes || c.drain.number != c.askedDrain {
		c.limit, c.askedDrain = limit, c.drain.number
		c.channel.Drain(uint64(c.receiver.id), limit, c.drain.number)
	}
}

// arrive takes the lock, buffers a delivery from a partition, and hands over what the credit allows.
func (r *Receiver) arrive(c *consumer, e partition.Event) {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	switch e.Kind {
	case partition.StuckEvent:
		r.endIfStuck(time.Duration(e.Sequence) * time.Millisecond)
		return
	case partition.DrainedEvent:
		c.drain.answered = c.drain.answered || e.Sequence == c.drain.number
		r.feed()
		return
	default:
	}
	if c.received = e.Position; r.pipe.over || r.closed {
		return
	}
	if e.Kind != partition.DeliveryEvent || c.returning > 0 {
		r.feed()
		return
	}
	dp := r.dispatcher
	a := arrival{consumer: c, number: e.Position.Number, count: e.Deliveries, suspicion: e.Suspicion, stored: e.Body.Size, cost: arrivalBytes}
	if !e.Body.Shared() {
		a.data, a.cost = e.Data, a.cost+uint32(e.Body.PlainSize())
	}
	if !dp.memory.acquire(int(a.cost)) {
		r.awaitMemory(int(a.cost))
		return
	}
	if e.Body.Shared() {
		a.body = r.pipe.node.deliveries.cache.Want(c.source, e.Body, e.Data)
	}
	r.buffer, c.buffered = append(r.buffer, a), c.buffered+uint64(a.stored)
	r.feed()
	// A message that has to wait must not pin its whole batch, which no window counts.
	if waiting := len(r.buffer); waiting > 0 {
		r.buffer[waiting-1].data = bytes.Clone(a.data)
	}
}

func (r *Receiver) flowing() bool {
	return r.dispatcher.started && !r.session.stopped && r.paused == nil
}

// feed delivers what the receiver can take, and asks its partitions for what it could take next.
func (r *Receiver) feed() {
	if r.pipe.over || r.closed {
		return
	}
	dp, sent, blocked := r.dispatcher, 0, false
	for ; sent < len(r.buffer) && r.available() != 0 && r.flowing() && !dp.suspects.holdBack(&r.buffer[sent]); sent++ {
		a := &r.buffer[sent]
		if blocked = dp.congested() || r.pinned.converting() || a.body != nil && !r.pinned.acquire(a) || !r.write(a); blocked {
			break
		}
	}
	if !blocked {
		r.pinned.release()
	} else if !r.starved && !r.pinned.awaitsBody() {
		r.starved = true
		dp.starved.Push(r)
	}
	if clear(r.buffer[:sent]); sent == len(r.buffer) {
		r.buffer = r.buffer[:0]
	} else {
		r.buffer = r.buffer[sent:]
	}
	if r.ackTimeout > 0 {
		r.session.ackTimer.watchBuffer(r, sent > 0)
	}
	if r.drain.finish(); r.hasSurplus() {
		r.flush()
		return
	}
	wanted, window := r.available(), uint64(consumerWindow)
	if dp.memory.tight() {
		window = tightWindow
	}
	if !r.flowing() || r.needsMemory > 0 {
		wanted = 0
	} else if wanted != Unlimited {
		wanted = max(wanted-len(r.buffer), 0)
	}
	for _, c := range r.consumers {
		c.ask(wanted, window)
	}
}

// write hands one message to the front end. It reports false if the message must be converted first.
func (r *Receiver) write(a *arrival) bool {
	dp, m := r.dispatcher, &r.dispatcher.decoded
	head, err := r.decode(a, m)
	if err == nil && !r.pinned.convert(a, m) {
		m.Body = nil
		return false
	}
	size := head + len(m.Body)
	a.consumer.written = a.number
	d := r.record(a, m, size)
	if err != nil {
		r.unbuffer(a)
		r.pinned.release()
		r.pipe.node.Logger.Error("a stored message cannot be read, and goes to the dead message queue", "error", err)
		dp.settle([]*delivery{d}, state.Undeliverable, nil)
		return true
	}
	dp.memory.handOver(int(a.cost), size, r.pinned)
	a.cost, r.pinned = 0, pin{receiver: r}
	r.unbuffer(a)
	r.session.ackTimer.start(d)
	if d.suspicion != 0 {
		dp.suspects.isolate(d)
	}
	if !r.credit.Window && r.credit.Messages > 0 {
		r.credit.Messages--
	}
	dp.temporaries.unscope(m)
	dp.current = Delivery{Tag: Tag{r, d.tag}, Message: m, Count: a.count, Size: size, LastOfCredit: r.available() == 0}
	r.deliver(&dp.current)
	m.Body = nil // or an idle connection would pin a whole batch
	if r.session.mode == NoAck {
		dp.settle([]*delivery{d}, state.Consumed, nil)
	}
	return true
}

// decode unpacks the body, and returns the size of all else.
func (r *Receiver) decode(a *arrival, m *message.Message) (head int, err error) {
	data, content := a.data, r.pinned.content
	if content != nil {
		data = content.Head
	}
	err = m.Decode(data)
	head = len(data) - len(m.Body)
	if content != nil && content.Body != nil {
		m.Body, m.Packed = content.Body, false
	} else if err == nil {
		err = compress.Unpack(m)
	}
	return head, err
}

// record adds a delivery to the unsettled ones. If it repeats one that timed out, it takes that one's place and tag.
func (r *Receiver) record(a *arrival, m *message.Message, size int) (d *delivery) {
	r.dispatcher.lastTag++
	if a.count > 1 && r.session.ackTimer.enabled {
		d = r.unsettled.oldest(m.ID)
	}
	if d == nil || !d.timedOut || d.consumer != a.consumer {
		d = &delivery{id: m.ID, consumer: a.consumer, tag: r.dispatcher.lastTag, size: uint32(size)}
		r.unsettled.add(d)
	} else if r.credit.Window {
		r.unsettled.addExtra(d, r.dispatcher.lastTag)
	}
	d.number, d.order, d.priority = a.number, r.dispatcher.lastTag, min(m.Priority, state.Priorities-1)
	d.repeat, d.suspicion, d.timedOut, d.extra, d.clock = a.count > 1, a.suspicion, false, false, nil
	return d
}

func (r *Receiver) unbuffer(a *arrival) {
	a.consumer.buffered -= uint64(a.stored)
	if a.cost > 0 {
		r.dispatcher.memory.holder.Release(int(a.cost))
	}
	if a.body != nil {
		a.body.Drop()
	}
}

func (r *Receiver) emptyBuffer() {
	r.pinned.release()
	for i := range r.buffer {
		r.unbuffer(&r.buffer[i])
	}
	r.buffer = nil
	r.session.ackTimer.watchBuffer(r, false)
}

// flush returns the deliveries that have not reached the client.
func (r *Receiver) flush() {
	if r.closed {
		return
	}
	r.emptyBuffer()
	for _, c := range r.consumers {
		c.returning++
		r.pipe.submit(c.partition, c.returnUnwritten(), func(state.Result) {
			c.returning--
			r.feed()
		})
	}
	r.drain.restart()
	r.feed()
}

// pause flushes, and makes no more deliveries for a time.
func (r *Receiver) pause(wait time.Duration) {
	if r.paused == nil && !r.closed {
		r.paused = r.pipe.after(wait, func() {
			r.unpause()
			r.feed()
		})
		r.flush()
	}
}

func (r *Receiver) unpause() {
	if r.paused != nil {
		r.paused.Stop()
		r.paused = nil
	}
}

// awaitMemory flushes, and asks for no more until the connection can hold a message of the given size.
func (r *Receiver) awaitMemory(size int) {
	r.needsMemory = max(size, 1)
	r.dispatcher.memory.refused = true
	r.flush()
}
