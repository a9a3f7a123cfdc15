package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// consumer is a client's consumer. A closed one stays while its session may still acknowledge its messages.
type consumer struct {
	id, oldID int64
	session   *jmsSession // nil for a connection consumer
	options   ConsumerOptions
	place     place
	// flowLimit caps its credit, unless zero. timesOut says that its destination has had an ack_timeout.
	flowLimit  int
	timesOut   bool
	ackTimeout time.Duration
	thread     *clientThread
	// batches says that it has kept a suspect to the end of its isolation, so it probably waits for more.
	batches bool
	// pacedByAcks says that its destination's settings can make a delivery or a send wait for an acknowledgement.
	pacedByAcks bool
	// makesRoom says that its destination can be full.
	makesRoom bool
	// queue or subscription says where a late acknowledgement goes. Both are empty for a private subscription.
	queue, subscription string
	// legs has one entry per partition: several only for a wildcard.
	legs   []*leg
	closed bool
	// lateAcks keeps a closed consumer known, because messages that it may have seen went back to the queue.
	lateAcks bool

	credit  int // negative is unlimited
	buffer  []arrival
	starved bool
	held    holdings
	// parkedFor, if not zero, is the size of a message that the node had no memory for.
	parkedFor int

	// xid is the XA transaction that its messages last passed into, if any.
	xid      XID
	heldBack *time.Timer // running while it waits for that transaction's rollback, or after a time-out
}

// leg is a consumer's part in one partition.
type leg struct {
	consumer  *consumer
	partition uint32
	lane      *countedLane

	received, limit state.Position
	buffered        uint64 // bytes
	written         uint64 // the number of the last delivery that went to the client
	// returning counts the unanswered commands that give back whatever is on its way here.
	returning int
}

// returnUnwritten gives back every delivery that the client has not had, including those still on their way.
func (l *leg) returnUnwritten() *state.Settle {
	return &state.Settle{
		Consumer: uint64(l.consumer.id), Disposition: state.Unseen, Deliveries: []state.Range{state.Onwards(l.written + 1)},
	}
}

// ConsumerOptions describe a consumer.
type ConsumerOptions struct {
	// Session is zero for a connection consumer.
	Session     int64
	Destination message.Destination
	Selector    string

	// The rest, but for Replaces, are for topics. A Shared subscription without
	// a name is shared among all with the same client ID, topic and selector.
	NoLocal         bool
	Subscription    string
	Durable, Shared bool

	// Replaces is the ID that the consumer had before a reconnect.
	Replaces int64
}

// AddConsumer starts a consumer. It has no credit until Grant.
func (c *Connection) AddConsumer(ctx context.Context, o ConsumerOptions) (int64, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkSelector(o.Selector); err != nil {
		return 0, err
	}
	id, err := c.addConsumer(ctx, o, false)
	if errors.Is(err, errDeleted) {
		return c.addConsumer(ctx, o, true)
	}
	return id, err
}

func (c *Connection) addConsumer(ctx context.Context, o ConsumerOptions, afresh bool) (int64, error) {
	at, partitions, err := c.open(ctx, o.Destination, opening{needs: settings.Read, create: true, afresh: afresh})
	if err != nil {
		return 0, err
	}
	o.Destination = at.name
	con := &consumer{id: c.broker.newID(), oldID: o.Replaces, options: o, place: at}
	var sub state.Subscription
	switch {
	case o.Destination.Kind == message.Topic:
		if sub, err = c.subscriptionFor(o); err != nil {
			return 0, err
		}
	case o.Durable || o.Subscription != "":
		return 0, fmt.Errorf("%w: only a topic has subscriptions, not %q", ErrInvalid, o.Destination)
	default:
		con.queue = o.Destination.Name
	}
	if err := c.register(con, o.Session, partitions); err != nil {
		return 0, err
	}
	if con.queue != "" {
		err = c.call(ctx, &state.Consume{Consumer: uint64(con.id), Queue: con.queue, Selector: o.Selector}, partitions...)
	} else {
		err = c.subscribe(ctx, con, sub, partitions)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && con.closed {
		err = unknownID("session", o.Session)
	}
	if err != nil {
		c.retire(nil, con)
		if errors.Is(err, ErrForbidden) {
			return 0, err
		}
		if errors.Is(err, ErrInUse) {
			return 0, fmt.Errorf("subscription %w, or is of another kind", about(o.Subscription, err))
		}
		return 0, about(o.Destination.String(), err)
	}
	return con.id, nil
}

func (c *Connection) register(con *consumer, session int64, partitions []uint32) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if session != 0 {
		if con.session, err = c.session(session); err != nil {
			return err
		}
	}
	con.thread = c.threadOf(con.session)
	c.review()
	if err := c.reviewConsumer(con, 0); err != nil {
		return err
	}
	if len(c.consumers) >= maxConsumers {
		return tooMany("consumers", maxConsumers)
	}
	for _, number := range partitions {
		con.legs = append(con.legs, &leg{consumer: con, partition: number, lane: c.lane(number)})
	}
	if c.over {
		return context.Cause(c.alive)
	}
	for _, l := range con.legs {
		l.lane.Listen(uint64(con.id), func(e partition.Event) { c.arrive(l, e) })
	}
	c.consumers[con.id] = con
	if con.oldID != 0 {
		c.replaced[con.oldID] = con
	}
	return nil
}

