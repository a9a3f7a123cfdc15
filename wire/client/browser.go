package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Browser reads a queue without consuming from it. It needs no closing.
type Browser struct {
	session  *Session
	queue    Destination
	selector string
}

// NewBrowser returns a browser of the messages in a queue that match a JMS
// selector, or of all if it is "". A queue that would be created on first use
// counts as empty.
func (s *Session) NewBrowser(ctx context.Context, queue Destination, selector string) (*Browser, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err := cmp.Or(queue.validate(), require(queue.IsQueue(), "only a queue can be browsed"), s.usable()); err != nil {
		return nil, err
	}
	b := &Browser{session: s, queue: queue, selector: selector}
	if r, err := s.conn.call(ctx, b.packet(packet.VerifyDestination)); err != nil && !notCreatedYet(r) {
		return nil, err
	}
	return b, nil
}

func (b *Browser) packet(t packet.Type) *packet.Packet {
	p := packet.New(t).SetTarget(b.queue.d)
	if b.selector != "" {
		p.SetText(packet.JMQSelector, b.selector)
	}
	return p
}

func notCreatedYet(r *request) bool {
	return r.status() == packet.StatusNotFound && r.reply.Bool(packet.JMQCanCreate)
}

// Messages yields, in order, the messages that are in the queue when the loop
// starts and still there when it reaches them. It goes on through reconnects.
// An error is yielded last, with a nil message.
func (b *Browser) Messages(ctx context.Context) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		scan := scan{Browser: b, pageSize: min(probeCount, b.session.conn.config.pageSize)}
		for !scan.started || scan.cursor != "" || len(scan.remaining) > 0 {
			messages, err := scan.next(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, m := range messages {
				if !yield(m, nil) {
					return
				}
			}
		}
	}
}

// scan is one pass over a queue. Quorate gives it a cursor. OpenMQ lists the IDs of all the messages.
type scan struct {
	*Browser
	started bool
	cursor  string

	socket    *socket // on which the broker knows the list
	id        int64
	remaining []message.ID
	pageSize  int
}

// page collects the answer to one request for messages.
type page struct {
	messages []*Message
	bytes    int
	complete bool
	changed  watch.Signal
}

func (p *page) accept(m *Message, last bool) {
	p.bytes += m.delivery.size
	m.delivery = nil
	p.messages = append(p.messages, m)
	if last {
		p.complete = true
		p.changed.Notify()
	}
}

func (s *scan) next(ctx context.Context) (messages []*Message, err error) {
	c := s.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := s.session.usable(); err != nil {
		return nil, err
	}
	err = c.retry(ctx, func(sock *socket) (err error) {
		if s.socket != sock {
			messages, err = s.browse(ctx, sock)
		}
		if err == nil && len(s.remaining) > 0 {
			messages, err = s.fetch(ctx, sock)
		}
		return err
	})
	return messages, err
}

// browse gets the page at the cursor, or else the list. After a reconnect it keeps the first list.
func (s *scan) browse(ctx context.Context, sock *socket) ([]*Message, error) {
	if sock.err != nil {
		return nil, sock.err
	}
	config, p, page := sock.conn.config, s.packet(packet.Browse), new(page)
	timeout := time.Duration(0)
	if sock.extended && s.socket == nil {
		id := -sock.conn.nextRequest() // the broker's IDs are positive
		sock.pages[id], timeout = page, config.pageTimeout
		defer delete(sock.pages, id)
		p.SetText(packet.QuorateCursor, s.cursor).SetLong(packet.JMQConsumerID, id).
			SetLong(packet.JMQSize, int64(config.pageSize)).SetLong(packet.JMQBytes, int64(config.flowBytes))
	}
	r := sock.ask(p, func(*request) {
		page.complete = true
		page.changed.Notify()
	})
	err := sock.conn.until(ctx, timeout, &page.changed, func() bool { return page.complete })
	switch err = cmp.Or(err, r.err); {
	case notCreatedYet(r):
		s.cursor, s.remaining = "", nil
	case err != nil:
		return nil, err
	case r.reply.Has(packet.QuorateCursor):
		s.cursor = r.reply.Text(packet.QuorateCursor)
	case s.cursor != "":
		return nil, errors.New("the broker does not know the browser's cursor")
	default:
		if s.socket == nil {
			if s.remaining, err = packet.ParseIDs(nil, r.reply.Body); err != nil {
				return nil, fmt.Errorf("the broker's list of messages: %s", err.Error())
			}
		}
		s.socket, s.id = sock, r.reply.Int(packet.JMQConsumerID)
	}
	s.started = true
	return page.messages, nil
}

func (s *scan) fetch(ctx context.Context, sock *socket) ([]*Message, error) {
	if sock.err != nil {
		return nil, sock.err
	}
	page := new(page)
	sock.pages[s.id] = page
	defer delete(sock.pages, s.id)

	count := min(s.pageSize, len(s.remaining))
	p := packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, s.id)
	p.Body = packet.AppendIDs(nil, s.remaining[:count]...)
	r := sock.ask(p, func(*request) { page.changed.Notify() })
	err := sock.conn.until(ctx, sock.conn.config.pageTimeout, &page.changed, func() bool {
		return page.complete || r.err != nil || sock.err != nil
	})
	switch {
	case err != nil:
		return nil, err
	case r.status() == packet.StatusNotFound:
		s.remaining = s.remaining[count:]
		return nil, nil
	case !page.complete:
		return nil, cmp.Or(r.err, sock.err)
	}
	s.remaining = s.remaining[count:]
	s.pageSize = max(1, min(sock.conn.config.pageSize, sock.conn.config.flowBytes/(page.bytes/len(page.messages))))
	return page.messages, nil
}
