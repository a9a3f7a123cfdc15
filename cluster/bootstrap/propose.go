package bootstrap

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/meta"
)

const (
	pledgeTimeout = 10 * time.Second // includes a synced write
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
func (f *Bootstrapper) round(ctx context.Context) string {
	before, _ := f.current()
	s := f.survey(ctx)
	if before.Phase == Pledged {
		return f.settle(before, s)
	}
	others, reason := f.candidates(s)
	if reason != "" || !s.complete || ctx.Err() != nil {
		return reason
	}
	f.propose(ctx, others)
	return ""
}

// settle drops a pledge that its proposer has given up. The survey must have
// begun after the pledge was made: an earlier answer could predate the proposal.
func (f *Bootstrapper) settle(pledge State, s survey) string {
	cluster := pledge.Bootstrap.ClusterID
	proposer, answered := s.views[pledge.Proposer]
	f.mu.Lock()
	defer f.mu.Unlock()
	if !answered {
		m := f.contacts[pledge.Proposer]
		return fmt.Sprintf("waiting for %s at %s, which began to form the cluster, to say whether it did", m.Name, m.Address)
	}
	if !proposer.about(cluster) && f.state.Phase == Pledged && f.state.about(cluster) {
		f.save(State{Phase: Fresh})
		f.nudge()
	}
	return ""
}

// candidates returns, in order of ID, the other nodes to found a cluster with,
// or the reason why this node must not propose one.
func (f *Bootstrapper) candidates(s survey) (others []gossip.Member, reason string) {
	mine := f.config.Settings
	if mine.Expect == 0 {
		return nil, s.explain("waiting for a cluster to join; this node founds none because expect is not set")
	}
	busy := ""
	for _, v := range s.sorted() {
		switch {
		case v.Expect == 0 && v.Phase == Fresh:
			continue
		case v.Expect != mine.Expect:
			return nil, fmt.Sprintf("cannot form a cluster: %s has expect %d and this node has %d", v.from.Name, v.Expect, mine.Expect)
		case v.Settings != mine:
			return nil, fmt.Sprintf("cannot form a cluster: %s has partitions %d and replicas %d, and this node has %d and %d",
				v.from.Name, v.Partitions, v.Replicas, mine.Partitions, mine.Replicas)
		case v.Phase != Fresh:
			busy = v.from.Name
		}
		others = append(others, v.from)
	}
	switch {
	case len(others)+1 < mine.Expect:
		return nil, s.explain(fmt.Sprintf("waiting for %d nodes to form a cluster and found %d", mine.Expect, len(others)+1))
	case len(s.silent) >= mine.Expect:
		return nil, s.explain("not forming a cluster while enough nodes are silent to have one of their own")
	case busy != "":
		return nil, fmt.Sprintf("waiting for %s to finish forming the cluster", busy)
	case len(others) > 0 && others[0].ID < f.config.Self.ID:
		return nil, fmt.Sprintf("waiting for %s to form the cluster", others[0].Name)
	}
	return others, ""
}

// propose asks all the others for pledges, those beyond the number of founders
// too, so that they cannot found a second cluster meanwhile.
func (f *Bootstrapper) propose(ctx context.Context, others []gossip.Member) {
	self := f.config.Self
	founders := []meta.Node{{ID: self.ID, Name: self.Name}}
	for _, m := range others[:f.config.Expect-1] {
		founders = append(founders, meta.Node{ID: m.ID, Name: m.Name})
	}
	founding := meta.Plan(NewID(), founders, f.config.Partitions, f.config.Replicas)

	f.mu.Lock()
	fresh := f.state.Phase == Fresh
	if fresh {
		f.state = State{Phase: Proposing, Bootstrap: founding, Proposer: self.ID}
	}
	f.mu.Unlock()
	if !fresh {
		return
	}

	var pledges atomic.Int32
	each(others, func(m gossip.Member) {
		v, err := f.exchange(ctx, m.Address, pledgeTimeout)
		if err == nil && v.from.ID == m.ID && v.Phase == Pledged && v.about(founding.ClusterID) {
			pledges.Add(1)
		}
	})

	f.mu.Lock()
	if f.state.Phase == Proposing {
		if int(pledges.Load()) == len(others) {
			f.save(State{Phase: Decided, Bootstrap: founding, Peers: others})
		} else {
			f.state = State{Phase: Fresh}
		}
	}
	f.mu.Unlock()
	each(others, func(m gossip.Member) { _, _ = f.exchange(ctx, m.Address, announceTimeout) })
}

func each(members []gossip.Member, do func(gossip.Member)) {
	var wg sync.WaitGroup
	for _, m := range members {
		wg.Go(func() { do(m) })
	}
	wg.Wait()
}
