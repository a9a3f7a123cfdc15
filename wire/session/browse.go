package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/session/internal/bodies"
)

const (
	// QueueEnd is the position of a browser that has passed every message. See Browser.Ready.
	QueueEnd = math.MaxInt64

	// smallPage is the size of a page while memory is short. Its cost is what a newcomer can always get.
	smallPage = memory.Small / rpc.Copies
	// cursorForm has the partition, and a query's From and Before.
	cursorForm = "%x-%x-%x"
)

// Pages is what browsers need of their node. Package inspect documents the methods.
type Pages interface {
	Extent(ctx context.Context, id uint32, queue string) (partition.Extent, error)
	Browse(ctx context.Context, id uint32, q partition.Query) (partition.Page, error)
	ReadParts(ctx context.Context, id uint32, refs []state.Ref) ([][]byte, error)
}

// BrowseOptions describes a Browser.
type BrowseOptions struct {
	Queue    message.Destination
	Selector string
	// Cursor, if set, is that of an earlier browser of the same queue, on any node. This one goes on from there.
	Cursor string
	// Written waits until the front end has let go of the messages that it got, usually by writing them to its client.
	// The browser calls it before it gives their memory back, and so reads no faster than the client.
	Written func(context.Context) error
}

// Browser is a cursor over the unacknowledged messages that were in a queue when it began, in delivery order. It holds
// one page, or one larger message, out of the node's budget. Its caller must call Release when it has finished, and
// before a long pause. The connection keeps nothing for it. It is for one goroutine at a time.
type Browser struct {
	conn    *Connection
	id      int64
	queue   target // its record and settings need the lock
	written func(context.Context) error
	extent  partition.Extent

	// query.From and position are just after the last message that was returned or passed over.
	query    partition.Query
	position int64

	// The page's weights count from pageStart. Its Items are those that Next has yet to return.
	page      partition.Page
	pageStart int64
	received  map[message.ID]bool // see receivedMessages
	ready     *message.Message    // the first of the Items, once it is decoded

	held, kept *memory.Holder // for the page, and for the message of Keep
	lastSize   int
	keeping    bool

	// See convert.
	converted *bodies.Conversion
	grown     int
}

// Browse starts a browser. It reads no message yet.
func (c *Connection) Browse(ctx context.Context, o BrowseOptions) (_ *Browser, err error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if o.Queue.Kind != message.Queue {
		return nil, fmt.Errorf("%w: only a queue can be browsed, not %q", ErrInvalid, o.Queue)
	}
	if err := errors.Join(checkDestination(o.Queue), checkSelector(o.Selector)); err != nil {
		return nil, err
	}
	node := c.pipe.node
	b := &Browser{conn: c, id: node.newID(), written: o.Written, held: node.Memory.Holder(memory.Queries), kept: node.Memory.Holder(memory.Queries)}
	b.queue, err = c.access.open(ctx, o.Queue, purpose{needs: settings.Read})
	if errors.Is(err, ErrNoDestination) && node.Cluster.Catalog().AutoCreate() {
		b.position = QueueEnd
		return b, nil
	} else if err != nil {
		return nil, err
	}
	b.query = partition.Query{Queue: b.queue.name.Name, Selector: o.Selector}
	if o.Cursor != "" {
		return b, b.resume(o.Cursor)
	}
	if _, err := b.receivedMessages(ctx, true); err != nil {
		return nil, err
	}
	b.extent, err = askLeader(ctx, b, node.Cluster.Extent, b.query.Queue)
	b.query.Before = b.extent.Before
	return b, err
}

func (b *Browser) resume(cursor string) error {
	var id uint32
	if _, err := fmt.Sscanf(cursor, cursorForm, &id, &b.query.From, &b.query.Before); err != nil {
		return fmt.Errorf("%w: %.64q is not a browser's cursor", ErrInvalid, cursor)
	}
	if id != b.queue.partition { // only an empty queue moves, so the messages have gone
		b.position = QueueEnd
	}
	return nil
}

// ID returns a number that no other browser, receiver or session has.
func (b *Browser) ID() int64 { return b.id }

// Extent describes the queue as it was when the browser began, whatever the selector. It is zero after a Cursor.
func (b *Browser) Extent() partition.Extent { return b.extent }

// Cursor returns what BrowseOptions needs in order to go on after the last message, or "" at the end.
func (b *Browser) Cursor() string {
	if b.position == QueueEnd {
		return ""
	}
	return fmt.Sprintf(cursorForm, b.queue.partition, uint64(b.query.From), b.query.Before)
}

// SetPageSize says how many messages the caller expects to take before it calls Release, so that no more are read.
func (b *Browser) SetPageSize(messages int) { b.query.Limit = messages }

// Next returns the next message, or nil if there is none. After an error it may be called again.
func (b *Browser) Next(ctx context.Context) (*message.Message, error) {
	if ready, err := b.Ready(ctx, QueueEnd); !ready {
		return nil, err
	}
	m := b.ready
	b.lastSize = m.HeadSize() + len(m.Body)
	b.advance()
	return m, nil
}

// Keep says that the caller has not passed the last message on yet, so it still counts during the next Ready.
// That call then waits for memory while it holds some, and needs a time limit.
func (b *Browser) Keep() { b.keeping = true }

