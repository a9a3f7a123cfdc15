package session

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/state"
)

// Some clients acknowledge automatically before their application has the message, and
// hand it over only when the answer comes. If the message were consumed first, a socket
// that broke before the answer would lose it. So the order is the other way round:
// answer, learn that the answer has arrived, and then consume.
//
// An answer waits until the session's message before it is consumed. So a broken
// connection repeats at most one acknowledged message of each session: its last.
// A listener may have handled the next one too, which it has yet to acknowledge.

// earlyAck is a session's last message: acknowledged, and not yet consumed.
type earlyAck struct {
	holding *holding
	// answer is nil once it has been called, with receipt.
	answer  EarlyDone
	receipt int64
}

// EarlyDone is a Done that also gets a receipt, if err is nil. The front end
// passes that to AnswerArrived once it knows that the client has read the answer.
type EarlyDone func(receipt int64, err error)

// AcknowledgeEarly is Acknowledge, outside a transaction, for a client whose AutoAck
// sessions may keep the message from the application until done has been heard.
// If it reports false it has done nothing, and Acknowledge applies.
func (c *Connection) AcknowledgeEarly(ref Ref, done EarlyDone) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	con := c.consumerOf(ref)
	if con == nil || con.closed || con.session == nil || con.session.mode != AutoAck {
		return false
	}
	s, h := con.session, con.held.unacknowledged(ref.ID)
	if h != nil && h.lapsed {
		return false // it must hear that it is too late
	}
	if h == nil || s.early != nil && s.early.answer != nil { // such a client does not wait for answers
		return false
	}
	// The client would not go on to this message without the answer for the last.
	c.endEarlyAck(s)
	con.held.noteAcknowledged(h)
	con.held.remove(h)
	s.early = &earlyAck{holding: h, answer: done}
	c.answerEarlyAck(s)
	return true
}

// AnswerArrived consumes the message that a receipt stands for, unless that has been done.
func (c *Connection) AnswerArrived(receipt int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.receipts[receipt]; s != nil && !c.over {
		c.endEarlyAck(s)
	}
}

func (c *Connection) answerEarlyAck(s *jmsSession) {
	e := s.early
	if e == nil || e.answer == nil || s.consuming > 0 {
		return
	}
	answer := e.answer
	e.answer, e.receipt = nil, c.broker.newID()
	c.receipts[e.receipt] = s
	answer(e.receipt, nil)
}

// endEarlyAck is for a client that has moved on from a session's last message, if there is one.
// If it did so without the answer, its application never got the message, which goes back.
func (c *Connection) endEarlyAck(s *jmsSession) {
	e := s.early
	if e == nil {
		return
	}
	s.early = nil
	if e.answer != nil {
		c.settle([]*holding{e.holding}, state.Interrupted, 0, nil)
		e.answer(0, fmt.Errorf("%w: its consumer closed first", ErrStale))
		return
	}
	delete(c.receipts, e.receipt)
	s.consuming++
	consumed := newTally(func(error) {
		s.consuming--
		c.answerEarlyAck(s)
	})
	c.settle([]*holding{e.holding}, state.Consumed, 0, consumed)
	consumed.finish(nil)
}

// makeRoomForSend lets a session send into the room that its last message leaves in a full
// destination. One thread uses a session, so a send shows that its receive has returned.
func (c *Connection) makeRoomForSend(s *jmsSession) {
	if s != nil && s.early != nil && s.early.answer == nil && s.early.holding.leg.consumer.makesRoom {
		c.endEarlyAck(s)
	}
}

// endEarlyAckOf is endEarlyAck for a consumer that is closing.
func (c *Connection) endEarlyAckOf(con *consumer) {
	if con.ackedEarly() {
		c.endEarlyAck(con.session)
	}
}

// ackedEarly reports whether its session's last message is this consumer's, and not yet consumed.
func (con *consumer) ackedEarly() bool {
	s := con.session
	return s != nil && s.early != nil && s.early.holding.leg.consumer == con
}
