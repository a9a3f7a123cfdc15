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
	serial       uint64    // its position among the messages given to the application; 0 while buffered
	tx           *transaction

	// Where the broker last delivered it. A redelivery after a reconnect can come
	// through another consumer of the same source.
	socket      *socket
	deliveredBy *Consumer
	// earlier is a previous copy that the application still has, but that the broker took back, for example after a
	// time-out.
	earlier *delivery
	// hiddenCopy is a later copy, which the application gets only if the acknowledgement of this one fails.
	hiddenCopy *Message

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
	owner     sources
	key       sourceKey
	consumers []*Consumer
	held      map[MessageID]*delivery
}

// sources holds those of a Conn that have a consumer or an unacknowledged message.
type sources map[sourceKey]*source

func (all sources) join(consumer *Consumer) {
	key := sourceKey{subscription: consumer.config.subscription, durable: consumer.config.durable}
	switch {
	case consumer.private():
		key.private = consumer
	case consumer.destination.IsQueue():
		key.queue = consumer.destination.Name()
	case key.subscription == "":
		key.topic, key.selector = consumer.destination.Name(), consumer.config.selector
	}
	if all[key] == nil {
		all[key] = &source{owner: all, key: key, held: map[MessageID]*delivery{}}
	}
	consumer.source = all[key]
	consumer.source.consumers = append(consumer.source.consumers, consumer)
}

func (s *source) leave(consumer *Consumer) {
	s.consumers = without(s.consumers, consumer)
	s.prune()
}

func (s *source) prune() {
	if len(s.consumers) == 0 && len(s.held) == 0 && s.owner[s.key] == s {
		delete(s.owner, s.key)
	}
}

// earlierCopy returns the unacknowledged delivery that m may repeat. On one socket the broker flags every redelivery.
func (s *source) earlierCopy(m *Message) *delivery {
	if d := s.held[m.ID]; d != nil && (m.Redelivered || d.socket != m.delivery.socket) {
		return d
	}
	return nil
}

func (s *source) forget(d *delivery) {
	if s.held[d.id] == d {
		delete(s.held, d.id)
		s.prune()
	}
}

func (s *source) inOrder() []*delivery { return sortedBySerial(maps.Values(s.held)) }

func sortedBySerial(deliveries iter.Seq[*delivery]) []*delivery {
	return slices.SortedFunc(deliveries, func(a, b *delivery) int { return cmp.Compare(a.serial, b.serial) })
}

// markReceived records that the application gets d. The source forgets it once its acknowledgement is answered, so a
// transaction keeps a record of its own.
func (c *Consumer) markReceived(d *delivery) {
	conn := c.session.conn
	conn.handed++
	d.serial, c.last = conn.handed, d
	if d.tx = c.session.tx; d.tx != nil {
		d.tx.add()
		d.tx.consumed = append(d.tx.consumed, d)
	}
	c.source.held[d.id] = d
}

// deliveries yields every unacknowledged delivery. The caller may finish them during the loop.
func (all sources) deliveries() iter.Seq[*delivery] {
	return func(yield func(*delivery) bool) {
		for _, s := range all {
			for _, d := range s.held {
				if !yield(d) {
					return
				}
			}
		}
	}
}

// failUnacked makes acknowledging the session's unacknowledged messages fail, and returns them in the order received.
func (s *Session) failUnacked(cause error) []*delivery {
	var failed []*delivery
	for d := range s.conn.sources.deliveries() {
		if d.consumer.session == s && d.serial != 0 && !d.acked {
			d.finish(cause)
			failed = append(failed, d)
		}
	}
	return sortedBySerial(slices.Values(failed))
}

// abandonDeliveries fails all unacknowledged deliveries, when no late acknowledgement can succeed. There is no current
// socket.
func (c *Conn) abandonDeliveries(cause error) {
	for _, consumer := range slices.Clone(c.withAcks) {
		consumer.failAcks(cause)
	}
	for d := range c.sources.deliveries() {
		if d.serial == 0 {
			d.consumer.discard(func(*Message) bool { return true })
		} else {
			d.finish(returned(cause))
		}
	}
}
