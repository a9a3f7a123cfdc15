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
	windowed   map[int64]*subscription // those of byConsumer that count bytes
	keeping    int                     // how many of them keep their replies
}

func (all *subscriptions) add(s *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID, all.byConsumer, all.windowed = map[string]*subscription{}, map[int64]*subscription{}, map[int64]*subscription{}
	}
	all.byID[s.id], all.byConsumer[s.consumer] = s, s
	if s.window > 0 && !s.browsing {
		all.windowed[s.consumer] = s
	}
	if s.keeps {
		all.keeping++
	}
}

func (all *subscriptions) remove(s *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, s.id)
	delete(all.byConsumer, s.consumer)
	delete(all.windowed, s.consumer)
	if s.keeps {
		all.keeping--
	}
}

func (all *subscriptions) named(id string) *subscription {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byID[id]
}

// find returns the matching subscription with the lowest ID, or nil.
func (all *subscriptions) find(matches func(*subscription) bool) (found *subscription) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byID {
		if matches(s) && (found == nil || s.id < found.id) {
			found = s
		}
	}
	return found
}

// deliver notes a delivery. A consumer has credit only while its subscription is here.
func (all *subscriptions) deliver(d *session.Delivery, messageID string) (s *subscription, aborts int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s = all.byConsumer[d.Consumer]
	if s.implicit {
		s.answered.Store(true)
	}
	if s.credited = false; s.takesAcks() {
		s.unsettled.add(delivered{id: d.Message.ID, text: messageID, size: d.Size})
	}
	return s, s.aborts
}

// awaiting counts a subscription's unsettled deliveries.
func (all *subscriptions) awaiting(s *subscription) int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return s.unsettled.order.Len()
}

func (all *subscriptions) hasWindow(consumer int64) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.windowed[consumer] != nil
}

// creditWindows returns the consumers whose windows have room for a message that they have no credit for yet.
func (all *subscriptions) creditWindows() (consumers []int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.windowed {
		if u := &s.unsettled; !s.credited && u.bytes < s.window && u.order.Len() < u.limit {
			s.credited, consumers = true, append(consumers, s.consumer)
		}
	}
	return consumers
}

// takeBack forgets all of a subscription's deliveries, and returns them in order.
func (all *subscriptions) takeBack(s *subscription) (refs []session.Ref) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for s.aborts++; s.unsettled.order.Len() > 0; {
		refs = append(refs, session.Ref{Consumer: s.consumer, ID: s.unsettled.remove(s.unsettled.order.Front())})
	}
	return refs
}

// claim is how an ACK or a NACK names a message. It may lack both consumer and subscription.
type claim struct {
	consumer, aborts int64
	subscription     string
	messageID        string
}

// settle forgets the deliveries that a claim covers, and returns them with their subscription.
func (all *subscriptions) settle(c claim) (*subscription, []session.Ref) {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case c.consumer != 0:
		// An ACK of a delivery from before an ABORT must not cover the messages that have come again since.
		s := all.byConsumer[c.consumer]
		if s != nil && s.aborts != c.aborts {
			return s, nil
		}
		return s, s.settle(c.messageID)
	case c.subscription != "":
		s := all.byID[c.subscription]
		return s, s.settle(c.messageID)
	}
	for _, s := range all.byID {
		if refs := s.settle(c.messageID); refs != nil {
			return s, refs
		}
	}
	return nil, nil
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
	byID  map[string][]*list.Element
	bytes int
	limit int // of their number, for a subscription with a window
}

type delivered struct {
	id   message.ID
	text string
	size int
}

func (u *unsettled) add(d delivered) {
	if u.byID == nil {
		u.byID = map[string][]*list.Element{}
	}
	u.byID[d.text] = append(u.byID[d.text], u.order.PushBack(d))
	u.bytes += d.size
}

// remove takes an element that is the oldest with its ID.
func (u *unsettled) remove(e *list.Element) message.ID {
	d := u.order.Remove(e).(delivered)
	u.bytes -= d.size
	if twins := u.byID[d.text]; len(twins) > 1 {
		u.byID[d.text] = twins[1:]
	} else {
		delete(u.byID, d.text)
	}
	return d.id
}
