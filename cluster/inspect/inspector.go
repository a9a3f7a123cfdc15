// Package inspect answers an operator's questions: the cluster's status, and the
// stats, consumers, transactions and messages that the partitions' leaders hold.
//
// Invariant: it changes nothing, and it works with the nodes that answer. A result
// says which parts are missing, by a flag or by an error beside the rest.
package inspect

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/peers"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/cluster/sessionpool"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
)

// Timeout is how long the status and the stats wait for other nodes.
const Timeout = 2 * time.Second

var (
	statsMethod        = rpc.PartitionMethod[partition.StatsQuery, []partition.DestinationStats]{Name: "inspect.stats"}
	refusalMethod      = rpc.PartitionMethod[message.Destination, state.Status]{Name: "inspect.refusal"}
	subscribersMethod  = rpc.PartitionMethod[state.Address, []partition.Subscriber]{Name: "inspect.subscribers"}
	transactionsMethod = rpc.PartitionMethod[state.Address, []partition.Transaction]{Name: "inspect.transactions"}
	transitsMethod     = rpc.PartitionMethod[state.Address, []state.OutboxCount]{Name: "inspect.transits"}
)

// Inspector is safe for concurrent use.
type Inspector struct {
	Pages

	Memory   *memory.Budget
	Peers    *peers.Directory
	Cache    *metacache.Cache
	RPC      *rpc.Endpoint
	Replicas *replicas.Manager
	Sessions *sessionpool.Pool
	Poller   *poll.Poller
	Resolver *catalog.Resolver
	Health   func() (readiness.Health, <-chan struct{})

	// The status shows or uses these settings of the node.
	Zone        string
	Priority    int
	RepairAfter time.Duration
	Rebalance   bool
}

// Serve makes the node answer Inspectors for the partitions that it leads.
func (in *Inspector) Serve() {
	replicas.HandleQuery(in.Replicas, in.RPC, statsMethod, partition.Queries.DestinationStats)
	replicas.HandleQuery(in.Replicas, in.RPC, subscribersMethod, partition.Queries.Subscribers)
	replicas.HandleQuery(in.Replicas, in.RPC, refusalMethod, partition.Queries.Refusal)
	in.servePages()
	replicas.HandleQuery(in.Replicas, in.RPC, transactionsMethod, func(q partition.Queries, _ state.Address) ([]partition.Transaction, error) { return q.Transactions() })
	replicas.HandleQuery(in.Replicas, in.RPC, transitsMethod, func(q partition.Queries, _ state.Address) ([]state.OutboxCount, error) { return q.Transits() })
}

// Resolve returns an address with its alias replaced, and the partitions that may
// hold what it names, in order. The zero address is in all partitions.
func (in *Inspector) Resolve(ctx context.Context, a state.Address) (_ state.Address, partitions []uint32, err error) {
	if err := in.RPC.AwaitOpen(ctx); err != nil {
		return a, nil, err
	}
	name := a.Destination
	switch {
	case a == state.Address{}:
		return a, in.Sessions.Partitions(), nil
	case name.Name == "" && a.Subscription != "" || name.Wildcard():
		return a, in.Cache.InitialPartitions(), nil
	case name.Temporary():
		return a, []uint32{in.Cache.Bootstrap().Home(name.Name)}, nil
	}
	d := in.Cache.Catalog().Lookup(name)
	if d == nil {
		if err := name.Validate(); err != nil {
			return a, nil, rpc.Refuse("%v", err)
		}
		if d, err = in.Resolver.Find(ctx, name); errors.Is(err, catalog.ErrNoDestination) {
			return a, nil, rpc.NotFound("there is no %s", name)
		} else if err != nil {
			return a, nil, err
		}
	}
	a.Destination = d.Name
	return a, []uint32{d.Partition}, nil
}

// Holders is Resolve for one queue, topic or subscription. For a subscription it returns only the partitions that have it.
func (in *Inspector) Holders(ctx context.Context, a state.Address) (state.Address, []uint32, error) {
	if a == (state.Address{}) {
		return a, nil, rpc.Refuse("name a queue, a topic or a subscription")
	}
	a, partitions, err := in.Resolve(ctx, a)
	if err != nil || a.Subscription == "" || len(partitions) == 1 {
		return a, partitions, err
	}
	found, err := statsMethod.CallEach(ctx, in.RPC, partitions, partition.StatsQuery{Address: a})
	partitions = slices.DeleteFunc(partitions, func(id uint32) bool { return len(found[id]) == 0 })
	if err == nil && len(partitions) == 0 {
		err = replicas.AsRefusal(partition.ErrNoSubscription)
	}
	return a, partitions, err
}

// collectRows asks the partitions of an address for lists, and joins them in order of partition.
// It waits for each leader until ctx ends, and after an error it has the lists that came.
func collectRows[A, Row any](ctx context.Context, in *Inspector, method rpc.PartitionMethod[state.Address, []A], a state.Address, row func(uint32, A) Row) (rows []Row, err error) {
	a, partitions, err := in.Resolve(ctx, a)
	if err != nil {
		return nil, err
	}
	lists, err := method.CallEach(ctx, in.RPC, partitions, a)
	for _, id := range partitions {
		for _, item := range lists[id] {
			rows = append(rows, row(id, item))
		}
	}
	return rows, err
}
