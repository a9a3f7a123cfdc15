package partition

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// scanBytes is where a page stops reading, however few of them matched.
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
	// Origin and Target are set for one in an outbox. Its Place and Due only say where it is in the listing.
	Origin, Target state.Address
}

// located is a message with what it takes to read it without the partition's mutex.
type located struct {
	state.ListedMessage
	body body
}

// stretch is consecutive messages of one queue.
type stretch struct {
	messages []located
	next     state.Cursor
	more     bool
}

// stretch must be called under the mutex.
func (p *Partition) stretch(id state.QueueID, phase state.Phase, from state.Cursor, limit int) stretch {
	return p.stretchOf(p.state.List(id, phase, from, limit))
}

func (p *Partition) stretchOf(page []state.ListedMessage, next state.Cursor, more bool) stretch {
	s := stretch{messages: make([]located, len(page)), next: next, more: more}
	for i, m := range page {
		s.messages[i] = located{ListedMessage: m, body: p.bodyOf(m.Record)}
	}
	return s
}

// stopAt ends the stretch before one of its messages.
func (s *stretch) stopAt(m located) { s.next, s.more = m.Cursor, true }

// readHead decodes a message's first part into m. It reports false if the message has gone.
// What cannot be decoded stands as a message without headers, so that it can still be listed and purged.
func (p *Partition) readHead(b body, m *message.Message) (bool, error) {
	data, err := p.readPart(b.first)
	if errors.Is(err, storage.ErrBodyGone) {
		return false, nil
	}
	if err == nil && m.Decode(data) != nil {
		*m = message.Message{BodyKind: message.BytesBody, Body: data}
	}
	return err == nil, err
}

// List returns a page of messages, in memory that does not depend on how many there are. It fails with
// ErrNotLeader, ErrNoSubscription or ErrInvalid. A queue that this partition has never used is empty.
func (p *Partition) List(q Listing) (ListPage, error) {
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
	var s stretch
	var ids []state.QueueID
	err = p.leading(func(*Leader) {
		if inTransit {
			s = p.stretchOf(p.state.Outboxes.List(q.Address, q.Phase, q.From, examined))
		} else if ids = p.state.Queues.At(q.Address); len(ids) > 0 {
			s = p.stretch(ids[0], q.Phase, q.From, examined)
		}
	})
	if err != nil {
		return ListPage{}, err
	} else if len(ids) == 0 && q.Address.Subscription != "" && !inTransit {
		return ListPage{}, ErrNoSubscription
	}
	var items []Listed
	var m message.Message
	size, scanned := 0, 0
	for _, at := range s.messages {
		if len(items) == limit || size >= pageBytes || scanned >= scanBytes {
			s.stopAt(at)
			break
		}
		scanned += int(at.body.first.Length)
		if present, err := p.readHead(at.body, &m); err != nil {
			return ListPage{}, err
		} else if !present || !compiled.Matches(&m) {
			continue
		}
		if m.Packed && q.BodyBytes > 0 {
			scanned += m.PackedSize() // a few bytes of it cost as much as all
		}
		item, err := p.listed(at, &m, max(q.BodyBytes, 0))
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
func (p *Partition) listed(at located, m *message.Message, bodyBytes int) (Listed, error) {
	item := Listed{
		SortKey: at.Cursor.SortKey, BodySize: len(m.Body), Deliveries: int(at.Record.Deliveries), Failures: int(at.Record.Failures),
		Arrived: at.Arrived, Due: at.Cursor.Due, Holder: at.Holder, DeliveredAt: at.DeliveredAt, Origin: at.Origin, Target: at.Target,
	}
	for _, part := range at.body.rest {
		item.BodySize += int(part.Length)
	}
	if len(at.body.rest) > 0 && (bodyBytes > len(m.Body) || m.Packed && bodyBytes > 0) {
		data, err := p.read(at.body)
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
