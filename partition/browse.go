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
	// Places, if any, are the messages to fetch whole, instead.
	SortKeys []state.SortKey
}

// Page answers a Query.
type Page struct {
	Items []Item
	// More says that the page stopped short. Next is then the From, or the one of Places, to go on with.
	More bool
	Next state.SortKey
}

// Item is a browsed message. Data is set only for a fetch, and is read-only.
type Item struct {
	SortKey state.SortKey
	ID      message.ID
	Data    []byte
}

// Browse reads from the leader's state without changing it, or fails with ErrNotLeader.
func (p *Partition) Browse(q Query) (Page, error) {
	compiled, err := selector.Compile(q.Selector)
	if err != nil {
		return Page{}, err
	}
	records, bodies, err := p.lookUp(q)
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
		data, err := p.read(bodies[i])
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

func (p *Partition) lookUp(q Query) ([]state.Record, []body, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil {
		return nil, nil, ErrNotLeader
	}
	var records []state.Record
	if len(q.SortKeys) > 0 {
		records = p.state.Queues.Find(q.Queue, q.SortKeys)
	} else {
		records = p.state.Queues.Browse(q.Queue, q.From, MaxPageItems+1)
	}
	bodies := make([]body, len(records))
	for i, r := range records {
		if bodies[i] = p.bodyOf(r); len(q.SortKeys) == 0 {
			bodies[i].rest = nil // a listing needs only the head
		}
	}
	return records, bodies, nil
}
