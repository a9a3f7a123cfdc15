package client

import (
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// probeCount is how many messages are asked for while their size is unknown.
const probeCount = 16

// prefetch is a consumer's buffer and the credit that feeds it.
type prefetch struct {
	byPriority   [message.MaxPriority + 1]fifo.Queue[*Message]
	count, bytes int
	byID         map[MessageID]*Message // nil until a redelivery needs it, and again once the buffer is empty

	limit                      int
	onDemand                   bool // credit is given only for a Receive that waits
	waiting                    int  // calls of Receive that do
	spent                      bool // the broker has used up the last grant
	arrivedCount, arrivedBytes int  // what has arrived under it
}

// restart returns the first grant of credit on a new socket.
func (f *prefetch) restart(limit int) int {
	f.limit, f.onDemand = max(limit, 1), limit == 0
	f.spent, f.arrivedCount, f.arrivedBytes = false, 0, 0
	return max(1, min(probeCount, f.limit-f.count))
}

// grant returns the credit to give now, or 0. A grant replaces the broker's
// credit instead of adding to it, so it is exact only once the last is spent.
func (f *prefetch) grant(threshold, maxBytes int) int {
	share := float64(threshold) / 100
	if !f.spent || f.onDemand && f.waiting == 0 || f.count >= f.limit || f.bytes >= maxBytes ||
		float64(f.count) > share*float64(f.limit) || float64(f.bytes) > share*float64(maxBytes) {
		return 0
	}
	typical := f.arrivedBytes / f.arrivedCount
	f.spent, f.arrivedCount, f.arrivedBytes = false, 0, 0
	return max(1, min(f.limit-f.count, (maxBytes-f.bytes)/typical))
}

func (f *prefetch) push(m *Message) {
	f.byPriority[min(m.Priority, message.MaxPriority)].Push(m)
	f.count++
	f.bytes += m.delivery.size
	if f.byID != nil {
		f.byID[m.ID] = m
	}
}

func (f *prefetch) removed(m *Message) {
	f.bytes -= m.delivery.size
	if f.count--; f.count == 0 {
		f.byID = nil
	} else if f.byID != nil {
		delete(f.byID, m.ID)
	}
}

func (f *prefetch) find(id MessageID) *Message {
	if f.byID == nil && f.count > 0 {
		f.byID = make(map[MessageID]*Message, f.count)
		for priority := range f.byPriority {
			for _, m := range f.byPriority[priority].Items() {
				f.byID[m.ID] = m
			}
		}
	}
	return f.byID[id]
}

func (f *prefetch) pop() *Message {
	priority := message.MaxPriority
	for f.byPriority[priority].Len() == 0 {
		priority--
	}
	m := f.byPriority[priority].Pop()
	f.removed(m)
	return m
}

func (c *Consumer) refill() {
	if c.released || c.socket.err != nil {
		return
	}
	c.socket.resumeConnectionFlow()
	if credit := c.prefetch.grant(c.config.threshold, c.session.conn.config.flowBytes); credit > 0 {
		c.socket.post(packet.New(packet.ResumeFlow).SetLong(packet.JMQConsumerID, c.id).SetInt(packet.JMQSize, int32(credit)))
	}
}

// accept takes a message from the reader.
func (c *Consumer) accept(m *Message, spent bool) {
	d := m.delivery
	d.consumer, d.deliveredBy, d.socket = c, c, c.socket
	c.prefetch.arrivedCount++
	c.prefetch.arrivedBytes += d.size
	if !c.source.deduplicate(m) {
		c.prefetch.push(m)
		c.changed.Notify()
	}
	if spent {
		c.prefetch.spent = true
		c.refill()
	}
}

// pop returns the next message for the application, or nil if all buffered ones are expired or superseded.
func (c *Consumer) pop() *Message {
	var m *Message
	var expired []byte
	for m == nil && c.prefetch.count > 0 {
		m = c.prefetch.pop()
		d := m.delivery
		switch {
		case superseded(m):
			m = nil
		case !m.Expiration.IsZero() && time.Now().After(m.Expiration):
			c.source.forget(d)
			if d.socket == c.socket {
				expired = packet.Pair{ConsumerID: c.id, MessageID: d.id.id}.Append(expired)
			}
			m = nil
		}
	}
	if expired != nil {
		dead := packet.New(packet.Acknowledge).
			SetInt(packet.JMQAckType, packet.AckTypeDead).
			SetInt(packet.JMQDeadReason, packet.DeadReasonExpired)
		dead.Body = expired
		c.socket.post(dead)
	}
	c.refill()
	return m
}

// discard removes the buffered messages that match, and returns their deliveries.
func (c *Consumer) discard(match func(*Message) bool) []*delivery {
	var discarded []*delivery
	for priority := message.MaxPriority; priority >= 0; priority-- {
		for _, m := range c.prefetch.byPriority[priority].Extract(match) {
			c.prefetch.removed(m)
			c.source.forget(m.delivery)
			discarded = append(discarded, m.delivery)
		}
	}
	return discarded
}

// dropPrefetch forgets what a failed socket delivered, since the broker takes that back. A private subscription keeps
// its messages: nobody else can get them, and the broker may drop them with the old consumer.
func (c *Consumer) dropPrefetch(sock *socket) {
	if !c.private() || !sock.extended || c.session.mode == Transacted || c.session.tx != nil {
		c.discard(func(*Message) bool { return true })
		return
	}
	for priority := range c.prefetch.byPriority {
		for _, m := range c.prefetch.byPriority[priority].Items() {
			c.source.held[m.delivery.id] = m.delivery
		}
	}
}
