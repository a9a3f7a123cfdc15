package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	// maxAckBatch is the most messages that one packet acknowledges or returns.
	maxAckBatch = 1024
	// Once a consumer has maxAckRequests packets unanswered, further
	// acknowledgements wait for a reply or a full batch, and so merge.
	maxAckRequests = 4
	// maxUnconfirmedAcks stops Receive from running ahead of a stalled broker.
	maxUnconfirmedAcks = 1 << 16
)

// Ack acknowledges this one message and waits until the broker confirms, through
// any reconnects. After nil the message is never delivered again. If ctx ends
// first, the error matches [ErrOutcomeUnknown] and the acknowledgement goes on.
//
// Calling it again, or for a message that its session acknowledges by itself,
// reports the outcome of the first acknowledgement.
//
// Under [WithAckWait]([WaitNever]) it does not wait, and nil promises nothing.
func (m *Message) Ack(ctx context.Context) error {
	if d := m.delivery; d != nil && d.conn.config.ackWait == WaitNever {
		return m.AckAsync().failureSoFar()
	}
	return m.beginAck(false, false).Wait(ctx)
}

// DeadLetter sends the message to the dead message queue in place of an
// acknowledgement, and waits as Ack does. It is for a [ClientAck] session.
func (m *Message) DeadLetter(ctx context.Context) error { return m.beginAck(false, true).Wait(ctx) }

// AckAsync is Ack without the wait. Acknowledgements that are made within 10 ms
// travel in one packet, or sooner if anything waits for one. [Consumer.Flush]
// waits for all of them.
func (m *Message) AckAsync() *Confirmation { return m.beginAck(true, false) }

func (m *Message) beginAck(flushed, dead bool) *Confirmation {
	d := m.delivery
	if d == nil {
		return &Confirmation{id: m.ID, err: invalid("the message did not come from a consumer")}
	}
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	switch {
	case d.tx != nil:
		return &Confirmation{id: m.ID, err: invalid("a message received in a transaction is acknowledged by its commit")}
	case d.acked && dead && !d.dead:
		return &Confirmation{id: m.ID, err: invalid("the message is already acknowledged")}
	case d.acked:
	case !d.done:
		d.flushed, d.dead, d.alone = flushed, dead, dead
		d.acknowledge(!flushed)
	case flushed:
		d.consumer.backlog.note(d.err)
	}
	return &d.Confirmation
}

// acknowledge queues d's acknowledgement. An urgent one takes along any that are gathering.
func (d *delivery) acknowledge(urgent bool) {
	c := d.consumer
	d.acked, d.ofAck = true, true
	c.backlog.count++
	if c.session.released || d.conn.err != nil {
		d.finish(ErrClosed)
		return
	}
	if c.gather.wanted = !urgent; urgent {
		c.gather.holding = false
	}
	c.unsentAcks.Push(d)
	c.scheduleAcks()
}

func (c *Consumer) scheduleAcks() {
	conn := c.session.conn
	if c.unsentAcks.Len() == 0 {
		return
	}
	if !c.listed {
		c.listed, conn.withAcks = true, append(conn.withAcks, c)
	}
	if conn.link != nil && c.acksDue() {
		conn.link.wakeWriter()
	}
}

func (c *Consumer) acksDue() bool {
	return c.ackRequests < maxAckRequests && !c.gather.holding || c.unsentAcks.Len() >= maxAckBatch || c.unsentAcks.First().alone
}

func (d *delivery) finish(err error) {
	c := d.consumer
	d.settle(err)
	c.source.forget(d)
	if d.withheld != nil && err != nil && d.tx == nil {
		reveal(d.withheld)
	}
	if d.withheld = nil; d.tx != nil {
		d.tx.remove(err)
	}
	if !d.acked {
		return
	}
	if c.backlog.count >= maxUnconfirmedAcks {
		c.changed.broadcast()
	}
	if !d.flushed {
		err = nil
	}
	c.backlog.remove(err)
}

// fail ends an acknowledgement that will not be tried again.
func (d *delivery) fail(cause error) {
	if d.written {
		d.finish(unknown(cause))
	} else {
		d.finish(returned(cause))
	}
}

func returned(cause error) error { return fmt.Errorf("%w: %w", ErrReturned, cause) }