// Seen says which of a closing consumer's messages its application has had.
type Seen struct {
	// With Exact, IDs are all that were seen and not acknowledged. Without,
	// they are none or the last one, from a buffer that is ordered by priority.
	Exact bool
	IDs   []message.ID
}

// RemoveConsumer closes a consumer. Unseen messages go back unmarked. Seen ones
// stay with the session, which may still acknowledge or recover them.
func (c *Connection) RemoveConsumer(ctx context.Context, id int64, seen Seen) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	c.mu.Lock()
	con := c.consumers[id]
	if con == nil || con.closed {
		c.mu.Unlock()
		if err := context.Cause(c.alive); err != nil {
			return err
		}
		return unknownID("consumer", id)
	}
	c.shut(con)
	// Only these modes can have seen a message without having acknowledged it or named it last.
	lazy := con.session == nil || con.session.mode == ClientAck || con.session.mode == DupsOK
	unseen, uncertain := con.held.sort(seen, lazy)
	c.settle(unseen, state.Unseen, 0, nil)
	c.settle(uncertain, state.Interrupted, 0, nil)
	if len(uncertain) > 0 {
		c.linger(con)
	}
	pending := c.returnRest(nil, con)
	c.reap(con)
	c.mu.Unlock()
	_, err := c.await(ctx, pending)
	return err
}

// linger keeps a closed consumer known for late acknowledgements. Nothing says
// when the last has come, so the oldest make way, and theirs are answered ErrStale.
func (c *Connection) linger(con *consumer) {
	con.lateAcks, c.lingering = true, append(c.lingering, con)
	if len(c.lingering) > maxLingering {
		c.lingering[0].lateAcks = false
		c.reap(c.lingering[0])
		c.lingering = slices.Delete(c.lingering, 0, 1)
	}
}

// shut ends deliveries to a consumer.
func (c *Connection) shut(con *consumer) {
	c.endEarlyAckOf(con)
	con.closed = true
	c.emptyBuffer(con)
	con.stopWaiting()
	for _, l := range con.legs {
		l.lane.Mute(uint64(con.id))
		c.submit(l.partition, &state.CloseConsumer{Consumer: uint64(con.id)}, nil)
	}
}

func (c *Connection) returnRest(pending answers, con *consumer) answers {
	for _, l := range con.legs {
		pending = c.start(pending, l.partition, l.returnUnwritten())
	}
	return pending
}

// retire closes a consumer for good and gives back all that it holds, save what is in an XA transaction.
func (c *Connection) retire(pending answers, con *consumer) answers {
	c.shut(con)
	var free []*holding
	for h := range con.held.all() {
		if h.tx == nil {
			free = append(free, h)
		}
	}
	c.settle(free, state.Interrupted, 0, nil)
	con.lateAcks = false
	c.reap(con)
	return c.returnRest(pending, con)
}

// reap forgets a closed consumer that nothing can refer to any more.
func (c *Connection) reap(con *consumer) {
	if con.closed && !con.lateAcks && con.held.empty() {
		delete(c.consumers, con.id)
		if c.replaced[con.oldID] == con {
			delete(c.replaced, con.oldID)
		}
	}
}
