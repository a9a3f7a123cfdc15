package client

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// delivery is the state of a received message, without its content.
type delivery struct {
	Confirmation // of its acknowledgement
	size         int
	consumer     *Consumer // where the application gets it
	serial       uint64    // its place among those handed over; 0 while buffered
	tx           *transaction

	// Where the broker last delivered it. A redelivery after a reconnect can come
	// through another consumer of the same source.
	link   *link
	holder *Consumer
	// earlier is a copy that the broker took back, as after a time-out, while the
	// application was at work on it.
	earlier *delivery
	// withheld is a later copy, which is due if the acknowledgement of this one fails.
	withheld *Message

	acked   bool // its acknowledgement has begun
	written bool
	alone   bool // to be acknowledged in a packet of its own
	dead    bool // its acknowledgement sends it to the dead message queue
	flushed bool // Flush reports its failure
}

// sourceKey names the queue or subscription behind a consumer. A topic's message
// has the same ID in every subscription, so IDs are compared only within one.
type sourceKey struct {
	queue, subscription string
	topic, selector     string // of those that share by client ID
	durable             bool
	private             *Consumer
}

// source remembers the messages of one queue or subscription that the application
// has, until their acknowledgement is settled, to recognise their redelivery.
type source struct {
	conn      *Conn
	key       sourceKey
	consumers []*Consumer
	held      ledger[MessageID, *delivery]
	// recentLink delivered all that held has not indexed.
	recentLink *link
}

func (c *Conn) joinSource(consumer *Consumer) {
	key := sourceKey{subscription: consumer.config.subscription, durable: consumer.config.durable}
	switch {
	case consumer.private():
		key.private = consumer
	case consumer.destination.IsQueue():
		key.queue = consumer.destination.Name()
	case key.subscription == "":
		key.topic, key.selector = consumer.destination.Name(), consumer.config.selector
	}
	if c.sources[key] == nil {
		c.sources[key] = &source{conn: c, key: key}
	}
	consumer.source = c.sources[key]
	consumer.source.consumers = append(consumer.source.consumers, consumer)
}

func (c *Conn) leaveSource(consumer *Consumer) {
	consumer.source.consumers = without(consumer.source.consumers, consumer)
	consumer.source.prune()
}

func (s *source) prune() {
	if len(s.consumers) == 0 && s.held.len() == 0 && s.conn.sources[s.key] == s {
		delete(s.conn.sources, s.key)
	}
}

func (s *source) remember(d *delivery) {
	if d.link != s.recentLink {
		s.held.all()
		s.recentLink = d.link
	}
	s.held.put(d.id, d)
}

// earlierCopy returns the held delivery that m may repeat. A link marks what it delivers a second time.
func (s *source) earlierCopy(m *Message) *delivery {
	if m.Redelivered || m.delivery.link != s.recentLink {
		return s.held.all()[m.ID]
	}
	return s.held.older[m.ID]
}

func (s *source) forget(d *delivery) {
	if s.held.remove(d.id, d) {
		s.prune()
	}
}

func (s *source) inOrder() []*delivery { return sortedBySerial(maps.Values(s.held.all())) }

func sortedBySerial(deliveries iter.Seq[*delivery]) []*delivery {
	return slices.SortedFunc(deliveries, func(a, b *delivery) int { return cmp.Compare(a.serial, b.serial) })
}

// hand records that the application gets d. The source forgets it once its
// acknowledgement is answered, so a transaction keeps a record of its own.
func (c *Consumer) hand(d *delivery) {
	conn := c.session.conn
	conn.handed++
	d.serial, c.last = conn.handed, d
	if d.tx = c.session.tx; d.tx != nil {
		d.tx.add()
		d.tx.consumed = append(d.tx.consumed, d)
	}
	c.source.remember(d)
}

// deliveries yields every held delivery. They may be forgotten meanwhile.
func (c *Conn) deliveries() iter.Seq[*delivery] {
	return func(yield func(*delivery) bool) {
		for _, s := range c.sources {
			for _, d := range s.held.all() {
				if !yield(d) {
					return
				}
			}
		}
	}
}

// disown makes the session's unacknowledged messages impossible to acknowledge,
// and returns them in the order received.
func (s *Session) disown(cause error) []*delivery {
	var disowned []*delivery
	for d := range s.conn.deliveries() {
		if d.consumer.session == s && d.serial != 0 && !d.acked {
			d.finish(cause)
			disowned = append(disowned, d)
		}
	}
	return sortedBySerial(slices.Values(disowned))
}

// abandonDeliveries gives up all that was received, when no late
// acknowledgement can succeed. There is no current link.
func (c *Conn) abandonDeliveries(cause error) {
	for _, consumer := range slices.Clone(c.withAcks) {
		consumer.failAcks(cause)
	}
	for d := range c.deliveries() {
		if d.serial == 0 {
			d.consumer.discard(func(*Message) bool { return true })
		} else {
			d.finish(returned(cause))
		}
	}
}
