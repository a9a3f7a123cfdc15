package cluster

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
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
	Group     uint32
	Leading   bool
	Term      uint64
	Elections uint64 // the terms in which it has seen a leader
	Applied   uint64
	LogBytes  int64 // zero for the metadata
	DiskFree  int64 // -1 if it cannot be told, or the partition is in memory
	// Commit is from a leader's proposal until that is applied, and Sync each write to the log.
	Commit, Sync Histogram
	Followers    []FollowerMetrics // only on the leader
}

// FollowerMetrics is how far another replica lags.
type FollowerMetrics struct {
	Node      string // its name
	Reachable bool
	Behind    uint64 // log entries
}

// Histogram counts durations.
type Histogram struct {
	Count  uint64
	Sum    time.Duration
	Bounds []time.Duration // ascending
	Counts []uint64        // of those up to each bound, cumulatively
}

// Metrics reads the node's numbers without asking any other.
func (n *Node) Metrics() Metrics {
	all := Metrics{DiskReserve: cmp.Or(n.config.DiskReserve, partition.DefaultDiskReserve)}
	m := n.joined()
	if m == nil {
		return all
	}
	for _, r := range m.running() {
		s := r.group.Status()
		one := ReplicaMetrics{
			Group: r.id, Leading: s.Leading, Term: s.Term, Elections: s.Elections, Applied: s.Applied,
			Commit: r.commits.read(), Sync: r.syncs.read(), DiskFree: m.diskFree(r.id),
		}
		if files := r.store.messages; files != nil {
			one.LogBytes = files.Log.BytesAfter(0)
		}
		for _, p := range s.Peers {
			one.Followers = append(one.Followers, FollowerMetrics{
				Node: m.nameOf(meta.ParseReplicaID(p.Node).Node), Reachable: p.Reachable, Behind: s.LastIndex - min(p.Match, s.LastIndex),
			})
		}
		all.Replicas = append(all.Replicas, one)
	}
	for _, g := range m.layout().Groups {
		all.Groups++
		if _, holds := g.On(n.ID()); holds && !slices.ContainsFunc(all.Replicas, func(r ReplicaMetrics) bool { return r.Group == g.ID }) {
			all.Stopped = append(all.Stopped, ReplicaMetrics{Group: g.ID, DiskFree: m.diskFree(g.ID)})
		}
	}
	return all
}

func (m *member) diskFree(group uint32) int64 {
	c, g := &m.node.config, &m.layout().Groups[group]
	free, err := cmp.Or(c.fs, vfs.OS).Free(whereIs(g, c.DataDir, m.node.ID()))
	if err != nil || g.InMemory {
		return -1
	}
	return free
}

var latencyBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
}

// latencies takes observations without a lock or an allocation.
type latencies struct {
	sum     atomic.Int64
	buckets [len(latencyBounds) + 1]atomic.Uint64
}

func (l *latencies) observe(d time.Duration) {
	i, _ := slices.BinarySearch(latencyBounds[:], d)
	l.buckets[i].Add(1)
	l.sum.Add(int64(d))
}

func (l *latencies) read() Histogram {
	h := Histogram{Sum: time.Duration(l.sum.Load()), Bounds: slices.Clone(latencyBounds[:])}
	for i := range l.buckets {
		h.Count += l.buckets[i].Load()
		h.Counts = append(h.Counts, h.Count)
	}
	h.Counts = h.Counts[:len(h.Bounds)]
	return h
}
