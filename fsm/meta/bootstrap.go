package meta

import (
	"cmp"
	"hash/fnv"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// Node is a member of the cluster. Its ID is its identity; names may repeat,
// as when a node that lost its disk returns with its old settings.
type Node struct {
	ID   string
	Name string
}

// Partition says where one of the initial partitions has its replicas at first.
type Partition struct {
	ID        uint32
	Replicas  []string // node IDs
	Preferred string   // the replica that should lead
}

// Bootstrap is the decision that creates a cluster. It is made once and never
// changes. Its slices are shared and must not be modified.
type Bootstrap struct {
	ClusterID  string
	Nodes      []Node
	Voters     []string    // of the metadata group; the first should lead
	Partitions []Partition // the initial partitions, with IDs from 1
	Replicas   int         // that each partition should have, once there are enough nodes
}

// Plan lays a new cluster out over its first nodes, of which there must be at
// least one. Replicas and leaders are spread evenly, and the order of the nodes
// does not matter.
func Plan(clusterID string, first []Node, partitions, replicas int) Bootstrap {
	nodes := slices.SortedFunc(slices.Values(first), func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	b := Bootstrap{ClusterID: clusterID, Nodes: nodes, Replicas: replicas}
	for _, n := range nodes[:voterCount(len(nodes))] {
		b.Voters = append(b.Voters, n.ID)
	}
	replicas = min(replicas, len(nodes))
	leads := make(map[string]int, len(nodes))
	for i := range partitions {
		p := Partition{ID: uint32(i + 1)}
		for r := range replicas {
			p.Replicas = append(p.Replicas, nodes[(i*replicas+r)%len(nodes)].ID)
		}
		p.Preferred = slices.MinFunc(p.Replicas, func(a, b string) int { return cmp.Compare(leads[a], leads[b]) })
		leads[p.Preferred]++
		b.Partitions = append(b.Partitions, p)
	}
	return b
}

// voterCount avoids four voters, which survive no more failures than three.
func voterCount(nodes int) int {
	if nodes == 4 {
		return 3
	}
	return min(nodes, 5)
}

// Includes reports whether the node is one of the first nodes.
func (b *Bootstrap) Includes(node string) bool {
	return slices.ContainsFunc(b.Nodes, func(n Node) bool { return n.ID == node })
}

// Home returns the initial partition that keeps the state named
// by key. Stored data depends on the result, so the hash must never change.
func (b *Bootstrap) Home(key string) uint32 {
	// All users' temporary destinations of one name share a partition, which can then tell whose the name is.
	unscoped, _ := message.Destination{Name: key}.Unscoped()
	h := fnv.New64a()
	_, _ = h.Write([]byte(unscoped.Name))
	// FNV's low bits depend only on the low bits of each byte.
	x := h.Sum64()
	x = (x ^ x>>32) * 0x9e3779b97f4a7c15
	return b.Partitions[(x>>32)%uint64(len(b.Partitions))].ID
}

// Code writes or reads b. Reading fails unless it is a usable layout. The enclosing format carries the version.
func (b *Bootstrap) Code(f *codec.Coder) {
	f.Fields(&b.ClusterID, codec.List(&b.Nodes, (*Node).code), &b.Voters, codec.List(&b.Partitions, (*Partition).code), &b.Replicas)
	nodes := make(map[string]bool)
	for _, n := range b.Nodes {
		nodes[n.ID] = true
	}
	complete := b.ClusterID != "" && b.Replicas > 0 && len(b.Partitions) > 0
	f.Check(complete && len(nodes) == len(b.Nodes) && distinctAmong(b.Voters, nodes), "incomplete bootstrap record")
	for i, p := range b.Partitions {
		f.Check(p.ID == uint32(i+1) && distinctAmong(p.Replicas, nodes), "bad initial partition")
	}
}

// distinctAmong reports whether ids is a non-empty set of known nodes.
func distinctAmong(ids []string, known map[string]bool) bool {
	set := slices.Compact(slices.Sorted(slices.Values(ids)))
	return len(ids) > 0 && len(set) == len(ids) && !slices.ContainsFunc(ids, func(id string) bool { return !known[id] })
}

func (n *Node) code(f *codec.Coder) {
	f.Fields(&n.ID, &n.Name)
	f.Check(n.ID != "", "node without an ID")
}

func (p *Partition) code(f *codec.Coder) {
	f.Fields(&p.ID, &p.Replicas, &p.Preferred)
	f.Check(slices.Contains(p.Replicas, p.Preferred), "preferred leader is not a replica")
}
