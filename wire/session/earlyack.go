package session

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/state"
)

// earlyAck is a session's last message, if that is acknowledged and not yet consumed.
//
// Some clients acknowledge automatically before their application has the message, and
// hand it over only when the answer comes. If the message were consumed first, a socket
// that broke before the answer would lose it. So the order is the other way round:
// answer, learn that the answer has arrived, and then consume.
//
// An answer waits until the session's message before it is consumed. So a broken
// connection repeats at most one acknowledged message of each session: its last.
// A listener may have handled the next one too, which it has yet to acknowledge.
type earlyAck struct {
	dispatcher *dispatcher
	last       *delivery
	// answer is nil once it has been called.
	answer Done
	// consuming counts the messages before last whose consumption is not yet committed.
	consuming int
}

// acceptEarly reports false, and does nothing, if the acknowledgement must be an ordinary one.
func acceptEarly(tag Tag, answer Done) bool {
	d := tag.awaited()
	// One that has timed out must hear that it is too late.
	if d == nil || d.timedOut || tag.Receiver.closed || answer == nil {
		return false
	}
	e := &tag.Receiver.session.early
	if e.answer != nil { // so this client does not wait for its answers
		return false
	}
	e.end() // the client would not go on to this message without the answer for the last
	tag.Receiver.unsettled.accept(d, settled)
	e.last, e.answer = d, answer
	e.answerIfDue()
	return true
}

// acceptedEarly reports whether its session's last message, which is not yet consumed, is this receiver's.
func (r *Receiver) acceptedEarly() bool {
	return r.session.early.last != nil && r.session.early.last.receiver() == r
}

// AnswerArrived consumes the message of an Early settlement, given the Number of its tag, unless that has been done.
func (c *Connection) AnswerArrived(number uint64) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if e := c.dispatcher.answered[number]; e != nil && !c.pipe.over {
		e.end()
	}
}

func (e *earlyAck) answerIfDue() {
	if answer := e.answer; answer != nil && e.consuming == 0 {
		e.answer, e.dispatcher.answered[e.last.tag] = nil, e
		answer(nil)
	}
}

// end is for a client that has moved on from the last message, if there is one.
// If it did so without the answer, its application never got the message, which goes back.
func (e *earlyAck) end() {
	last, answer := e.last, e.answer
	if e.last, e.answer = nil, nil; last == nil {
		return
	}
	if answer != nil {
		e.dispatcher.settle([]*delivery{last}, state.Interrupted, nil)
		answer(fmt.Errorf("%w: its consumer closed first", ErrStale))
		return
	}
	delete(e.dispatcher.answered, last.tag)
	e.consuming++
	consumed := newJoin(func(error) {
		e.consuming--
		e.answerIfDue()
	})
	e.dispatcher.settle([]*delivery{last}, state.Consumed, consumed)
	consumed.finish(nil)
}

// endBeforeSend lets a session use the capacity that its last message frees in a full
// destination. One thread uses a session, so a send shows that its receive has returned.
func (e *earlyAck) endBeforeSend() {
	if e.last != nil && e.answer == nil && e.last.receiver().target.limited() {
		e.end()
	}
}
