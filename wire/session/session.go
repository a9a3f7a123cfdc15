package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// AckMode says how a session's messages are acknowledged.
type AckMode uint8

// The modes of a session.
const (
	AutoAck AckMode = iota + 1
	ClientAck
	DupsOK
	// NoAck has the broker accept each delivery as it sends it.
	NoAck
	// Transacted refuses a send outside a transaction.
	Transacted
)

// Session makes senders, receivers and transactions that one thread of a client uses, and closes them together.
type Session struct {
	conn *Connection
	id   int64
	mode AckMode
	// slot numbers a transacted session among its connection's. Partitions remember the last commit of each slot.
	slot    int
	senders int
	// targets counts the topics that its senders' wildcards match.
	targets int
	// relayed has the senders that Send has used lately. It belongs to the caller of that.
	relayed map[message.Destination]*Sender

	stopped, closed bool
	ackTimer        *ackTimer
	early           earlyAck
}

// NewSession returns a session that is started.
func (c *Connection) NewSession(mode AckMode) (s *Session, _ error) {
	err := c.pipe.ifAlive(func() error {
		if mode < AutoAck || mode > Transacted {
			return fmt.Errorf("%w: unknown acknowledgement mode %d", ErrInvalid, mode)
		} else if len(c.sessions) >= maxSessions {
			return tooMany("sessions", maxSessions)
		} else if err := c.pipe.footprint.add("session", sessionCost); err != nil {
			return err
		}
		s = c.newSession(mode)
		c.sessions[s] = struct{}{}
		return nil
	})
	return s, err
}

func (c *Connection) newSession(mode AckMode) *Session {
	s := &Session{conn: c, id: c.pipe.node.newID(), mode: mode, early: earlyAck{dispatcher: c.dispatcher}}
	if c.options.SingleThreaded && c.defaultSession != nil {
		s.ackTimer = c.defaultSession.ackTimer
	} else {
		s.ackTimer = &ackTimer{pipe: c.pipe, onTimeout: c.dispatcher.timeOut}
	}
	if all := c.transactions; mode == Transacted {
		if s.slot = slices.Index(all.slots, false); s.slot < 0 {
			s.slot, all.slots = len(all.slots), append(all.slots, false)
		}
		all.slots[s.slot] = true
	}
	return s
}

// DefaultSession is for receivers that belong to no session of the client's, as JMS's connection consumers do.
// Its mode is ClientAck, and it must not be closed.
func (c *Connection) DefaultSession() *Session { return c.defaultSession }

// ID returns a number that no other session, receiver or browser has.
func (s *Session) ID() int64 { return s.id }

// Mode returns the session's acknowledgement mode.
func (s *Session) Mode() AckMode { return s.mode }

// check returns why the session cannot be used, or nil.
func (s *Session) check() error {
	if s.closed {
		return UnknownID("session", s.id)
	}
	return nil
}

// Close closes the session with all that is in it. It returns once its unsettled messages are back in their queues.
func (s *Session) Close(ctx context.Context) error {
	c := s.conn
	_, err := c.pipe.run(ctx, func() (pending calls, _ error) {
		if err := s.check(); err != nil {
			return nil, err
		}
		delete(c.sessions, s)
		c.pipe.footprint.remove(sessionCost + s.senders*senderCost + s.targets*targetCost)
		if s.closed = true; s.mode == Transacted {
			c.transactions.slots[s.slot] = false
		}
		for _, tx := range c.transactions.byID {
			if tx.session == s {
				tx.rollBack()
			}
		}
		for r := range c.dispatcher.receivers {
			if r.session == s {
				pending = r.retire(pending)
			}
		}
		return pending, nil
	})
	return err
}

// SetStarted starts or stops a session's deliveries. None is made after a stop has returned.
func (s *Session) SetStarted(started bool) {
	s.conn.pipe.mu.Lock()
	defer s.conn.pipe.mu.Unlock()
	s.stopped = !started
	s.conn.dispatcher.feed(func(r *Receiver) bool { return r.session == s })
}

// SetStarted starts or stops the deliveries of a whole connection, which begins stopped.
// A receiver gets messages while both its connection and its session are started.
func (c *Connection) SetStarted(started bool) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	c.dispatcher.started = started
	c.dispatcher.feed(func(*Receiver) bool { return true })
}
