package admin

import (
	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// statusDocument keeps the published JSON apart from the cluster's own types,
// which are free to change.
func statusDocument(s cluster.Status, version string) api.Status {
	return api.Status{
		Node: s.Name, Version: version,
		Ready: s.Health.Ready, Cause: s.Health.Cause, Reason: s.Health.Reason,
		ClusterID: s.ClusterID, MetadataLeader: s.NodeName(s.MetadataLeader),
		Nodes: convert(s.Nodes, func(n cluster.NodeStatus) api.Node {
			return api.Node{Name: n.Name, ID: n.ID, Address: n.ClientAddress, ClusterAddress: n.Address, Alive: n.Alive}
		}),
		Partitions: convert(s.Partitions, func(p cluster.PartitionStatus) api.Partition {
			return api.Partition{
				ID: p.ID, Leader: s.NodeName(p.Leader), Term: p.Term,
				Replicas: convert(p.Replicas, s.NodeName), Missing: convert(p.Missing, s.NodeName),
			}
		}),
		Queues: convert(s.Queues, queueDocument),
	}
}

func queueDocument(q cluster.QueueStatus) api.Queue {
	queue := api.Queue{Name: q.Name, Partition: q.Partition}
	if q.Counted {
		queue.Counts = &api.Counts{Ready: q.Ready, InProcess: q.Held, Scheduled: q.Scheduled, Bytes: q.Bytes, Consumers: q.Consumers}
	}
	return queue
}

// convert never returns nil, which JSON would show as null.
func convert[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
