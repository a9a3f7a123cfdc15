package state

import (
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// ConsumerKey names a consumer: its node session, and the ID that the node gave it.
type ConsumerKey struct {
	Session SessionID
	ID      uint64
}

func (k ConsumerKey) append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendWord(dst, uint64(k.Session)), k.ID)
}

func readConsumerKey(r *codec.Reader) ConsumerKey {
	return ConsumerKey{Session: SessionID(r.Word()), ID: r.Uint()}
}

// Position counts deliveries to one consumer. Both numbers only grow, so credit
// stated as a position means the same to every leader.
type Position struct{ Number, Bytes uint64 }

// Append appends the encoding of p.
func (p Position) Append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendUint(dst, p.Number), p.Bytes)
}

// ReadPosition reverses Position.Append.
func ReadPosition(r *codec.Reader) Position { return Position{Number: r.Uint(), Bytes: r.Uint()} }

// Unacked is a delivery that has not been settled. Its position includes it.
type Unacked struct {
	Position
	Record Record
	// At is when it was delivered, in epoch milliseconds.
	At int64
}

func (h Unacked) key() key { return key{minor: h.Number} }

type consumer struct {
	id       uint64
	conn     *connection
	queue    *queue
	selector string
	// closed consumers linger until their session has settled what they hold.
	closed    bool
	delivered Position
	held      ordered[Unacked]
}

func (c *consumer) key() ConsumerKey { return ConsumerKey{Session: c.conn.session.id, ID: c.id} }

func (s *State) consumer(k ConsumerKey) *consumer {
	if sess := s.sessions[k.Session]; sess != nil {
		return sess.consumers[k.ID]
	}
	return nil
}

// active reports whether q has a consumer that is open.
func (q *queue) active() bool {
	return slices.ContainsFunc(q.consumers, func(c *consumer) bool { return !c.closed })
}

func (s *State) addConsumer(conn *connection, q *queue, c *consumer) {
	c.conn, c.queue = conn, q
	conn.consumers[c.id], conn.session.consumers[c.id] = c, c
	q.consumers = append(q.consumers, c)
}

func (s *State) closeConsumer(c *consumer) {
	if q := c.queue; !c.closed {
		c.closed, q.lastClosed = true, s.now
		if q.sole() != nil {
			s.observer.Deliverable(q.id)
		}
		s.observer.ConsumerClosed(c.key())
		if q.subscription != nil && !q.subscription.Durable && !q.deleted && !q.active() {
			s.deleteQueue(q)
		}
	}
	s.reapConsumer(c)
}

func (c *consumer) gone() bool { return c.closed && c.held.count == 0 }

func (s *State) reapConsumer(c *consumer) {
	if c.gone() {
		delete(c.conn.consumers, c.id)
		delete(c.conn.session.consumers, c.id)
		c.queue.consumers = without(c.queue.consumers, c)
		s.reap(c.queue)
	}
}

// Consume adds a consumer to a point-to-point queue. The leader applies its selector.
type Consume struct {
	Consumer uint64
	Queue    string
	Selector string
}

func (*Consume) kind() byte { return kindConsume }

func (c *Consume) append(dst []byte) []byte {
	return codec.AppendString(codec.AppendString(codec.AppendUint(dst, c.Consumer), c.Queue), c.Selector)
}

func (c *Consume) read(r *codec.Reader) {
	c.Consumer, c.Queue, c.Selector = r.Uint(), r.Text(), r.Text()
}

func (c *Consume) apply(s *State, call invocation) Result {
	if call.session.consumers[c.Consumer] != nil {
		return Result{Status: Malformed}
	}
	status := s.mayConsume(call.conn, message.Destination{Kind: message.Queue, Name: c.Queue})
	if status == OK {
		s.addConsumer(call.conn, s.namedQueue(c.Queue), &consumer{id: c.Consumer, selector: c.Selector})
	}
	return Result{Status: status}
}

// CloseConsumer ends deliveries to a consumer. What it holds stays held until it is settled.
type CloseConsumer struct{ Consumer uint64 }

func (*CloseConsumer) kind() byte                 { return kindCloseConsumer }
func (c *CloseConsumer) append(dst []byte) []byte { return codec.AppendUint(dst, c.Consumer) }
func (c *CloseConsumer) read(r *codec.Reader)     { c.Consumer = r.Uint() }

func (c *CloseConsumer) apply(s *State, call invocation) Result {
	if target := call.conn.consumers[c.Consumer]; target != nil {
		s.closeConsumer(target)
	}
	return Result{}
}

// ConsumerView is what a leader needs to know to feed a consumer.
type ConsumerView struct {
	Queue     QueueID
	Selector  string
	Closed    bool
	Delivered Position
}

// View describes a consumer.
func (x *Consumers) View(k ConsumerKey) (ConsumerView, bool) {
	s := (*State)(x)
	c := s.consumer(k)
	if c == nil {
		return ConsumerView{}, false
	}
	return ConsumerView{Queue: c.queue.id, Selector: c.selector, Closed: c.closed, Delivered: c.delivered}, true
}

// Unacked yields what a consumer holds from the deliveries after a number.
func (x *Consumers) Unacked(k ConsumerKey, after uint64) iter.Seq[Unacked] {
	s := (*State)(x)
	c := s.consumer(k)
	if c == nil {
		return func(func(Unacked) bool) {}
	}
	return c.held.from(key{minor: after + 1})
}
