package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// ReceiverOptions describe a receiver. They can be compared with ==.
type ReceiverOptions struct {
	Destination message.Destination
	Selector    string
	// Name, if not empty, is one that the client repeats after a reconnect, and never after a restart. See suspects.isolates.
	Name string

	// The rest are for topics. A Shared subscription without a name
	// is shared among all with the same client ID, topic and selector.
	NoLocal         bool
	Subscription    string
	Durable, Shared bool
	// Global makes a Shared subscription that of connections without a client ID, whatever this one has.
	Global bool
}

// Receiver is a client's consumer of one destination. The partitions know it as a consumer with its ID.
// A closed one stays while its session may still settle its deliveries.
type Receiver struct {
	id         int64
	pipe       *pipeline
	dispatcher *dispatcher
	session    *Session
	deliver    func(*Delivery)
	onEnd      func(cause error) // see OnEnd
	consumers  []*consumer       // one for each partition: several only for a wildcard
	cost       int               // in its connection's footprint
	// queue or subscription says where a late acknowledgement goes. Both are empty for a private subscription.
	queue, subscription string
	name                state.ProducerID // of ReceiverOptions.Name, or zero

	// These follow the catalog.
	target     target
	flowLimit  int
	ackTimeout time.Duration

	credit    Credit
	drain     drain
	buffer    []arrival
	pinned    pin
	unsettled unsettled
	// starved says that it is in the dispatcher's list of those that wait for the socket.
	starved bool
	// needsMemory, if not zero, is the size of a message that the node had no memory for.
	needsMemory int
	// paused is running while it waits for an XA rollback, or after a time-out.
	paused *time.Timer
	// xid is the XA transaction that its messages last passed into, if any.
	xid XID
	// settlesInBatches says that it has kept a suspect to the end of its isolation, so it probably waits for more.
	settlesInBatches bool

	// retained keeps a closed one for late acknowledgements, because messages that it may have seen went back to the queue.
	closed, retained bool
	finished         atomic.Bool
}

// NewReceiver returns a receiver without credit. deliver gets its messages, under the same rules as a Client's functions.
func (s *Session) NewReceiver(ctx context.Context, o ReceiverOptions, deliver func(*Delivery)) (*Receiver, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkSelector(o.Selector); err != nil {
		return nil, err
	}
	r, err := s.openReceiver(ctx, o, deliver, false)
	if errors.Is(err, errDeleted) {
		return s.openReceiver(ctx, o, deliver, true)
	}
	return r, err
}

func (s *Session) openReceiver(ctx context.Context, o ReceiverOptions, deliver func(*Delivery), afresh bool) (*Receiver, error) {
	c := s.conn
	t, err := c.access.open(ctx, o.Destination, purpose{needs: settings.Read, create: true, afresh: afresh})
	if err != nil {
		return nil, err
	}
	o.Destination = t.name
	r := &Receiver{id: c.pipe.node.newID(), pipe: c.pipe, dispatcher: c.dispatcher, session: s, deliver: deliver, target: t}
	r.pinned.receiver, r.drain.receiver = r, r
	r.cost, r.unsettled.footprint = receiverCost+selectorCost*len(o.Selector), &c.pipe.footprint
	subscribe, partitions := state.Subscribe{Consumer: uint64(r.id)}, []uint32{t.partition}
	switch {
	case t.name.Kind == message.Topic:
		if subscribe.Subscription, err = c.subscriptions.describe(o); err != nil {
			return nil, err
		}
		if t.name.Wildcard() && !t.name.Temporary() {
			partitions = c.subscriptions.everywhere()
		}
	case o.Durable || o.Subscription != "":
		return nil, fmt.Errorf("%w: only a topic has subscriptions, not %q", ErrInvalid, o.Destination)
	default:
		r.queue = t.name.Name
	}
	if err := c.access.reviewed(func() error { return c.dispatcher.add(r, partitions) }); err != nil {
		return nil, err
	}
	if o.Name != "" {
		c.pipe.locked(func() { c.dispatcher.suspects.recall(r, state.NewProducerID(c.options.Identity.Name, o.Name, "")) })
	}
	if r.queue != "" {
		err = c.pipe.call(ctx, &state.Consume{Consumer: uint64(r.id), Queue: r.queue, Selector: o.Selector}, partitions...)
	} else {
		err = c.subscriptions.subscribe(ctx, subscribe, partitions, func(key string) { r.subscription = key })
	}

	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if err == nil {
		if err = s.check(); err == nil {
			return r, nil
		}
	}
	switch r.retire(nil); {
	case errors.Is(err, ErrForbidden):
		return nil, err
	case errors.Is(err, ErrInUse):
		return nil, fmt.Errorf("subscription %w, or is of another kind", about(o.Subscription, err))
	}
	return nil, about(o.Destination.String(), err)
}

