package stomp

import (
	"container/list"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// subscriptions are a connection's, with the messages that await its ACK or NACK.
// Deliver takes the lock under the session's, so its holder must not call the session.
type subscriptions struct {
	mu         sync.Mutex
	byID       map[string]*subscription
	byConsumer map[int64]*subscription
}

func (all *subscriptions) add(s *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID, all.byConsumer = map[string]*subscription{}, map[int64]*subscription{}
	}
	all.byID[s.id], all.byConsumer[s.consumer] = s, s
}

func (all *subscriptions) remove(s *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, s.id)
	delete(all.byConsumer, s.consumer)
}

func (all *subscriptions) named(id string) *subscription {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byID[id]
}

// to returns the subscription to a destination with the lowest ID, or nil.
func (all *subscriptions) to(destination string) (found *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byID {
		if s.destination == destination && (found == nil || s.id < found.id) {
			found = s
		}
	}
	return found
}

// deliver notes a delivery. A consumer has credit only while its subscription is here.
func (all *subscriptions) deliver(d *session.Delivery, messageID string) *subscription {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byConsumer[d.Consumer]
	if s.mode != ackAuto {
		s.unsettled.add(d.Message.ID, messageID)
	}
	return s
}

// claim is how an ACK or a NACK names a message. Only in 1.0 may both consumer and subscription be missing.
type claim struct {
	consumer     int64
	subscription string
	messageID    string
}

// settle forgets the deliveries that a claim covers, and returns them.
func (all *subscriptions) settle(c claim) []session.Ref {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case c.consumer != 0:
		return all.byConsumer[c.consumer].settle(c.messageID)
	case c.subscription != "":
		return all.byID[c.subscription].settle(c.messageID)
	}
	for _, s := range all.byID {
		if refs := s.settle(c.messageID); refs != nil {
			return refs
		}
	}
	return nil
}

// settle takes one message or, in client mode, all up to it. s may be nil.
func (s *subscription) settle(messageID string) (refs []session.Ref) {
	if s == nil || len(s.unsettled.byID[messageID]) == 0 {
		return nil
	}
	for named := s.unsettled.byID[messageID][0]; ; {
		next := named
		if s.mode == ackClient {
			next = s.unsettled.order.Front()
		}
		if refs = append(refs, session.Ref{Consumer: s.consumer, ID: s.unsettled.remove(next)}); next == named {
			return refs
		}
	}
}

// unsettled is a subscription's deliveries, in order. Its prefetch bounds them.
type unsettled struct {
	order list.List // of delivered
	// byID has each list oldest first. Producers choose IDs, so several messages can have the same.
	byID map[string][]*list.Element
}

type delivered struct {
	id   message.ID
	text string
}

func (u *unsettled) add(id message.ID, text string) {
	if u.byID == nil {
		u.byID = map[string][]*list.Element{}
	}
	u.byID[text] = append(u.byID[text], u.order.PushBack(delivered{id, text}))
}

// remove takes an element that is the oldest with its ID.
func (u *unsettled) remove(e *list.Element) message.ID {
	d := u.order.Remove(e).(delivered)
	if twins := u.byID[d.text]; len(twins) > 1 {
		u.byID[d.text] = twins[1:]
	} else {
		delete(u.byID, d.text)
	}
	return d.id
}
