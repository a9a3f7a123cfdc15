package bootstrap

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo/parallel"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	promiseTimeout = 10 * time.Second // includes a synced write
	// A node that misses the announcement learns of the decision when it next asks.
	announceTimeout = 100 * time.Millisecond
)

// NewID returns a random identifier for a node or a cluster.
func NewID() string {
	var b [12]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// round takes the next step that the other nodes' answers allow, and returns
// the reason for waiting, if there is one to give.
func (b *Bootstrapper) round(ctx context.Context) string {
	before, _ := b.current()
	s := b.poll(ctx)
	if before.Phase == Promised {
		return b.reviewPromise(before, s)
	}
	others, reason := b.candidates(s)
	if reason != "" || !s.complete || ctx.Err() != nil {
		return reason
	}
	b.propose(ctx, others)
	return ""
}

// reviewPromise drops a promise that its proposer has given up. The poll must have
// begun after the promise was made: an earlier answer could predate the proposal.
func (b *Bootstrapper) reviewPromise(promise State, s answers) string {
	cluster := promise.Bootstrap.ClusterID
	proposer, answered := s.views[promise.Proposer]
	b.mu.Lock()
	defer b.mu.Unlock()
	if !answered {
		m := b.contacts[promise.Proposer]
		return fmt.Sprintf("waiting for %s at %s, which began to form the cluster, to say whether it did", m.Name, m.Address)
	}
	if !proposer.about(cluster) && b.state.Phase == Promised && b.state.about(cluster) {
		b.save(State{Phase: Fresh})
		watch.Wake(b.wake)
	}
	return ""
}

// candidates returns, in order of ID, the other nodes to create a cluster with,
// or the reason why this node must not propose one.
func (b *Bootstrapper) candidates(s answers) (others []gossip.Member, reason string) {
	mine := b.config.Settings
	if mine.Expect == 0 {
		return nil, s.explain("waiting for a cluster to join; this node creates none because expect is not set")
	}
	busy := ""
	for _, id := range slices.Sorted(maps.Keys(s.views)) {
		v := s.views[id]
		switch {
		case v.Expect == 0 && v.Phase == Fresh:
			continue
		case v.Expect != mine.Expect:
			return nil, fmt.Sprintf("cannot form a cluster: %s has expect %d and this node has %d", v.From.Name, v.Expect, mine.Expect)
		case v.Settings != mine:
			return nil, fmt.Sprintf("cannot form a cluster: %s has partitions %d and replicas %d, and this node has %d and %d",
				v.From.Name, v.Partitions, v.Replicas, mine.Partitions, mine.Replicas)
		case v.Phase != Fresh:
			busy = v.From.Name
		}
		others = append(others, v.From)
	}
	switch {
	case len(others)+1 < mine.Expect:
		return nil, s.explain(fmt.Sprintf("waiting for %d nodes to form a cluster and found %d", mine.Expect, len(others)+1))
	case len(s.silent) >= mine.Expect:
		return nil, s.explain("not forming a cluster while enough nodes are silent to have one of their own")
	case busy != "":
		return nil, fmt.Sprintf("waiting for %s to finish forming the cluster", busy)
	case len(others) > 0 && others[0].ID < b.config.Self.ID:
		return nil, fmt.Sprintf("waiting for %s to form the cluster", others[0].Name)
	}
	return others, ""
}

// propose asks all the others for promises, those beyond the expected number
// too, so that they cannot create a second cluster meanwhile.
func (b *Bootstrapper) propose(ctx context.Context, others []gossip.Member) {
	self := b.config.Self
	initial := []meta.Node{{ID: self.ID, Name: self.Name}}
	for _, m := range others[:b.config.Expect-1] {
		initial = append(initial, meta.Node{ID: m.ID, Name: m.Name})
	}
	proposal := meta.Plan(NewID(), initial, b.config.Partitions, b.config.Replicas)

	b.mu.Lock()
	fresh := b.state.Phase == Fresh
	if fresh {
		b.state = State{Phase: Proposing, Bootstrap: proposal, Proposer: self.ID}
	}
	b.mu.Unlock()
	if !fresh {
		return
	}

	promised := parallel.Map(others, func(m gossip.Member, _ int) bool {
		v, err := b.exchange(ctx, m.Address, promiseTimeout)
		return err == nil && v.From.ID == m.ID && v.Phase == Promised && v.about(proposal.ClusterID)
	})

	b.mu.Lock()
	if b.state.Phase == Proposing {
		if !slices.Contains(promised, false) {
			b.save(State{Phase: Decided, Bootstrap: proposal, Peers: others})
		} else {
			b.state = State{Phase: Fresh}
		}
	}
	b.mu.Unlock()
	parallel.ForEach(others, func(m gossip.Member, _ int) { _, _ = b.exchange(ctx, m.Address, announceTimeout) })
}
