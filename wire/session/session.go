package session

import (
	"context"
	"fmt"
	"slices"
)

// What one connection may have open.
const (
	maxSessions    = 4096
	maxConsumers   = 4096
	maxTemporaries = 65536
	maxLingering   = 256
)

// AckMode says how a session's messages are acknowledged.
type AckMode uint8

// The modes of a session.
const (
	AutoAck AckMode = iota + 1
	ClientAck
	DupsOK
	// NoAck has the broker acknowledge each message as it sends it.
	NoAck
	Transacted
)

// jmsSession groups producers and consumers under one mode and one gate.
type jmsSession struct {
	mode    AckMode
	stopped bool
	slot    int // if transacted
	thread  clientThread
	// tag is part of its producers' IDs, and evicted says that some of them have left the cache.
	tag     int64
	evicted bool
	// early is its last message, if that was acknowledged early. consuming counts
	// those before it whose consumption is not yet committed.
	early     *earlyAck
	consuming int
}

// CreateSession starts a session, whose own gate is open.
func (c *Connection) CreateSession(mode AckMode) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.over:
		return 0, context.Cause(c.alive)
	case mode < AutoAck || mode > Transacted:
		return 0, fmt.Errorf("%w: unknown acknowledgement mode %d", ErrInvalid, mode)
	case len(c.sessions) >= maxSessions:
		return 0, tooMany("sessions", maxSessions)
	}
	s := &jmsSession{mode: mode}
	if mode == Transacted {
		if s.slot = slices.Index(c.slots, false); s.slot < 0 {
			s.slot, c.slots = len(c.slots), append(c.slots, false)
		}
		c.slots[s.slot] = true
	}
	id := c.broker.newID()
	c.sessions[id] = s
	return id, nil
}

// session finds a session for a request. The lock must be held.
func (c *Connection) session(id int64) (*jmsSession, error) {
	if c.over {
		return nil, context.Cause(c.alive)
	}
	if s := c.sessions[id]; s != nil {
		return s, nil
	}
	return nil, unknownID("session", id)
}

// DestroySession closes a session with all that is in it. It returns once its
// unacknowledged messages are back in their queues.
func (c *Connection) DestroySession(ctx context.Context, id int64) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	c.mu.Lock()
	s, err := c.session(id)
	if err != nil {
		c.mu.Unlock()
		return err
	}
	delete(c.sessions, id)
	if s.mode == Transacted {
		c.slots[s.slot] = false
	}
	for _, tx := range c.transactions {
		if tx.session == s {
			c.rollBack(tx)
		}
	}
	for id, p := range c.producers {
		if p.session == s {
			delete(c.producers, id)
		}
	}
	var pending answers
	for _, con := range c.consumers {
		if con.session == s {
			pending = c.retire(pending, con)
		}
	}
	c.mu.Unlock()
	_, err = c.await(ctx, pending)
	return err
}

// Start opens a session's gate, or with zero the connection's, which begins shut.
// A consumer gets messages while both are open.
func (c *Connection) Start(session int64) { c.setGate(session, true) }

// Stop shuts a gate. Nothing behind it is delivered after Stop returns.
func (c *Connection) Stop(session int64) { c.setGate(session, false) }

func (c *Connection) setGate(session int64, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[session]
	switch {
	case session == 0:
		c.started = open
	case s == nil:
		return
	default:
		s.stopped = !open
	}
	for _, con := range c.consumers {
		if session == 0 || con.session == s {
			c.feed(con)
		}
	}
}
