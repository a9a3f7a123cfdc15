package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// SubscriptionName returns what the application calls the subscription with the
// given key. Both are empty for one that has no key.
func SubscriptionName(key string) (clientID, name string) {
	var kind, selector string
	// Only a shared subscription without a name has a fourth part, and its third is the topic.
	if parts, _ := fmt.Sscanf(key, "%s %q %q %q", &kind, &clientID, &name, &selector); parts == 4 {
		name = ""
	}
	return clientID, name
}

// subscriptions makes, resumes and deletes subscriptions to topics. The key of a named one is cluster-wide:
// the subscription that had it may be on another topic, in any partition. No method is called under the lock.
type subscriptions struct {
	pipe   *pipeline
	access *access
}

// everywhere returns the partitions that can hold a topic.
func (s *subscriptions) everywhere() []uint32 { return s.pipe.node.Cluster.InitialPartitions() }

func (s *subscriptions) clientID() string {
	s.pipe.mu.Lock()
	defer s.pipe.mu.Unlock()
	return s.access.clientID
}

// clientIDFor returns the client ID that is part of a subscription's identity.
func (s *subscriptions) clientIDFor(global bool) string {
	if global {
		return ""
	}
	return s.clientID()
}

// describe returns the subscription that a receiver of a topic asks for.
func (s *subscriptions) describe(o ReceiverOptions) (state.Subscription, error) {
	sub := state.Subscription{
		Topic: o.Destination.Name, Selector: o.Selector, NoLocal: o.NoLocal, Durable: o.Durable, Shared: o.Shared,
	}
	if !o.Durable && !o.Shared || o.Destination.Temporary() && !o.Durable && o.Subscription == "" {
		sub.Shared = false
		return sub, nil
	}
	switch sub.ClientID = s.clientIDFor(o.Global); {
	case o.Destination.Temporary():
		return sub, fmt.Errorf("%w: a temporary topic cannot have a durable or shared subscription", ErrInvalid)
	case o.Durable && o.Subscription == "":
		return sub, fmt.Errorf("%w: a durable subscription needs a name", ErrInvalid)
	case sub.ClientID == "" && (!o.Shared || o.NoLocal):
		return sub, about(o.Subscription, ErrNeedsClientID)
	case o.Durable:
		sub.Key = state.DurableKey(sub.ClientID, o.Subscription)
	case o.Subscription != "":
		sub.Key = fmt.Sprintf("shared %+q %+q", sub.ClientID, o.Subscription)
	default:
		sub.Key = fmt.Sprintf("shared %+q %+q %+q", sub.ClientID, sub.Topic, sub.Selector)
	}
	return sub, checkName("a subscription's name", o.Subscription)
}

// subscribe adds a consumer to its subscription in the holders, and deletes any other with its key elsewhere.
// allowed is called under the lock, with the key, once the user is known to have the right to it.
func (s *subscriptions) subscribe(ctx context.Context, command state.Subscribe, holders []uint32, allowed func(key string)) error {
	p, sub := s.pipe, &command.Subscription
	if sub.Key == "" {
		return p.call(ctx, &command, holders...)
	}
	others := slices.DeleteFunc(slices.Clone(s.everywhere()), func(partition uint32) bool { return slices.Contains(holders, partition) })
	return s.change(ctx, sub.Key, sub, func(key string) error {
		dryRun := command
		dryRun.DryRun = true
		results, err := p.callEach(ctx, &dryRun, slices.Concat(holders, others)...)
		for i := len(holders); i < len(results); i++ {
			if results[i].Status == state.Gone { // only the holders need have the topic
				results[i] = state.Result{}
			}
		}
		if err := firstRefusal(results, err); err != nil {
			return err
		}
		results, err = p.run(ctx, func() (calls, error) {
			allowed(key)
			return p.start(p.start(nil, &command, holders...), &state.Unsubscribe{Key: key}, others...), nil
		})
		return firstRefusal(slices.DeleteFunc(results, absent), err)
	})
}

