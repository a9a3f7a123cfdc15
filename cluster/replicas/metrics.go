package replicas

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage/vfs"
)

// Metrics are this node's own numbers. Counts start again when a replica is opened.
type Metrics struct {
	Replicas []ReplicaMetrics // those that are running, in order of group
	// Stopped are the node's other replicas, with only Group and DiskFree. A full disk may be why.
	Stopped []ReplicaMetrics
	// Groups counts the cluster's partitions and its metadata group, wherever they are.
	Groups uint32
	// DiskReserve is the free space below which sends are refused.
	DiskReserve int64
}

// ReplicaMetrics describes this node's replica of a partition or, as Group 0, of the metadata.
type ReplicaMetrics struct {
	Group uint32
	consensus.Status
	LogBytes int64 // zero for the metadata
	DiskFree int64 // -1 if it is not known, or the partition is in memory
	// Commit is from a leader's proposal until that is applied, and Sync is one write to the log. Both are in seconds.
	Commit, Sync prometheus.Histogram
	Followers    []FollowerMetrics // only on the leader
}

// FollowerMetrics is how far another replica lags.
type FollowerMetrics struct {
	Node      string // its name
	Reachable bool
	Behind    uint64 // log entries
}

// Metrics reads the node's numbers without asking any other node.
func (m *Manager) Metrics() Metrics {
	groups := m.config.Cache.Layout().Groups
	all := Metrics{Groups: uint32(len(groups)), DiskReserve: cmp.Or(m.config.DiskReserve, partition.DefaultDiskReserve)}
	for _, r := range m.Running() {
		s := r.Group.Status()
		one := ReplicaMetrics{Group: r.GroupID, Status: s, Commit: r.commits, Sync: r.syncs, DiskFree: m.diskFree(r.GroupID)}
		if files := r.Store.Messages; files != nil {
			one.LogBytes = files.Log.BytesAfter(0)
		}
		for _, p := range s.Peers {
			one.Followers = append(one.Followers, FollowerMetrics{
				Node: m.config.Peers.NameOf(meta.ParseReplicaID(p.Node).Node), Reachable: p.Reachable, Behind: s.LastIndex - min(p.Match, s.LastIndex),
			})
		}
		all.Replicas = append(all.Replicas, one)
	}
	for _, g := range groups {
		if _, holds := g.On(m.self); holds && !slices.ContainsFunc(all.Replicas, func(r ReplicaMetrics) bool { return r.Group == g.ID }) {
			all.Stopped = append(all.Stopped, ReplicaMetrics{Group: g.ID, DiskFree: m.diskFree(g.ID)})
		}
	}
	return all
}

func (m *Manager) diskFree(group uint32) int64 {
	c, g := &m.config, &m.config.Cache.Layout().Groups[group]
	free, err := cmp.Or(c.Storage.FS, vfs.OS).Free(string(c.Dir.ForReplica(g, m.self)))
	if err != nil || g.InMemory {
		return -1
	}
	return free
}

func newLatencyHistogram() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "latency_seconds", // the exporter gives the real name
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
	})
}
