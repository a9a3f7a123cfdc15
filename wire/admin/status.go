package admin

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// statusRowMemory is what a queue takes in an answer: its document, and its JSON in a buffer that grows.
const statusRowMemory = 1 << 10

func (s *clusterRoutes) status(c *Call, q api.StatusQuery) (api.Status, error) {
	if q.Brief {
		return statusDocument(s.Inspector.BriefStatus(c), s.version), nil
	}
	if rows := s.lists.size(); rows >= manyDestinations {
		if err := c.reserve(statusRowMemory * min(rows, cmp.Or(2*q.Limit, rows))); err != nil {
			return api.Status{}, err
		}
	}
	whole := s.lists.status(c)
	queues, subscriptions := len(whole.Queues), len(whole.Subscriptions)
	whole.Queues, whole.Subscriptions = deepest(whole.Queues, q.Limit), deepest(whole.Subscriptions, q.Limit)
	document := statusDocument(whole, s.version)
	document.QueuesOmitted, document.SubscriptionsOmitted = queues-len(whole.Queues), subscriptions-len(whole.Subscriptions)
	return document, nil
}

// deepest returns the limit of queues with the most messages, in their order. A limit of zero is all.
func deepest(all []inspect.QueueStatus, limit int) []inspect.QueueStatus {
	if limit == 0 || len(all) <= limit {
		return all
	}
	chosen := greatestFirst(len(all), func(i int) int64 { return int64(all[i].Ready + all[i].Held + all[i].Scheduled) })[:limit]
	slices.Sort(chosen)
	return convert(chosen, func(i int) inspect.QueueStatus { return all[i] })
}

// listsCache lets the callers of a large cluster's status share its lists of queues and subscriptions.
type listsCache struct {
	*Cluster
	rows atomic.Int64 // in the last lists

	mu     sync.Mutex
	latest inspect.Status
	reuse  time.Time // until when its lists are served without a new poll
}

// size returns about how many rows the lists have.
func (l *listsCache) size() int { return max(int(l.rows.Load()), l.Node.Catalog().Count()) }

// status returns read-only lists, which may be a few seconds old if they are long. The rest is always new.
func (l *listsCache) status(ctx context.Context) inspect.Status {
	if l.size() < manyDestinations {
		return l.poll(ctx)
	}
	var s inspect.Status
	var asking sync.WaitGroup
	asking.Go(func() { s = l.Inspector.BriefStatus(ctx) })
	lists := l.recent(ctx)
	asking.Wait()
	s.Queues, s.Subscriptions = lists.Queues, lists.Subscriptions
	return s
}

func (l *listsCache) recent(ctx context.Context) inspect.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	if began := time.Now(); !began.Before(l.reuse) {
		l.latest = l.poll(context.WithoutCancel(ctx)) // others share the result
		l.reuse = time.Now().Add(reuseOf(l.size(), time.Since(began)))
	}
	return l.latest
}

func (l *listsCache) poll(ctx context.Context) inspect.Status {
	s := l.Inspector.Status(ctx)
	l.rows.Store(int64(len(s.Queues) + len(s.Subscriptions)))
	return s
}

// statusDocument keeps the published JSON apart from the cluster's own types,
// which are free to change.
func statusDocument(s inspect.Status, version string) api.Status {
	partition := func(p inspect.PartitionStatus) api.Partition { return partitionDocument(p, s.NodeName) }
	return api.Status{
		Node: s.Name, NodeID: s.ID, Version: version,
		Ready: s.Health.Ready, Cause: s.Health.Cause, Reason: s.Health.Reason,
		ClusterID: s.ClusterID, ClusterVersion: int(s.ClusterVersion), MetadataLeader: s.NodeName(s.Metadata.Leader),
		Nodes:         convert(s.Nodes, nodeDocument),
		Partitions:    convert(s.Partitions, partition),
		Queues:        convert(s.Queues, queueDocument),
		Subscriptions: convert(s.Subscriptions, subscriptionDocument),
		Metadata:      partition(s.Metadata),
		Controller:    api.Controller{Paused: s.Paused, Settled: s.Settled, Waiting: s.Waiting},
	}
}

func nodeDocument(n inspect.NodeStatus) api.Node {
	return api.Node{
		Name: n.Name, ID: n.ID, Address: n.ClientAddress, ClusterAddress: n.Address, Alive: n.Alive,
		State: n.State, Zone: n.Zone, Priority: n.Priority, Replicas: n.Replicas, Leads: n.Leads, MetadataVoter: n.Voter,
		MaxClusterVersion: int(n.Supports),
	}
}

func partitionDocument(p inspect.PartitionStatus, name func(id string) string) api.Partition {
	return api.Partition{
		ID: p.ID, Leader: name(p.Leader), Term: p.Term,
		Replicas: convert(p.Replicas, name), Missing: convert(p.Missing, name),
		Name: p.Name, WantedReplicas: p.Wanted, AllowedNodes: append([]string{}, p.Allowed...), PreferredLeader: name(p.Preferred),
		Joining: convert(p.Joining, func(j inspect.JoiningReplica) api.Joining {
			return api.Joining{Node: name(j.Node), EntriesBehind: j.Behind, InstallingSnapshot: j.Installing}
		}),
		Leaving:   convert(p.Leaving, name),
		Faults:    convert(p.Faults, func(f inspect.ReplicaFault) api.Fault { return api.Fault{Node: name(f.Node), Reason: f.Reason} }),
		Directory: p.Directory, InMemory: p.InMemory,
	}
}

func queueDocument(q inspect.QueueStatus) api.Queue {
	queue := api.Queue{Name: q.Name, Partition: q.Partition}
	if q.Counted {
		queue.Counts = &api.Counts{Ready: int64(q.Ready), InProcess: int64(q.Held), Scheduled: int64(q.Scheduled), Bytes: int64(q.Bytes), Consumers: int64(q.Consumers)}
		queue.Totals = new(totalsDocument(q.Totals))
	}
	return queue
}

func subscriptionDocument(q inspect.QueueStatus) api.Subscription {
	queue := queueDocument(q)
	clientID, name := session.SubscriptionName(q.Name)
	return api.Subscription{Topic: q.Topic, Name: name, ClientID: clientID, Partition: q.Partition, Counts: queue.Counts, Totals: queue.Totals}
}

// convert never returns nil, which JSON would show as null.
func convert[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