// Ready reports whether Next can return a message at once, and reads pages until it can. It gives up at a position,
// which is the weight of the messages that the browser has passed, on the scale of Extent.
func (b *Browser) Ready(ctx context.Context, until int64) (bool, error) {
	defer func() { b.keeping = false }()
	for freed := false; b.position < until; {
		switch {
		case b.ready != nil:
			return true, nil
		case len(b.page.Items) > 0:
			if err := b.decode(ctx); err != nil {
				return false, err
			}
		case !freed:
			if err := b.Release(ctx); err != nil {
				return false, err
			}
			freed = true
		default:
			if err := b.load(ctx); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

// Release waits for BrowseOptions.Written and gives the browser's memory back, even after an error. The browser keeps its place.
func (b *Browser) Release(ctx context.Context) (err error) {
	if b.held.Held()+b.kept.Held() > 0 {
		err = b.written(ctx)
	}
	if err != nil && b.keeping { // the caller goes on, and releases again
		return err
	}
	if b.page, b.ready, b.grown = (partition.Page{}), nil, 0; b.converted != nil {
		b.converted.Release()
		b.converted = nil
	}
	if b.kept.Release(b.kept.Held()); b.keeping {
		b.kept.Force(b.lastSize)
	}
	b.held.Release(b.held.Held())
	return err
}

// decode makes the page's first item ready, or passes over it.
func (b *Browser) decode(ctx context.Context) error {
	m := new(message.Message)
	if m.Decode(b.page.Items[0].Data) != nil || b.received[m.ID] {
		delete(b.received, m.ID) // another message may have the same ID
		b.advance()
		return nil
	}
	_ = compress.Unpack(m) // a body that cannot be unpacked is shown as it is stored
	if err := b.convert(ctx, m); err != nil {
		return err
	}
	if m.Destination.Temporary() || m.ReplyTo.Temporary() {
		b.conn.pipe.locked(func() { b.conn.temporaries.unscope(m) })
	}
	b.ready = m
	return nil
}

// advance moves the cursor past the page's first item.
func (b *Browser) advance() {
	item := &b.page.Items[0]
	b.query.From, b.position, b.ready = item.SortKey+1, b.pageStart+item.Weight, nil
	if b.page.Items = b.page.Items[1:]; len(b.page.Items) == 0 {
		b.finishPage()
	}
}

func (b *Browser) finishPage() {
	if b.query.From, b.position = b.page.Next, b.pageStart+b.page.Weight; !b.page.More {
		b.position = QueueEnd
	}
	b.page = partition.Page{}
}

// load reads the page at the cursor. No message of the last page is in use.
func (b *Browser) load(ctx context.Context) (err error) {
	b.held.Release(b.held.Held())
	if b.query.Bytes = partition.PageBytes; !b.held.TryAcquire(rpc.Copies * partition.PageBytes) {
		b.query.Bytes = smallPage
		if err := b.held.Acquire(ctx, rpc.Copies*smallPage); err != nil {
			return err
		}
	}
	size := 0
	defer func() { b.held.Release(max(b.held.Held()-size, 0)) }()
	if b.received, err = b.receivedMessages(ctx, false); err != nil {
		return err
	}
	page, err := askLeader(ctx, b, b.conn.pipe.node.Cluster.Browse, b.query)
	for i := 0; i < len(page.Items) && err == nil; i++ {
		item := &page.Items[i]
		if item.Parts != nil {
			item.Data, err = b.readParts(ctx, item)
			size += item.Unpacked
		}
		size += len(item.Data)
	}
	if err != nil {
		size = 0
		return err
	}
	if b.page, b.pageStart = page, b.position; len(page.Items) == 0 {
		b.finishPage()
	}
	return nil
}

// readParts reads a message that is larger than a page. It returns nothing if the message has gone.
func (b *Browser) readParts(ctx context.Context, item *partition.Item) ([]byte, error) {
	size := 0
	for _, ref := range item.Parts {
		size += int(ref.Length)
	}
	b.held.Release(b.held.Held()) // it must not hold memory while it waits for more
	if err := b.held.Acquire(ctx, size+item.Unpacked+rpc.Copies*min(size, partition.PageBytes)); err != nil {
		return nil, err
	}
	data := make([]byte, 0, size)
	for refs := item.Parts; len(refs) > 0; {
		parts, err := askLeader(ctx, b, b.conn.pipe.node.Cluster.ReadParts, refs)
		if len(parts) == 0 {
			return nil, err
		}
		for _, part := range parts {
			data = append(data, part...)
		}
		refs = refs[len(parts):]
	}
	return data, nil
}

// receivedMessages keeps a browser from showing the application what it has received. It returns the messages that are
// acknowledged and not yet consumed (see earlyAck). With wait, or if others are being consumed, it waits
// for the connection's earlier commands to the queue's partition.
func (b *Browser) receivedMessages(ctx context.Context, wait bool) (map[message.ID]bool, error) {
	ids, queue := map[message.ID]bool{}, target{name: b.queue.name, partition: b.queue.partition}
	b.conn.pipe.locked(func() {
		for s := range b.conn.sessions {
			if last := s.early.last; last != nil && last.receiver().queue == queue.name.Name {
				ids[last.id] = true
			}
			wait = wait || s.early.consuming > 0
		}
	})
	if !wait {
		return ids, nil
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	return ids, b.conn.pipe.probe(ctx, queue)
}

// askLeader checks the user's right each time, since a browser can outlast it.
func askLeader[Q, A any](ctx context.Context, b *Browser, call func(context.Context, uint32, Q) (A, error), q Q) (a A, err error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	c := b.conn
	if err := c.access.reviewed(func() error {
		if name := b.queue.name; name.Temporary() && !c.access.admin && !c.temporaries.own[name] {
			return about(name.String(), ErrNotOwner)
		}
		return c.access.recheck(&b.queue, settings.Read)
	}); err != nil {
		return a, err
	}
	if a, err = call(ctx, b.queue.partition, q); err != nil {
		return a, fmt.Errorf("%w: %w", ErrUnavailable, cmp.Or(context.Cause(ctx), err))
	}
	return a, nil
}
