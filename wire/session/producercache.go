package session

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// A connection's producers are a cache. The Java client's createProducer(null) adds one for every
// destination that it sends to and removes none, so any limit would stop a responder for good.
// An evicted producer is made again at its next send: the message names the destination, and the
// producer's ID the session.
const (
	maxProducers = 65536
	// maxReplyProducers bounds those for temporary destinations, most of which get one message.
	maxReplyProducers = 1024

	// A producer's ID is its session's tag above a serial number.
	producerSerialBits = 40
	maxSessionTag      = 1<<(63-producerSerialBits) - 1
)

// The methods below need the lock.

func (c *Connection) newProducerID(s *jmsSession) int64 {
	for s.tag == 0 {
		// Tags do not count from 1, so that an ID from an earlier connection names nothing here.
		if tag := c.broker.newID() & maxSessionTag; c.sessionTagged(tag) == nil {
			s.tag = tag
		}
	}
	return s.tag<<producerSerialBits | c.broker.newID()&(1<<producerSerialBits-1)
}

func (c *Connection) sessionTagged(tag int64) *jmsSession {
	for _, s := range c.sessions {
		if s.tag == tag {
			return s
		}
	}
	return nil
}

func (c *Connection) cacheProducer(id int64, p *producer) {
	if p.destination.Temporary() {
		if c.replyProducers.Len() >= maxReplyProducers {
			c.evictProducer(c.replyProducers.Pop())
		}
		c.replyProducers.Push(id)
	}
	if len(c.producers) >= maxProducers {
		for _, old := range slices.Sorted(maps.Keys(c.producers))[:maxProducers/8] {
			c.evictProducer(old)
		}
	}
	c.producers[id] = p
}

func (c *Connection) evictProducer(id int64) {
	if p := c.producers[id]; p != nil {
		p.session.evicted = true
		delete(c.producers, id)
	}
}

// restoreProducer makes an evicted producer again. It lets go of the lock meanwhile.
func (c *Connection) restoreProducer(id int64, d message.Destination) (*producer, error) {
	tag := id >> producerSerialBits
	s := c.sessionTagged(tag)
	if s == nil || !s.evicted {
		return nil, unknownID("producer", id)
	}
	ctx, cancel := bounded(c.alive)
	defer cancel()
	c.mu.Unlock()
	p, err := c.openProducer(ctx, d)
	c.mu.Lock()
	if err != nil {
		return nil, err
	}
	if c.sessionTagged(tag) != s {
		return nil, unknownID("producer", id)
	}
	p.session = s
	c.cacheProducer(id, p)
	return p, nil
}
