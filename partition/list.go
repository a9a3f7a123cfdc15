package partition

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// scanBytes is where a page stops reading messages, however few of them matched.
const scanBytes = 16 << 20

// Listing asks for a page of the messages of one queue or subscription.
type Listing struct {
	Address  state.Address
	Phase    state.Phase
	Selector string
	// From is zero, or the Next of the page before.
	From state.Cursor
	// Limit bounds the page's items. Zero means MaxPageItems, which is also the most.
	Limit int
	// BodyBytes is how much of each body to return.
	BodyBytes int
}

// ListPage answers a Listing. A page does bounded work, so it may be short, or empty, though More is set.
type ListPage struct {
	Items []Listed
	More  bool
	Next  state.Cursor
}

// Listed is a message in a listing. Times are in epoch milliseconds.
type Listed struct {
	SortKey state.SortKey
	// Data is the stored form, with the body unpacked and then cut. BodySize is that of the whole.
	Data     []byte
	BodySize int

	Deliveries, Failures int
	Arrived              int64
	// Due is set for a scheduled message, and Holder and DeliveredAt for one that a consumer holds.
	Due         int64
	Holder      state.ConsumerKey
	DeliveredAt int64
	// Origin and Target are set for one in an outbox. Its SortKey and Due then only give its position in the listing.
	Origin, Target state.Address
}

// locatedMessage is a message with the location of its body, which can be read without the mutex.
type locatedMessage struct {
	state.ListedMessage
	body body
}

// messagePage is consecutive messages of one queue.
type messagePage struct {
	messages []locatedMessage
	next     state.Cursor
	more     bool
}

// listPage must be called under the mutex.
func listPage(st *state.State, id state.QueueID, phase state.Phase, from state.Cursor, limit int) messagePage {
	page, next, more := st.List(id, phase, from, limit)
	return locatePage(st, page, next, more)
}

func locatePage(st *state.State, page []state.ListedMessage, next state.Cursor, more bool) messagePage {
	s := messagePage{messages: make([]locatedMessage, len(page)), next: next, more: more}
	for i, m := range page {
		s.messages[i] = locatedMessage{ListedMessage: m, body: bodyOf(st, m.Record)}
	}
	return s
}

// stopAt ends the page before one of its messages.
func (s *messagePage) stopAt(m locatedMessage) { s.next, s.more = m.Cursor, true }

// List returns a page of messages, in memory that does not depend on how many there are. It fails with
// ErrNotLeader, ErrNoSubscription or ErrInvalid. A queue that this partition has never used is empty.
func (qs Queries) List(q Listing) (ListPage, error) {
	compiled, err := selector.Compile(q.Selector)
	if err != nil {
		return ListPage{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	inTransit := q.Phase == state.PhaseOutgoing || q.Phase == state.PhaseIncoming
	if !inTransit && (q.Address.Subscription == "" && q.Address.Destination.Kind != message.Queue || q.Phase > state.PhaseHeld) {
		return ListPage{}, fmt.Errorf("%w: a listing needs a phase, and a queue or a subscription", ErrInvalid)
	}
	limit := min(cmp.Or(max(q.Limit, 0), MaxPageItems), MaxPageItems)
	examined := limit
	if compiled != nil {
		examined = MaxPageItems
	}
	var s messagePage
	var ids []state.QueueID
	err = qs.m.leading(func(l *Leader) {
		if inTransit {
			page, next, more := l.state.Outboxes.List(q.Address, q.Phase, q.From, examined)
			s = locatePage(l.state, page, next, more)
		} else if ids = l.state.Queues.At(q.Address); len(ids) > 0 {
			s = listPage(l.state, ids[0], q.Phase, q.From, examined)
		}
	})
	if err != nil {
		return ListPage{}, err
	} else if len(ids) == 0 && q.Address.Subscription != "" && !inTransit {
		return ListPage{}, ErrNoSubscription
	}
	var items []Listed
	var m message.Message
	size, scanned, began := 0, 0, time.Now()
	for _, at := range s.messages {
		if len(items) == limit || size >= PageBytes || scanned >= scanBytes || compiled != nil && scanned > 0 && time.Since(began) > scanTime {
			s.stopAt(at)
			break
		}
		scanned += int(at.body.first.Length)
		if matched, err := qs.m.bodies.matches(at.body.first, compiled, &m); err != nil {
			return ListPage{}, err
		} else if !matched {
			continue
		}
		if m.Packed && q.BodyBytes > 0 {
			scanned += m.PackedSize() // a compressed body is unpacked whole, however little is returned
		}
		item, err := qs.listed(at, &m, max(q.BodyBytes, 0))
		if errors.Is(err, storage.ErrBodyGone) {
			continue
		} else if err != nil {
			return ListPage{}, err
		}
		items, size = append(items, item), size+len(item.Data)
	}
	return ListPage{Items: items, More: s.more, Next: s.next}, nil
}

// listed completes an item from its head, and reads the rest of the body only if that is needed.
func (qs Queries) listed(at locatedMessage, m *message.Message, bodyBytes int) (Listed, error) {
	item := Listed{
		SortKey: at.Cursor.SortKey, BodySize: len(m.Body) + at.body.restSize(), Deliveries: int(at.Record.Deliveries), Failures: int(at.Record.Failures),
		Arrived: at.Arrived, Due: at.Cursor.Due, Holder: at.Holder, DeliveredAt: at.DeliveredAt, Origin: at.Origin, Target: at.Target,
	}
	if len(at.body.rest) > 0 && (bodyBytes > len(m.Body) || m.Packed && bodyBytes > 0) {
		data, err := qs.m.bodies.read(at.body)
		if err != nil {
			return Listed{}, err
		}
		m.Body = data[len(data)-item.BodySize:]
	}
	if m.Packed {
		item.BodySize = m.PackedSize()
		if bodyBytes == 0 || compress.Unpack(m) != nil {
			m.Body, m.Packed = nil, false
		}
	}
	m.Body = m.Body[:min(len(m.Body), bodyBytes)]
	item.Data = m.Append(nil)
	return item, nil
}
