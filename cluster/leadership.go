package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

const (
	campaignPoll       = 10 * time.Millisecond
	campaignWindow     = 2 * time.Second // after which Raft's own timers have taken over
	preferredHeadStart = 150 * time.Millisecond
	reportTimeout      = 300 * time.Millisecond
	handOverTimeout    = 2 * time.Second
	// routineLag is how many entries a follower that keeps up may have yet to apply.
	routineLag = 32
	// steadyChecks is how often in a steady period a preferred leader is looked at.
	steadyChecks = 6
)

// campaign spares a starting cluster the election timeout, and spreads its
// leaders by letting each group's preferred node go first. It waits until a
// majority is up, since a lost round costs that timeout after all. A campaign
// begins with a pre-vote, so it cannot disturb a group that has a leader.
func (m *member) campaign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, campaignWindow)
	defer cancel()
	var (
		wg       sync.WaitGroup
		mu       sync.Mutex
		absent   = make(map[*replica]int) // how many more nodes make a majority
		replicas = make(map[string][]*replica)
	)
	for _, r := range m.running() {
		voters := r.group.Status().Voters
		absent[r] = len(voters)/2 + 1
		for _, voter := range voters {
			node := meta.ParseReplicaID(voter).Node
			replicas[node] = append(replicas[node], r)
		}
	}
	for node, shared := range replicas {
		wg.Go(func() {
			if !m.awaitNode(ctx, node) {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, r := range shared {
				if absent[r]--; absent[r] == 0 {
					wg.Go(func() { m.stand(ctx, r) })
				}
			}
		})
	}
	wg.Wait()
}

// awaitNode reports whether a node had its groups open before ctx ended.
func (m *member) awaitNode(ctx context.Context, node string) bool {
	for pause := campaignPoll; ; pause += campaignPoll / 2 {
		if _, err := m.call(ctx, node, request{kind: reportGroups}); err == nil {
			return true
		}
		if !clock.Sleep(ctx, pause) {
			return false
		}
	}
}

// stand lets the other replicas follow the preferred one in a group that has run
// before, where its log may be too short to win.
func (m *member) stand(ctx context.Context, r *replica) {
	hasRun := r.group.Status().LastIndex > 1
	if m.layout().Groups[r.id].Preferred == m.node.ID() || hasRun && clock.Sleep(ctx, preferredHeadStart) {
		r.group.Campaign()
	}
}

// standing is how long a group's preferred leader has kept up with this node.
type standing struct {
	term   uint64
	heir   meta.ReplicaID
	goal   uint64 // the index applied here at the last check
	checks int    // passed in a row
}

// handBack returns the lead of each group to its preferred node once that node
// has kept up for a steady period. A node that flaps therefore never gets it.
func (m *member) handBack(ctx context.Context) {
	standings := make(map[uint32]standing)
	for awaitBeat(ctx, m.node.config.steadyPeriod/steadyChecks) {
		for _, r := range m.running() {
			g := m.layout().Groups[r.id]
			heir, _ := g.On(g.Preferred)
			status, last := r.group.Status(), standings[r.id]
			now := standing{term: status.Term, heir: heir.ReplicaID, goal: status.Applied}
			if status.Leading && status.Term == last.term && now.heir == last.heir && slices.ContainsFunc(status.Peers, func(p consensus.Peer) bool {
				return p.Node == heir.String() && p.Voter && p.Reachable && p.Match >= last.goal
			}) {
				now.checks = last.checks + 1
			}
			if now.checks >= steadyChecks && m.returnLead(ctx, r, heir.ReplicaID, last.goal) {
				now.checks = 0
			}
			standings[r.id] = now
		}
	}
}

// returnLead reports whether it tried. Having the log is not enough: a node that
// is still applying it would keep clients waiting.
func (m *member) returnLead(ctx context.Context, r *replica, to meta.ReplicaID, goal uint64) bool {
	asking, cancel := context.WithTimeout(ctx, m.node.config.steadyPeriod)
	defer cancel()
	p, err := m.call(asking, to.Node, request{kind: reportGroups})
	if err != nil || p.report.draining || p.report.groups[r.id].applied < goal || m.layout().Groups[r.id].Preferred != to.Node {
		return false
	}
	_ = m.transfer(ctx, r, to.String()) // it is tried again after another steady period
	return true
}

// handOver gives away every group that this node leads, spreading them over the
// nodes that stay.
func (m *member) handOver() {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	heirs := make(map[*replica][]meta.ReplicaID)
	applied := make(map[*replica]uint64)
	var nodes []string
	for _, r := range m.running() {
		applied[r] = r.group.Status().Applied
		for _, p := range r.group.Status().Peers {
			if p.Voter && p.Reachable {
				seat := meta.ParseReplicaID(p.Node)
				heirs[r], nodes = append(heirs[r], seat), append(nodes, seat.Node)
			}
		}
	}
	asking, done := context.WithTimeout(ctx, reportTimeout)
	defer done()
	reports := m.gather(asking, slices.Compact(slices.Sorted(slices.Values(nodes))), reportGroups)
	leads := make(map[string]int)
	for node, p := range reports {
		for id, g := range p.groups {
			if g.leading && id != metadataGroup {
				leads[node]++
			}
		}
	}
	duty := func(s meta.ReplicaID) meta.NodeState {
		n, _ := m.layout().Member(s.Node)
		return n.State
	}
	var wg sync.WaitGroup
	for r, candidates := range heirs {
		candidates = slices.DeleteFunc(candidates, func(s meta.ReplicaID) bool {
			p, answered := reports[s.Node]
			return !answered || p.draining
		})
		if len(candidates) == 0 {
			continue
		}
		// A node that has just restarted has the fewest leads, but may still be applying its log.
		backlog := func(s meta.ReplicaID) uint64 {
			return (applied[r] - min(applied[r], reports[s.Node].groups[r.id].applied)) / routineLag
		}
		slices.SortFunc(candidates, func(a, b meta.ReplicaID) int {
			return cmp.Or(cmp.Compare(duty(a), duty(b)), cmp.Compare(backlog(a), backlog(b)), cmp.Compare(leads[a.Node], leads[b.Node]))
		})
		if r.id != metadataGroup {
			leads[candidates[0].Node]++
		}
		wg.Go(func() {
			for _, to := range candidates {
				if ctx.Err() != nil || m.transfer(ctx, r, to.String()) == nil {
					return
				}
			}
		})
	}
	wg.Wait()
}

func (m *member) transfer(ctx context.Context, r *replica, seat string) error {
	err, to := r.group.Transfer(ctx, seat), m.nameOf(meta.ParseReplicaID(seat).Node)
	if err != nil {
		m.logger.Debug("kept the lead", "group", groupName(r.id), "to", to, "error", err)
	} else {
		m.logger.Info("handed over the lead", "group", groupName(r.id), "to", to)
	}
	return err
}
