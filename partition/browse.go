package partition

import (
	"errors"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

const (
	// MaxPageItems bounds the messages that one Browse looks at.
	MaxPageItems = 4096
	pageBytes    = 1 << 20
)

// Query asks for one page of a queue's unacknowledged messages.
type Query struct {
	Queue string
	// Selector and From choose the messages to list, by ID alone.
	Selector string
	From     state.SortKey
	// SortKeys, if set, are messages to fetch whole. Selector and From are then not used to find them.
	SortKeys []state.SortKey
}

// Page answers a Query.
type Page struct {
	Items []Item
	// More says that the page stopped short. Next is then the From, or the first of SortKeys, for the next query.
	More bool
	Next state.SortKey
}

// Item is a browsed message. Data is set only for a fetch, and is read-only.
type Item struct {
	SortKey state.SortKey
	ID      message.ID
	Data    []byte
}

// Browse returns a page for a client's queue browser.
func (qs Queries) Browse(q Query) (Page, error) {
	compiled, err := selector.Compile(q.Selector)
	if err != nil {
		return Page{}, err
	}
	var records []state.Record
	var bodies []body
	err = qs.m.leading(func(l *Leader) {
		if len(q.SortKeys) > 0 {
			records = l.state.Queues.Find(q.Queue, q.SortKeys)
		} else {
			records = l.state.Queues.Browse(q.Queue, q.From, MaxPageItems+1)
		}
		bodies = make([]body, len(records))
		for i, r := range records {
			if bodies[i] = bodyOf(l.state, r); len(q.SortKeys) == 0 {
				bodies[i].rest = nil // a listing needs only the first part
			}
		}
	})
	if err != nil {
		return Page{}, err
	}
	var page Page
	var m message.Message
	size := 0
	for i, r := range records {
		if i == MaxPageItems || size >= pageBytes {
			page.More, page.Next = true, r.SortKey
			break
		}
		data, err := qs.m.bodies.read(bodies[i])
		if errors.Is(err, storage.ErrBodyGone) {
			continue
		} else if err != nil {
			return Page{}, err
		}
		if m.Decode(data) != nil || !compiled.Matches(&m) {
			continue
		}
		item := Item{SortKey: r.SortKey, ID: m.ID}
		if len(q.SortKeys) > 0 {
			if m.Packed && compress.Unpack(&m) == nil {
				data = m.Append(nil)
			}
			item.Data, size = data, size+len(data)
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}