// failAcks ends the consumer's acknowledgements, written or not.
func (c *Consumer) failAcks(cause error) {
	for c.unsentAcks.Len() > 0 {
		c.unsentAcks.Pop().fail(cause)
	}
	l := c.session.conn.link
	if l == nil {
		return
	}
	for number, batch := range l.acks {
		if batch.consumer == c {
			delete(l.acks, number)
			c.ackRequests--
			for _, d := range batch.deliveries {
				d.fail(cause)
			}
		}
	}
}

// ackBatch is the content of one ACKNOWLEDGE.
type ackBatch struct {
	consumer   *Consumer
	deliveries []*delivery
}

// consumerOn returns the ID under which d can be acknowledged on l, or 0.
func (d *delivery) consumerOn(l *link) int64 {
	if d.link == l {
		return d.holder.id
	}
	if c := d.consumer; l.extended && l.consumers[c.id] == c {
		return c.id
	}
	if others := d.consumer.source.consumers; l.extended && len(others) > 0 {
		return others[0].id
	}
	return 0
}

// takeAcks appends the acknowledgements to write. With all, none is held back
// to merge, since a control packet that follows may depend on them.
func (l *link) takeAcks(packets []packet.Packet, all bool) []packet.Packet {
	l.conn.withAcks = slices.DeleteFunc(l.conn.withAcks, func(c *Consumer) bool {
		before := len(packets)
		for c.unsentAcks.Len() > 0 && (all || c.acksDue()) {
			packets = l.takeAckBatch(packets, c)
		}
		if len(packets) > before && c.unsentAcks.Len() == 0 {
			c.holdAcks()
		}
		c.listed = c.unsentAcks.Len() > 0
		return !c.listed
	})
	return packets
}

func (l *link) takeAckBatch(packets []packet.Packet, c *Consumer) []packet.Packet {
	first := c.unsentAcks.First()
	id := first.consumerOn(l)
	if id == 0 {
		c.unsentAcks.Pop().fail(errors.New("its consumer did not outlast a reconnect"))
		return packets
	}
	count := 1
	for _, d := range c.unsentAcks.Items()[1:] {
		if count == maxAckBatch || first.alone || d.alone || d.tx != first.tx || d.consumerOn(l) != id {
			break
		}
		count++
	}
	p := packet.New(packet.Acknowledge)
	p.Flags, p.CID, p.Body = packet.FlagWantsReply, l.conn.nextRequest(), make([]byte, 0, count*packet.PairSize)
	if first.tx != nil {
		p.TransactionID = first.tx.id
	}
	if first.dead {
		p.SetInt(packet.JMQAckType, packet.AckTypeDead).SetInt(packet.JMQDeadReason, packet.DeadReasonUndeliverable)
	}
	batch := &ackBatch{consumer: c, deliveries: make([]*delivery, count)}
	for i := range count {
		d := c.unsentAcks.Pop()
		d.written, batch.deliveries[i] = true, d
		p.Body = packet.Pair{ConsumerID: id, MessageID: d.id.id}.Append(p.Body)
	}
	l.acks[p.CID] = batch
	c.ackRequests++
	return append(packets, *p)
}

// onAckReply settles a batch. A refusal does not say which message it is about,
// so each is then acknowledged again on its own.
func (l *link) onAckReply(batch *ackBatch, err error) {
	c := batch.consumer
	c.ackRequests--
	ambiguous := err != nil && len(batch.deliveries) > 1 && batch.deliveries[0].tx == nil
	for _, d := range batch.deliveries {
		switch {
		case !ambiguous:
			d.finish(err)
		case l.extended:
			d.alone = true
		default:
			d.finish(fmt.Errorf("%w: %s", ErrOutcomeUnknown, err.Error()))
		}
	}
	if ambiguous && l.extended {
		c.unsentAcks.Prepend(batch.deliveries)
	}
	c.scheduleAcks()
}

// requeueAcks queues the acknowledgements of a failed link for the next one,
// and ends those that cannot be repeated.
func (l *link) requeueAcks() {
	for _, number := range slices.Backward(slices.Sorted(maps.Keys(l.acks))) {
		batch := l.acks[number]
		batch.consumer.ackRequests--
		batch.consumer.unsentAcks.Prepend(batch.deliveries)
		batch.consumer.scheduleAcks()
	}
	for _, c := range l.conn.withAcks {
		for _, d := range c.unsentAcks.Extract(func(d *delivery) bool { return d.tx != nil }) {
			d.finish(rolledBack(l.err))
		}
	}
	if !l.extended {
		l.conn.abandonDeliveries(l.err)
	}
}
