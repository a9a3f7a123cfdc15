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

// acknowledge queues d's acknowledgement. An urgent one also ends the delay of earlier ones.
func (d *delivery) acknowledge(urgent bool) {
	c := d.consumer
	d.acked, d.ofAck = true, true
	c.backlog.count++
	if c.session.released || d.conn.err != nil {
		d.finish(ErrClosed)
		return
	}
	if c.linger.wanted = !urgent; urgent {
		c.linger.active = false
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
	if conn.socket != nil && c.acksDue() {
		conn.socket.wakeWriter()
	}
}

func (c *Consumer) acksDue() bool {
	return c.ackRequests < maxAckRequests && !c.linger.active || c.unsentAcks.Len() >= maxAckBatch || c.unsentAcks.First().alone
}

func (d *delivery) finish(err error) {
	c := d.consumer
	d.settle(err)
	c.source.forget(d)
	if d.hiddenCopy != nil && err != nil && d.tx == nil {
		restoreHiddenCopy(d.hiddenCopy)
	}
	if d.hiddenCopy = nil; d.tx != nil {
		d.tx.remove(err)
	}
	if !d.acked {
		return
	}
	if c.backlog.count >= maxUnconfirmedAcks {
		c.changed.Notify()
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
	sock := c.session.conn.socket
	if sock == nil {
		return
	}
	for number, batch := range sock.acks {
		if batch[0].consumer == c {
			delete(sock.acks, number)
			c.ackRequests--
			for _, d := range batch {
				d.fail(cause)
			}
		}
	}
}

// consumerOn returns the consumer ID under which d can be acknowledged on a socket, or 0.
func (d *delivery) consumerOn(sock *socket) int64 {
	if d.socket == sock {
		return d.deliveredBy.id
	}
	if c := d.consumer; sock.extended && sock.consumers[c.id] == c {
		return c.id
	}
	if others := d.consumer.source.consumers; sock.extended && len(others) > 0 {
		return others[0].id
	}
	return 0
}

// takeAcks appends the acknowledgements to write. With all, none is delayed, since a control packet that follows may
// depend on them.
func (sock *socket) takeAcks(packets []packet.Packet, all bool) []packet.Packet {
	sock.conn.withAcks = slices.DeleteFunc(sock.conn.withAcks, func(c *Consumer) bool {
		before := len(packets)
		for c.unsentAcks.Len() > 0 && (all || c.acksDue()) {
			packets = sock.takeAckBatch(packets, c)
		}
		if len(packets) > before && c.unsentAcks.Len() == 0 {
			c.startAckLinger()
		}
		c.listed = c.unsentAcks.Len() > 0
		return !c.listed
	})
	return packets
}

func (sock *socket) takeAckBatch(packets []packet.Packet, c *Consumer) []packet.Packet {
	first := c.unsentAcks.First()
	id := first.consumerOn(sock)
	if id == 0 {
		c.unsentAcks.Pop().fail(errors.New("its consumer did not outlast a reconnect"))
		return packets
	}
	count := 1
	for _, d := range c.unsentAcks.Items()[1:] {
		if count == maxAckBatch || first.alone || d.alone || d.tx != first.tx || d.consumerOn(sock) != id {
			break
		}
		count++
	}
	p := packet.New(packet.Acknowledge)
	p.Flags, p.CID, p.Body = packet.FlagWantsReply, sock.conn.nextRequest(), make([]byte, 0, count*packet.PairSize)
	if first.tx != nil {
		p.TransactionID = first.tx.id
	}
	if first.dead {
		p.SetInt(packet.JMQAckType, packet.AckTypeDead).SetInt(packet.JMQDeadReason, packet.DeadReasonUndeliverable)
	}
	batch := make([]*delivery, count)
	for i := range count {
		d := c.unsentAcks.Pop()
		d.written, batch[i] = true, d
		p.Body = packet.Pair{ConsumerID: id, MessageID: d.id.id}.Append(p.Body)
	}
	sock.acks[p.CID] = batch
	c.ackRequests++
	return append(packets, *p)
}

// onAckReply finishes a batch. A refusal does not say which message it is about, so each message is then acknowledged
// again in a packet of its own.
func (sock *socket) onAckReply(batch []*delivery, err error) {
	c := batch[0].consumer
	c.ackRequests--
	ambiguous := err != nil && len(batch) > 1 && batch[0].tx == nil
	for _, d := range batch {
		switch {
		case !ambiguous:
			d.finish(err)
		case sock.extended:
			d.alone = true
		default:
			d.finish(fmt.Errorf("%w: %s", ErrOutcomeUnknown, err.Error()))
		}
	}
	if ambiguous && sock.extended {
		c.unsentAcks.Prepend(batch)
	}
	c.scheduleAcks()
}

// requeueAcks queues the acknowledgements of a failed socket for the next one, and fails those that cannot be repeated.
func (sock *socket) requeueAcks() {
	for _, number := range slices.Backward(slices.Sorted(maps.Keys(sock.acks))) {
		c := sock.acks[number][0].consumer
		c.ackRequests--
		c.unsentAcks.Prepend(sock.acks[number])
		c.scheduleAcks()
	}
	for _, c := range sock.conn.withAcks {
		for _, d := range c.unsentAcks.Extract(func(d *delivery) bool { return d.tx != nil }) {
			d.finish(rolledBack(sock.err))
		}
	}
	if !sock.extended {
		sock.conn.abandonDeliveries(sock.err)
	}
}
