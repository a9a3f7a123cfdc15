package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/session"
)

// errDrained ends the run in which a removed bridge has emptied its subscription. The next run deletes the
// subscription.
var errDrained = errors.New("the subscription has been drained")

// finishRemoval ends a bridge whose setting is gone. A queue keeps the messages that were not forwarded. But a topic's
// copies exist only in the bridge's subscription, so they are forwarded first.
func (r *run) finishRemoval(ctx context.Context) error {
	topic, subscribes := r.subscription()
	if due, err := r.mustDrain(ctx, topic, subscribes); err != nil {
		return err
	} else if due {
		return r.moveMessages(ctx)
	}
	ctx, cancel := withStepTimeout(ctx)
	defer cancel()
	if err := r.recoverBatches(ctx); err != nil {
		return err
	}
	if subscribes {
		if err := r.unsubscribe(ctx, topic); err != nil {
			return err
		}
	}
	return r.env.Editor.ForgetBridge(ctx, r.spec.Bridge)
}

// subscription returns the topic to which the bridge subscribes, if it has one that can still be reached.
func (r *run) subscription() (topic target, subscribes bool) {
	topic, err := r.spec.source()
	if err != nil || topic.Kind != message.Topic {
		return target{}, false
	}
	if _, known := r.env.Node.Catalog().Provider(topic.provider); !known && topic.provider != "" {
		r.log.Warn("the provider is gone, so the bridge's subscription there remains", "subscription", r.spec.clientName)
		return target{}, false
	}
	return topic, true
}

func (r *run) mustDrain(ctx context.Context, topic target, subscribes bool) (bool, error) {
	if !subscribes || r.spec.destination == nil || r.spec.Pull && r.drained {
		return false, nil
	}
	if err := r.checkOpen(r.spec.Destination); err != nil || topic.provider != "" {
		return err == nil, err
	}
	empty, err := r.emptied(ctx, topic.Destination)
	return err == nil && !empty, err
}

func (r *run) unsubscribe(ctx context.Context, topic target) error {
	if topic.provider == "" {
		return ignore(session.ErrNoSubscription, r.local.Unsubscribe(ctx, r.spec.clientName))
	}
	conn, err := r.remote(ctx, topic.provider)
	if err != nil {
		return err
	}
	return providerError(topic.provider, conn.unsubscribe(ctx, topic.Destination))
}

// emptied reports whether the bridge's subscription in this cluster has no message, not even a delayed one.
func (r *run) emptied(ctx context.Context, topic message.Destination) (bool, error) {
	if r.env.Node.Catalog().Lookup(topic) == nil {
		return true, nil
	}
	ctx, cancel := withStepTimeout(ctx)
	defer cancel()
	// This waits until the partition has the topic's settings, after which a push's subscription collects no more.
	if _, err := r.env.Node.Open(ctx, topic, false); err != nil {
		return false, err
	}
	rows, err := r.env.Inspector.DestinationStats(ctx, partition.StatsQuery{Address: state.Address{Destination: topic}})
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(rows, func(f inspect.DestinationStats) bool { return !f.Counted }) {
		return false, fmt.Errorf("the partition of %v did not answer", topic)
	}
	key := state.DurableKey("", r.spec.clientName)
	return !slices.ContainsFunc(rows, func(f inspect.DestinationStats) bool { return f.Name == key && f.Ready+f.Held+f.Scheduled > 0 }), nil
}

// checkEmptied returns errDrained once a removed bridge has nothing left in its local subscription.
func (r *run) checkEmptied(ctx context.Context, topic message.Destination) error {
	if !r.spec.removed() {
		return nil
	}
	empty, err := r.emptied(ctx, topic)
	if empty {
		return errDrained
	}
	return err
}

// caughtUp reports whether a batch is the last of a removed pull: it is not full, and all its messages were published
// after the removal began. A busy topic would never leave the subscription empty. quietTime allows for differences
// between the publishers' clocks and ours.
func (r *run) caughtUp(messages []*sourceMessage) bool {
	after := r.began.Add(quietTime).UnixMilli()
	return r.spec.removed() && r.spec.Pull && len(messages) < r.limit &&
		!slices.ContainsFunc(messages, func(msg *sourceMessage) bool { return msg.published < after })
}
