package amqp

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/session"
)

// consumer is a link on which a client receives messages.
type consumer struct {
	outbound
	options session.ReceiverOptions
	refusal error // of the source that it asked for

	// These need the lock. Only its tasks set receiver.
	receiver *session.Receiver
	// idle says that it has named a subscription and given no credit, as it does in order to unsubscribe. It has no receiver until it does.
	idle bool
}

func (co *consumer) open(request, answer *frame.Attach) (err error) {
	c := co.conn
	switch source := request.Source; {
	case co.refusal != nil:
		return co.refusal
	case source == nil:
		global := slices.Contains(request.Desired, globalCapability) || strings.HasSuffix(co.name, "|"+globalCapability)
		if co.options, err = c.session.Subscription(c.ctx, subscriptionOf(co.name), global); err != nil {
			return err
		}
		c.locked(func() { co.idle = true })
		answer.Source = describeSource(co.options, nil)
	case source.Dynamic:
		node, err := co.createTemporary(source)
		if err != nil {
			return err
		}
		co.options.Destination = co.temporary
		answer.Source = describeSource(co.options, source)
		answer.Source.Dynamic, answer.Source.DynamicProperties = true, node.DynamicProperties
	default:
		answer.Source = describeSource(co.options, source)
	}
	answer.Source.DefaultOutcome = co.defaultOutcome()
	if request.Source == nil {
		return nil
	}
	return co.openReceiver()
}

func (co *consumer) openReceiver() error {
	if strings.HasPrefix(co.name, "qpid-jms:receiver:") { // a random ID of its connection follows
		co.options.Name = co.name
	}
	receiver, err := co.session.jms.NewReceiver(co.conn.ctx, co.options, co.deliver)
	if co.conn.locked(func() { co.receiver = receiver }); err == nil {
		receiver.OnEnd(co.ended)
	}
	return err
}

// ended is for a receiver that the broker has ended. Clients never attach again by themselves, so it follows a queue that has only moved.
func (co *consumer) ended(cause error) {
	c := co.conn
	switch {
	case !errors.Is(cause, session.ErrNoDestination):
		co.fail(cause)
	case c.server.config.Node.Catalog().Lookup(co.options.Destination) == nil:
		co.fail(frame.Errorf(frame.ResourceDeleted, "%v", cause))
	default:
		c.locked(func() {
			if !co.stopped {
				c.tasks.run(co.name, 0, co.resume)
			}
		})
	}
}

func (co *consumer) start() {
	co.applyCredit()
	co.conn.locked(co.sendDueFlow)
}

func (co *consumer) flow(f *frame.Flow) {
	if !co.takeFlow(f) {
		return
	}
	if co.applyCredit(); f.Echo {
		co.echo()
	}
}

// applyCredit gives the link's credit to its receiver, once the attach has been answered.
func (co *consumer) applyCredit() {
	c := co.conn
	var receiver *session.Receiver
	c.locked(func() {
		switch {
		case !co.answered || co.stopped:
		case co.idle && (co.credit > 0 || co.draining):
			co.idle = false
			c.tasks.run(co.name, 0, co.resume)
		default:
			receiver = co.receiver
		}
	})
	if receiver != nil {
		receiver.SetLinkCredit(co.currentCredit, co.finishDrain)
	}
}

func (co *consumer) resume() {
	if err := co.openReceiver(); err != nil {
		co.fail(err)
	}
	co.applyCredit()
}

func (co *consumer) currentCredit() (messages int, drain bool) {
	co.conn.mu.Lock()
	defer co.conn.mu.Unlock()
	if co.stopped {
		return 0, false
	}
	co.fresh = false
	return int(min(co.credit, math.MaxInt32)), co.draining
}

func (co *consumer) finishDrain() {
	co.conn.mu.Lock()
	defer co.conn.mu.Unlock()
	if !co.fresh { // or the receiver has finished an earlier drain than the one that the client waits for
		co.drained()
	}
}

func (co *consumer) close(deletes bool) error {
	c := co.conn
	if co.receiver != nil {
		co.receiver.SetCredit(session.Credit{})
		// A settled delivery is acknowledged once it has been written. Until then it would be both delivered and requeued.
		if co.settled {
			if err := c.out.AwaitWritten(c.ctx); err != nil {
				return err
			}
		}
		co.session.returnUnsettled(&co.outbound)
		if err := co.receiver.Close(c.ctx, session.Seen{Exact: true}); err != nil && !errors.Is(err, session.ErrNoSuchID) { // the broker may have ended it
			return err
		}
	}
	// A subscription that is named in the address belongs to no link.
	if !deletes || !co.options.Durable || co.options.Subscription != subscriptionOf(co.name) {
		return nil
	}
	if err := c.session.DeleteSubscription(c.ctx, co.options.Subscription, co.options.Global); !errors.Is(err, session.ErrNoSubscription) {
		return err
	}
	return nil
}
