package admin

import (
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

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
