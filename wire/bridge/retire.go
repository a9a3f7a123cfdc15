package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/session"
)

// errDrained ends the run in which a removed bridge has moved what its subscription held. The next deletes that.
var errDrained = errors.New("the subscription has been drained")

// retire ends a bridge whose setting is gone. A queue keeps what has not crossed, but
// a topic's copies are only in the bridge's subscription, so they cross first.
func (r *run) retire(ctx context.Context) error {
	topic, subscribes := r.source()
	switch due, err := r.mustDrain(ctx, topic, subscribes); {
	case err != nil:
		return err
	case due && r.spec.pushes():
		return r.push(ctx)
	case due:
		return r.pull(ctx)
	}
	ctx, cancel := step(ctx)
	defer cancel()
	if err := r.settle(ctx); err != nil {
		return err
	}
	if subscribes {
		if err := r.unsubscribe(ctx, topic); err != nil {
			return err
		}
	}
	return r.node.ForgetBridge(ctx, r.spec.Bridge)
}

// source returns where the bridge takes its messages, and whether it has a subscription there that can still be reached.
func (r *run) source() (from target, subscribes bool) {
	if r.spec.pushes() {
		return target{Destination: r.spec.name()}, r.spec.name().Kind == message.Topic
	}
	route := parseTemplate(r.spec.Routes[0])
	d, _, err := route.expand(nil, r.variables)
	if err != nil || d.Kind != message.Topic {
		return target{}, false
	}
	if _, known := r.node.Catalog().Provider(route.Provider); !known && route.Provider != "" {
		r.log.Warn("the provider is gone, so the bridge's subscription there remains", "subscription", r.spec.clientName)
		return target{}, false
	}
	return target{route.Provider, d}, true
}

func (r *run) mustDrain(ctx context.Context, topic target, subscribes bool) (bool, error) {
	if !subscribes || r.spec.destination == nil || r.spec.Pull && r.drained {
		return false, nil
	}
	if err := r.checkOpen(r.spec.name()); err != nil || topic.provider != "" {
		return err == nil, err
	}
	empty, err := r.emptied(ctx, topic.Destination)
	return err == nil && !empty, err
}

func (r *run) unsubscribe(ctx context.Context, topic target) error {
	if topic.provider == "" {
		if err := r.local.Unsubscribe(ctx, r.spec.clientName); !errors.Is(err, session.ErrNoSubscription) {
			return err
		}
		return nil
	}
	far, err := r.remote(ctx, topic.provider)
	if err != nil {
		return err
	}
	return at(topic.provider, far.unsubscribe(ctx, topic.Destination))
}

// emptied reports whether the bridge's subscription in this cluster has no message, not even a delayed one.
func (r *run) emptied(ctx context.Context, topic message.Destination) (bool, error) {
	if r.node.Catalog().Lookup(topic) == nil {
		return true, nil
	}
	ctx, cancel := step(ctx)
	defer cancel()
	// This waits until the partition has the topic's settings, after which a push's subscription collects no more.
	if _, err := r.node.Open(ctx, topic, false); err != nil {
		return false, err
	}
	rows, err := r.node.DestinationStats(ctx, partition.StatsQuery{Address: state.Address{Destination: topic}})
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(rows, func(f cluster.DestinationStats) bool { return !f.Counted }) {
		return false, fmt.Errorf("the partition of %v did not answer", topic)
	}
	key := state.DurableKey("", r.spec.clientName)
	return !slices.ContainsFunc(rows, func(f cluster.DestinationStats) bool { return f.Name == key && f.Ready+f.Held+f.Scheduled > 0 }), nil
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

// caughtUp reports whether a batch is the last of a removed pull. Its subscription goes on
// collecting, so a busy topic never empties it. quietTime also allows for the publishers' clocks.
func (r *run) caughtUp(parcels []*parcel) bool {
	after := r.began.Add(quietTime).UnixMilli()
	return r.spec.removed() && r.spec.Pull && len(parcels) < r.limit &&
		!slices.ContainsFunc(parcels, func(p *parcel) bool { return p.published < after })
}
