package state

import (
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// Consumers holds the consumers and their unacknowledged deliveries. A consumer is here, on its queue and on its
// connection for as long as it is open or has a delivery to settle.
type Consumers struct {
	env    *env
	bodies *Bodies
	queues *Queues
	store  *messageStore

	byKey     map[ConsumerKey]*consumer
	ackTimers ordered.Set[ackTimer]
}

// ConsumerKey names a consumer: its partition session, and the ID that the node gave it.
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

// Below reports whether a consumer at p may be given another message under limit.
func (p Position) Below(limit Position) bool { return p.Number < limit.Number && p.Bytes < limit.Bytes }

// Unacked is a delivery that has not been settled. Its Position is the consumer's after this delivery.
type Unacked struct {
	Position
	Record Record
	// At is when it was delivered, in epoch milliseconds.
	At int64
}

// OrderKey implements ordered.Item.
func (u Unacked) OrderKey() ordered.Key { return ordered.Key{Minor: u.Number} }

type consumer struct {
	key      ConsumerKey
	conn     *connection
	queue    *queue
	selector string
	rank     uint64 // only its order among the queue's consumers counts
	// A closed consumer stays until its node has settled its deliveries.
	closed    bool
	delivered Position
	unacked   ordered.Set[Unacked]
	excluded  map[SortKey]bool // the messages that it has settled as NotHere
}

// OrderKey implements ordered.Item.
func (c *consumer) OrderKey() ordered.Key { return ordered.Key{Minor: c.rank} }

// putLast makes c the last of its queue's consumers.
func (c *consumer) putLast() {
	c.queue.lastRank++
	c.rank = c.queue.lastRank
	c.queue.consumers.Insert(c)
}

func (c *consumer) done() bool { return c.closed && c.unacked.Len() == 0 }

func (c *consumer) addUnacked(u Unacked) {
	c.unacked.InsertAt(ordered.Key{Minor: u.Number}, &u)
	c.queue.track(u.Record, c.key, u.Number)
}

// removeUnacked ends a delivery. The caller decides what becomes of its record.
func (c *consumer) removeUnacked(u Unacked) {
	if first := c.unacked.Front(); first != nil && first.Number == u.Number {
		c.unacked.DropFront()
	} else {
		c.unacked.Remove(u.OrderKey())
	}
	c.queue.track(u.Record, ConsumerKey{}, 0)
}

func (cs *Consumers) add(conn *connection, q *queue, id uint64, selector string) *consumer {
	c := &consumer{key: ConsumerKey{Session: conn.session.id, ID: id}, conn: conn, queue: q, selector: selector}
	conn.consumers[id], cs.byKey[c.key] = c, c
	c.putLast()
	return c
}

// close ends deliveries to c. A subscription that is not durable is deleted with its last open consumer.
func (cs *Consumers) close(c *consumer) {
	if q := c.queue; !c.closed {
		c.closed, q.lastClosed = true, cs.env.now
		if q.exclusiveConsumer() != nil {
			cs.env.observer.Deliverable(q.id)
		}
		cs.env.observer.ConsumerClosed(c.key)
		if q.subscription != nil && !q.subscription.Durable && !q.deleted && !q.active() {
			cs.deleteQueue(q)
		}
	}
	cs.removeIfDone(c)
}

func (cs *Consumers) removeIfDone(c *consumer) {
	if !c.done() || cs.byKey[c.key] != c {
		return
	}
	delete(c.conn.consumers, c.key.ID)
	delete(cs.byKey, c.key)
	c.queue.consumers.Remove(c.OrderKey())
	cs.queues.removeIfDone(c.queue)
}

// deleteQueue makes a queue unreachable at once, and closes its consumers. The queue stays in Queues.byID until its
// backlog has been discarded and its consumers have settled.
func (cs *Consumers) deleteQueue(q *queue) {
	cs.queues.unregister(q)
	q.deleted, q.policy = true, defaultPolicy
	cs.moveAckTimer(q, 0)
	cs.store.startClearing(q)
	for _, c := range slices.Collect(q.consumers.All()) {
		cs.close(c)
	}
	cs.queues.removeIfDone(q)
}

func (cs *Consumers) demote(c *consumer) {
	c.queue.consumers.Remove(c.OrderKey())
	c.putLast()
	cs.env.observer.Deliverable(c.queue.id)
}

// ConsumerView is what a leader needs to know to feed a consumer.
type ConsumerView struct {
	Queue     QueueID
	Selector  string
	Closed    bool
	Delivered Position
	// Excludes says that it refuses some messages, so its grants must name theirs. Peek hides those that it refuses.
	Excludes bool
}

// View describes a consumer.
func (cs *Consumers) View(k ConsumerKey) (ConsumerView, bool) {
	c := cs.byKey[k]
	if c == nil {
		return ConsumerView{}, false
	}
	return ConsumerView{Queue: c.queue.id, Selector: c.selector, Closed: c.closed, Delivered: c.delivered, Excludes: len(c.excluded) > 0}, true
}

// Unacked yields a consumer's unsettled deliveries after the one with a number.
func (cs *Consumers) Unacked(k ConsumerKey, after uint64) iter.Seq[Unacked] {
	// With a single function to return, the compiler inlines the caller's loop, which then allocates nothing.
	return func(yield func(Unacked) bool) {
		if c := cs.byKey[k]; c != nil {
			c.unacked.From(ordered.Key{Minor: after + 1})(yield)
		}
	}
}

// Peek looks at one message of a consumer's queue. It reports whether the message is ready, and if so whether its group
// is pinned to another consumer.
func (cs *Consumers) Peek(k ConsumerKey, sortKey SortKey) (r Record, ready, busy bool) {
	c := cs.byKey[k]
	if c == nil || c.excluded[sortKey] {
		return Record{}, false, false
	}
	if r, ready = c.queue.ready.Get(sortKey.OrderKey()); !ready {
		return Record{}, false, false
	}
	owner := c.queue.groupOwner(r)
	return r, true, owner != nil && owner != c
}

// Subscriber describes a consumer that is open, or still holds messages.
type Subscriber struct {
	Key        ConsumerKey
	Queue      QueueID
	Node       string
	Connection uint64
	Selector   string
	Closed     bool
	Delivered  uint64
	Held       int
	// HeldSince is when the oldest of those was delivered.
	HeldSince int64
}

// Of describes a queue's consumers, in the order in which they would become the exclusive one.
func (cs *Consumers) Of(id QueueID) (all []Subscriber) {
	for c := range cs.queues.byID[id].consumers.All() {
		first, _ := c.unacked.First()
		all = append(all, Subscriber{
			Key: c.key, Queue: id, Node: c.conn.session.node, Connection: c.conn.client.id, Selector: c.selector,
			Closed: c.closed, Delivered: c.delivered.Number, Held: c.unacked.Len(), HeldSince: first.At,
		})
	}
	return all
}

// Consume adds a consumer to a point-to-point queue. The leader applies its selector.
type Consume struct {
	Consumer uint64
	Queue    string
	Selector string
}

func (c *Consume) code(f *codec.Coder) { f.Fields(&c.Consumer, &c.Queue, &c.Selector) }

func (c *Consume) apply(s *State, call invocation) Result {
	if s.Consumers.byKey[ConsumerKey{call.session.id, c.Consumer}] != nil {
		return Result{Status: Malformed}
	}
	status := s.Clients.mayConsume(call.conn, message.Destination{Kind: message.Queue, Name: c.Queue})
	if status == OK {
		s.Consumers.add(call.conn, s.Queues.open(c.Queue), c.Consumer, c.Selector)
	}
	return Result{Status: status}
}

// CloseConsumer ends deliveries to a consumer. What it holds stays held until it is settled.
type CloseConsumer struct{ Consumer uint64 }

func (c *CloseConsumer) code(f *codec.Coder) { f.Fields(&c.Consumer) }

func (c *CloseConsumer) apply(s *State, call invocation) Result {
	if target := call.conn.consumers[c.Consumer]; target != nil {
		s.Consumers.close(target)
	}
	return Result{}
}

// Demote puts a consumer behind the others of its queue, so that the next takes over from an exclusive one that hangs.
type Demote struct{ Consumer uint64 }

func (c *Demote) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(&c.Consumer)
}

func (c *Demote) apply(s *State, call invocation) Result {
	if target := call.conn.consumers[c.Consumer]; target != nil {
		s.Consumers.demote(target)
	}
	return Result{}
}
