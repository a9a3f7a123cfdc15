package partition

import (
	"bytes"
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

const (
	// MaxPageItems bounds the messages that one page looks at.
	MaxPageItems = 4096
	// PageBytes bounds the messages in one page.
	PageBytes = 1 << 20
	// RecordWeight and its stored size make up a message's weight, which is about the memory that it takes in a client.
	RecordWeight = 1 << 10

	// scanTime is where a page stops looking for matches, so that a costly selector cannot keep other queries waiting.
	scanTime = 5 * time.Millisecond
)

// Query asks for one page of a queue's unacknowledged messages.
type Query struct {
	Queue, Selector string
	From            state.SortKey
	// Before, unless it is zero, leaves out the messages with this serial or a later one.
	Before uint64
	// Limit and Bytes lower MaxPageItems and PageBytes, unless they are zero.
	Limit, Bytes int
}

// Page answers a Query. It does bounded work, so it may be short, or empty, though More is set.
type Page struct {
	Items []Item
	// More says that the page stopped short. Next is then the From for the next query.
	More bool
	Next state.SortKey
	// Weight is that of all the messages before Next, whether they matched or not.
	Weight int64
}

// Item is a browsed message. Its fields travel under numbers, since a page has thousands of items.
type Item struct {
	SortKey state.SortKey `cbor:"1,keyasint"`
	// Weight is that of the page's messages up to and including this one.
	Weight int64 `cbor:"2,keyasint"`
	// Data is the whole message, with its body unpacked.
	Data []byte `cbor:"3,keyasint"`
	// A message that is larger than a page has Parts instead, for ReadParts, and is its page's only item.
	// If its body is packed, Unpacked is the size that the body will have.
	Parts    []state.Ref `cbor:"4,keyasint,omitempty"`
	Unpacked int         `cbor:"5,keyasint,omitempty"`
}

// Extent describes what a browser that starts now has before it.
type Extent struct {
	// Before is for Query.Before, and makes the browser end however many messages arrive later.
	Before   uint64
	Messages int
	Weight   int64
	// Expansion is how many times larger the first message becomes when it is unpacked.
	Expansion int
}

// Extent measures a queue for a browser.
func (qs Queries) Extent(queue string) (e Extent, err error) {
	var stored uint64
	var first []locatedMessage
	err = qs.m.leading(func(l *Leader) {
		e.Messages, stored, e.Before = l.state.Extent(queue)
		first = locateRecords(l.state, l.state.Queues.Browse(queue, 0, 1))
	})
	e.Weight, e.Expansion = int64(stored)+int64(e.Messages)*RecordWeight, 1
	for _, at := range first {
		var m message.Message
		if found, _ := qs.m.bodies.matches(at.body.first, nil, &m); found && m.Packed { // the first page reports an error
			e.Expansion += m.PackedSize() / (at.storedSize() + RecordWeight)
		}
	}
	return e, err
}

func locateRecords(st *state.State, records []state.Record) []locatedMessage {
	located := make([]locatedMessage, len(records))
	for i, r := range records {
		located[i].Record, located[i].body = r, bodyOf(st, r)
	}
	return located
}

func (m *locatedMessage) storedSize() int { return int(m.body.first.Length) + m.body.restSize() }

// Browse returns a page for a client's queue browser.
func (qs Queries) Browse(q Query) (page Page, err error) {
	compiled, err := selector.Compile(q.Selector)
	if err != nil {
		return Page{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	limit, room := min(cmp.Or(max(q.Limit, 0), MaxPageItems), MaxPageItems), min(cmp.Or(q.Bytes, PageBytes), PageBytes)
	examined := limit
	if compiled != nil {
		examined = MaxPageItems
	}
	var found []locatedMessage
	if err := qs.m.leading(func(l *Leader) { found = locateRecords(l.state, l.state.Queues.Browse(q.Queue, q.From, examined+1)) }); err != nil {
		return Page{}, err
	}
	var m message.Message
	began, scanned := time.Now(), 0
	for i, at := range found {
		key := at.Record.SortKey
		page.Next, page.More = key, true
		if q.Before != 0 && key.Serial() >= q.Before { // and so is the rest of this priority level
			page.Next = state.LevelStart(key.Level() + 1)
			return page, nil
		}
		if i == examined || len(page.Items) == limit || room < 0 || scanned >= scanBytes || compiled != nil && i > 0 && time.Since(began) > scanTime {
			return page, nil
		}
		scanned += int(at.body.first.Length)
		item := Item{SortKey: key, Weight: page.Weight + int64(at.storedSize()) + RecordWeight}
		matched, err := qs.m.bodies.matches(at.body.first, compiled, &m)
		if matched {
			if m.Packed {
				item.Unpacked = m.PackedSize()
			}
			if room -= at.storedSize() + item.Unpacked; room >= 0 {
				item.Data, err = qs.readUnpacked(at.body, &m)
			} else if len(page.Items) == 0 {
				item.Parts = append([]state.Ref{at.body.first}, at.body.rest...)
			} else {
				return page, nil
			}
		}
		if err != nil && !errors.Is(err, storage.ErrBodyGone) {
			return Page{}, err
		} else if matched && err == nil {
			page.Items = append(page.Items, item)
		}
		page.Weight = item.Weight
	}
	page.More = false
	return page, nil
}

// readUnpacked returns a copy of a message, so that a page keeps no log entry in memory. m is its decoded first part.
func (qs Queries) readUnpacked(b body, m *message.Message) ([]byte, error) {
	data, err := qs.m.bodies.read(b)
	if err == nil && m.Packed && m.Decode(data) == nil && compress.Unpack(m) == nil {
		return m.Append(nil), nil
	}
	return bytes.Clone(data), err
}

// ReadParts returns the first of an Item's Parts, as many as fit in a page and at least one.
// It returns none if the message has gone.
func (qs Queries) ReadParts(refs []state.Ref) (parts [][]byte, err error) {
	if err := qs.m.leading(func(*Leader) {}); err != nil { // a follower's log may differ from what was committed
		return nil, err
	}
	size := 0
	for _, ref := range refs {
		if size += int(ref.Length); size > PageBytes && len(parts) > 0 {
			break
		}
		part, err := qs.m.bodies.readPart(ref)
		if errors.Is(err, storage.ErrBodyGone) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}
