package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// retryPause separates attempts at something that another node is in the middle of.
const retryPause = 20 * time.Millisecond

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

func (c *Connection) subscriptionFor(o ConsumerOptions) (state.Subscription, error) {
	sub := state.Subscription{
		Topic: o.Destination.Name, Selector: o.Selector, NoLocal: o.NoLocal, Durable: o.Durable, Shared: o.Shared,
	}
	if !o.Durable && !o.Shared || o.Destination.Temporary() && !o.Durable && o.Subscription == "" {
		sub.Shared = false
		return sub, nil
	}
	c.mu.Lock()
	sub.ClientID = c.clientID
	c.mu.Unlock()
	switch {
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

// subscribe adds a consumer to its subscription in the given partitions. A key
// is cluster-wide: the subscription that had it may be on another topic, anywhere.
func (c *Connection) subscribe(ctx context.Context, con *consumer, sub state.Subscription, partitions []uint32) error {
	if sub.Key == "" {
		return c.call(ctx, &state.Subscribe{Consumer: uint64(con.id), Subscription: sub}, partitions...)
	}
	return c.changeSubscription(ctx, sub.Key, &sub, func(_ string, everywhere []uint32) error {
		command := &state.Subscribe{Consumer: uint64(con.id), Subscription: sub}
		if err := c.trySubscribe(ctx, *command, everywhere, partitions); err != nil {
			return err
		}
		var pending answers
		c.mu.Lock()
		con.subscription = sub.Key // only now, since it lets the consumer acknowledge there
		for _, partition := range everywhere {
			if slices.Contains(partitions, partition) {
				pending = c.start(pending, partition, command)
			} else {
				pending = c.start(pending, partition, &state.Unsubscribe{Key: sub.Key})
			}
		}
		c.mu.Unlock()
		results, err := c.await(ctx, pending)
		if err != nil {
			return err
		}
		return firstRefusal(slices.DeleteFunc(results, absent))
	})
}

// trySubscribe asks every partition whether the command would succeed. Only those that are to hold the subscription need have its topic.
func (c *Connection) trySubscribe(ctx context.Context, command state.Subscribe, everywhere, holders []uint32) error {
	command.DryRun = true
	results, err := c.callEach(ctx, everywhere, &command)
	if err != nil {
		return err
	}
	for i, partition := range everywhere {
		if results[i].Status == state.Gone && !slices.Contains(holders, partition) {
			results[i] = state.Result{}
		}
	}
	return firstRefusal(results)
}

func absent(r state.Result) bool { return r.Status == state.NoSubscription }

// Unsubscribe deletes a durable subscription that has no open consumer, with its messages.
func (c *Connection) Unsubscribe(ctx context.Context, name string) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkName("a subscription's name", name); err != nil {
		return err
	}
	c.mu.Lock()
	key := state.DurableKey(c.clientID, name)
	c.mu.Unlock()
	return about(name, c.changeSubscription(ctx, key, nil, func(key string, everywhere []uint32) error {
		results, err := c.callEach(ctx, everywhere, &state.Unsubscribe{Key: key})
		if err != nil {
			return err
		}
		if results = slices.DeleteFunc(results, absent); len(results) == 0 {
			return ErrNoSubscription
		}
		return firstRefusal(results)
	}))
}

// changeSubscription runs change if the user may make a subscription into want, or delete it if
// that is nil. change gets the key under which it is stored, and want gets that key and its owner.
func (c *Connection) changeSubscription(ctx context.Context, key string, want *state.Subscription, change func(key string, everywhere []uint32) error) error {
	literal, err := c.literalKey(ctx, key, want)
	if err != nil {
		return err
	}
	stored, lost := cmp.Or(literal, key), false
	err = c.exclusively(ctx, stored, func(everywhere []uint32) error {
		if literal != "" {
			// Another user may have resumed it before the key was claimed.
			again, err := c.literalKey(ctx, key, want)
			if lost = err == nil && again == ""; again == "" {
				return err
			}
		}
		found, err := c.lookUp(ctx, stored)
		if err != nil {
			return err
		}
		if want != nil {
			want.Key = stored
		}
		if err := c.mayChange(found, want); err != nil {
			return err
		}
		return change(stored, everywhere)
	})
	if lost {
		return c.changeSubscription(ctx, key, want, change)
	}
	return err
}

// exclusively runs change, on all partitions, while no other connection changes the subscription with this key.
func (c *Connection) exclusively(ctx context.Context, key string, change func(everywhere []uint32) error) error {
	home := c.broker.cluster.Home(key)
	for {
		err := c.call(ctx, &state.Claim{Name: key}, home)
		if err == nil {
			break
		}
		if !errors.Is(err, ErrInUse) {
			return err
		}
		if err := pause(ctx); err != nil {
			return fmt.Errorf("%w: another connection is changing the subscription", ErrUnavailable)
		}
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.submit(home, &state.Release{Name: key}, nil)
	}()
	return change(c.broker.cluster.InitialPartitions())
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(retryPause):
		return nil
	}
}