// ID returns a number that no other receiver, session or browser has.
func (r *Receiver) ID() int64 { return r.id }

// Session returns the session that made the receiver.
func (r *Receiver) Session() *Session { return r.session }

// Finished reports whether the receiver is closed and has nothing left to settle, so that its front end may forget it.
// It takes no lock.
func (r *Receiver) Finished() bool { return r.finished.Load() }

// review applies the catalog. The rights on a wildcard's topics have been checked up to a revision.
func (r *Receiver) review(checked uint64) error {
	a, t := r.dispatcher.access, &r.target
	// A closed receiver can still settle, so it needs the right, though not its destination.
	if present := a.follow(t); !present && !r.closed {
		// If the name leads somewhere else now, the client reconnects and goes on there.
		if r.onEnd == nil || a.catalog.Lookup(t.name) != nil {
			return about(t.name.String(), errDeleted)
		}
		r.end(fmt.Errorf("%w: %q was deleted", ErrNoDestination, t.name))
		return nil
	}
	if !t.name.Wildcard() || !a.admin && a.rightsOnPattern(t.name.Name, checked)&settings.Read == 0 {
		if err := a.require(t, settings.Read); err != nil {
			return err
		}
	}
	r.flowLimit = int(t.settings.ConsumerFlowLimit)
	r.dispatcher.setAckTimeout(r, t.settings.AckTimeout)
	return nil
}

// Seen says which of a closing receiver's deliveries its application has had.
type Seen struct {
	// With Exact, Tags are all that were seen and not settled. Without,
	// they are none or the last one, from a buffer that is ordered by priority.
	Exact bool
	Tags  []Tag
}

// Close ends deliveries. Unseen messages go back unmarked. Seen ones stay with the session, which may still settle them.
func (r *Receiver) Close(ctx context.Context, seen Seen) error {
	_, err := r.pipe.run(ctx, func() (calls, error) {
		if r.closed {
			return nil, UnknownID("consumer", r.id)
		}
		r.stop()
		unseen, uncertain := r.unsettled.unseen(seen, r.session.mode == ClientAck || r.session.mode == DupsOK)
		if len(uncertain) > 0 {
			r.dispatcher.retain(r)
		}
		r.dispatcher.settle(unseen, state.Unseen, nil)
		r.dispatcher.settle(uncertain, state.Interrupted, nil)
		return r.returnRest(nil), nil
	})
	return err
}

// retire closes the receiver for good and returns all that it holds, except what is in an XA transaction.
func (r *Receiver) retire(pending calls) calls {
	r.stop()
	r.retained = false
	free := slices.DeleteFunc(r.unsettled.all(), func(d *delivery) bool { return d.tx != nil })
	r.dispatcher.settle(free, state.Interrupted, nil)
	return r.returnRest(pending)
}

// stop comes before returnRest, or the leader could hand the returned messages straight back.
func (r *Receiver) stop() {
	if r.acceptedEarly() && !r.pipe.over {
		r.session.early.end()
	}
	r.closed = true
	r.emptyBuffer()
	r.unpause()
	for _, c := range r.consumers {
		c.channel.Mute(uint64(r.id))
		r.pipe.submit(c.partition, &state.CloseConsumer{Consumer: uint64(r.id)}, nil)
	}
}

func (r *Receiver) returnRest(pending calls) calls {
	for _, c := range r.consumers {
		pending = r.pipe.start(pending, c.returnUnwritten(), c.partition)
	}
	r.dispatcher.removeIfFinished(r)
	return pending
}
