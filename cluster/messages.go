package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

var (
	listTask = task[partition.Listing, partition.ListPage]{"list",
		func(_ context.Context, _ *member, r *replica, q partition.Listing) (partition.ListPage, error) {
			page, err := r.partition.List(q)
			return page, final(err)
		}}
	sweepTask = task[partition.Sweep, partition.Swept]{"sweep",
		func(ctx context.Context, _ *member, r *replica, s partition.Sweep) (partition.Swept, error) {
			swept, err := r.partition.Sweep(ctx, s)
			return swept, final(err)
		}}
	resetTask = task[state.Reset, nothing]{"reset",
		func(ctx context.Context, _ *member, r *replica, q state.Reset) (nothing, error) {
			return nothing(false), final(r.partition.Reset(ctx, q))
		}}
	unsubscribeTask = task[string, nothing]{"unsubscribe",
		func(ctx context.Context, _ *member, r *replica, key string) (nothing, error) {
			return nothing(false), final(r.partition.Unsubscribe(ctx, key))
		}}
)

// final turns the errors that no retry would mend into refusals.
func final(err error) error {
	switch {
	case errors.Is(err, partition.ErrNoSubscription):
		return missing("%v", err)
	case errors.Is(err, partition.ErrInvalid) || errors.Is(err, partition.ErrInUse) || errors.Is(err, partition.ErrPrepared):
		return refuse("%v", err)
	}
	return err
}

// holders is reach narrowed, for a subscription, to the partitions that have it.
func (n *Node) holders(ctx context.Context, a state.Address) (*member, state.Address, []uint32, error) {
	if a == (state.Address{}) {
		return nil, a, nil, refuse("name a queue, a topic or a subscription")
	}
	m, a, partitions, err := n.reach(ctx, a)
	if err != nil || a.Subscription == "" || len(partitions) == 1 {
		return m, a, partitions, err
	}
	found, err := collect(ctx, m, figuresTask, partitions, partition.FigureQuery{Address: a})
	partitions = slices.DeleteFunc(partitions, func(id uint32) bool { return len(found[id]) == 0 })
	if err == nil && len(partitions) == 0 {
		err = final(partition.ErrNoSubscription)
	}
	return m, a, partitions, err
}

// Listing asks for a page of messages.
type Listing struct {
	// Partition is zero, or the NextPartition of the page before.
	Partition uint32
	partition.Listing
}

// ListPage answers a Listing.
type ListPage struct {
	// Partition is where its messages are. NextPartition goes with Next.
	Partition, NextPartition uint32
	partition.ListPage
}

// List returns a page of a queue or a subscription. One with a wildcard is listed a partition at a time.
func (n *Node) List(ctx context.Context, q Listing) (page ListPage, err error) {
	m, address, partitions, err := n.holders(ctx, q.Address)
	if err != nil {
		return page, err
	}
	at, _ := slices.BinarySearch(partitions, q.Partition)
	if at == len(partitions) {
		return page, nil
	}
	q.Address, page.Partition, page.NextPartition = address, partitions[at], partitions[at]
	page.ListPage, err = listTask.on(ctx, m, page.Partition, q.Listing)
	if err == nil && !page.More && at+1 < len(partitions) {
		page.More, page.Next, page.NextPartition = true, state.Cursor{}, partitions[at+1]
	}
	return page, err
}

// Sweep purges, moves or redrives the messages that are there when it begins, up
// to its Limit, in steps between which other work goes on. While a target is
// full it waits. The counts hold after an error too, except that they miss a
// step whose answer was lost with its leader.
func (n *Node) Sweep(ctx context.Context, s partition.Sweep) (total partition.Swept, err error) {
	m, address, partitions, err := n.holders(ctx, s.Address)
	if err != nil {
		return total, err
	}
	if s.Address = address; s.Action == partition.Move {
		if s.Target, err = n.moveTarget(ctx, s.Target); err != nil {
			return total, err
		}
	}
	limit := s.Limit
	for _, id := range partitions {
		step := partition.Swept{More: true}
		for step.More && (limit <= 0 || total.Count < limit) {
			if s.From = step.Next; limit > 0 {
				s.Limit = limit - total.Count
			}
			if err = ctx.Err(); err == nil {
				total.Waiting = step.Waiting
				step, err = sweepTask.on(ctx, m, id, s)
			}
			if err != nil {
				total.More = true
				return total, err
			}
			total.Count, total.Skipped = total.Count+step.Count, total.Skipped+step.Skipped
		}
	}
	total.Waiting = false
	return total, nil
}

// moveTarget follows an alias. It creates a queue only as a client would, so that a misspelt name can be refused.
func (n *Node) moveTarget(ctx context.Context, name message.Destination) (message.Destination, error) {
	if err := name.Validate(); err != nil {
		return name, refuse("%v", err)
	}
	if name.Kind != message.Queue {
		return name, refuse("messages can be moved only to a queue, not to %s", name)
	}
	d, err := n.Open(ctx, name, true)
	switch {
	case errors.Is(err, ErrNoDestination):
		return name, missing("%v", err)
	case errors.Is(err, ErrTooManyDestinations):
		return name, refuse("%v", err)
	case err != nil:
		return name, err
	}
	return d.Name, nil
}

// Reset clears the totals or the history at an address.
func (n *Node) Reset(ctx context.Context, r state.Reset) error {
	m, address, partitions, err := n.holders(ctx, r.Address)
	if err == nil {
		r.Address = address
		_, err = collect(ctx, m, resetTask, partitions, r)
	}
	return err
}

// Unsubscribe deletes the subscription with a key, and its messages. It is refused while that has a consumer.
func (n *Node) Unsubscribe(ctx context.Context, key string) error {
	m, _, partitions, err := n.holders(ctx, state.Address{Subscription: key})
	if err == nil {
		_, err = collect(ctx, m, unsubscribeTask, partitions, key)
	}
	return err
}