func absent(r state.Result) bool { return r.Status == state.NoSubscription }

// Subscription returns the options that resume a durable subscription. It needs the right to read its topic.
func (c *Connection) Subscription(ctx context.Context, name string, global bool) (ReceiverOptions, error) {
	if err := checkName("a subscription's name", name); err != nil {
		return ReceiverOptions{}, err
	}
	s := c.subscriptions
	found, err := s.lookUp(ctx, state.DurableKey(s.clientIDFor(global), name))
	if err != nil || len(found) == 0 {
		return ReceiverOptions{}, about(name, cmp.Or(err, ErrNoSubscription))
	}
	sub := found[0]
	topic := message.Destination{Kind: message.Topic, Name: sub.Topic}
	if _, err := s.access.authorize(target{name: topic}, settings.Read); errors.Is(err, ErrForbidden) {
		return ReceiverOptions{}, fmt.Errorf("%w: subscription %q needs the right to read its topic", ErrForbidden, name)
	} else if err = cmp.Or(err, s.mayChange(found, &sub)); err != nil {
		return ReceiverOptions{}, err
	}
	return ReceiverOptions{
		Destination: topic, Selector: sub.Selector, NoLocal: sub.NoLocal, Subscription: name, Durable: true, Shared: sub.Shared, Global: global,
	}, nil
}

// Unsubscribe deletes a durable subscription that has no open receiver, with its messages.
func (c *Connection) Unsubscribe(ctx context.Context, name string) error {
	return c.DeleteSubscription(ctx, name, false)
}

// DeleteSubscription is Unsubscribe for a subscription that may be ReceiverOptions.Global.
func (c *Connection) DeleteSubscription(ctx context.Context, name string, global bool) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkName("a subscription's name", name); err != nil {
		return err
	}
	s := c.subscriptions
	return about(name, s.change(ctx, state.DurableKey(s.clientIDFor(global), name), nil, func(key string) error {
		results, err := c.pipe.callEach(ctx, &state.Unsubscribe{Key: key}, s.everywhere()...)
		if results = slices.DeleteFunc(results, absent); err == nil && len(results) == 0 {
			return ErrNoSubscription
		}
		return firstRefusal(results, err)
	}))
}

// change runs apply if the user may make a subscription into want, or delete it if that
// is nil. apply gets the key under which it is stored, and want gets that key and its owner.
func (s *subscriptions) change(ctx context.Context, key string, want *state.Subscription, apply func(key string) error) error {
	literal, err := s.literalKey(ctx, key, want)
	if err != nil {
		return err
	}
	stored, lost := cmp.Or(literal, key), false
	err = s.exclusively(ctx, stored, func() error {
		if literal != "" {
			// Another user may have resumed it before the key was claimed.
			again, err := s.literalKey(ctx, key, want)
			if lost = err == nil && again == ""; again == "" {
				return err
			}
		}
		found, err := s.lookUp(ctx, stored)
		if err != nil {
			return err
		}
		if want != nil {
			want.Key = stored
		}
		if err := s.mayChange(found, want); err != nil {
			return err
		}
		return apply(stored)
	})
	if lost {
		return s.change(ctx, key, want, apply)
	}
	return err
}

// exclusively runs apply while no other connection changes the subscription with this key.
func (s *subscriptions) exclusively(ctx context.Context, key string, apply func() error) error {
	home := s.pipe.node.Cluster.Home(key)
	for {
		switch err := s.pipe.call(ctx, &state.Claim{Name: key}, home); {
		case err == nil:
			defer s.pipe.locked(func() { s.pipe.submit(home, &state.Release{Name: key}, nil) })
			return apply()
		case !errors.Is(err, ErrInUse):
			return err
		case !clock.Sleep(ctx, retryPause):
			return fmt.Errorf("%w: another connection is changing the subscription", ErrUnavailable)
		}
	}
}
