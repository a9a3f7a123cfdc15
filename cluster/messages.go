package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

var (
	listTask = task[partition.Listing, partition.ListPage]{"list",
		func(_ context.Context, _ *member, r *replica, q partition.Listing) (partition.ListPage, error) {
			page, err := r.partition.List(q)
			return page, final(err)
		}}
	resetTask = task[state.Reset, nothing]{"reset",
		func(ctx context.Context, _ *member, r *replica, q state.Reset) (nothing, error) {
			return nothing(false), final(r.partition.Reset(ctx, q))
		}}
	unsubscribeTask = task[string, nothing]{"unsubscribe",
		func(ctx context.Context, _ *member, r *replica, key string) (nothing, error) {
			return nothing(false), final(r.partition.Unsubscribe(ctx, key))
		}}
	reassignTask = task[state.Reassign, nothing]{"reassign",
		func(ctx context.Context, _ *member, r *replica, q state.Reassign) (nothing, error) {
			return nothing(false), final(r.partition.Reassign(ctx, q))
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
	found, err := collect(ctx, m, figuresTask, partitions, partition.StatsQuery{Address: a})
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

// List returns a page of a queue or a subscription. One with a wildcard,
// and what is on its way to any, is listed a partition at a time.
func (n *Node) List(ctx context.Context, q Listing) (page ListPage, err error) {
	m, address, partitions, err := n.holders(ctx, q.Address)
	if err != nil {
		return page, err
	}
	if q.Phase == state.PhaseIncoming {
		partitions = n.Partitions()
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

// Reassign gives a durable subscription to another user. It is refused while that has a consumer.
func (n *Node) Reassign(ctx context.Context, r state.Reassign) error {
	m, _, partitions, err := n.holders(ctx, state.Address{Subscription: r.Key})
	if err == nil {
		_, err = collect(ctx, m, reassignTask, partitions, r)
	}
	return err
}
