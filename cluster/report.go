package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
)

// report is a node's account of itself.
type report struct {
	draining bool                   // it is shutting down
	groups   map[uint32]groupReport // those in which it has a seat
	queues   []QueueStatus          // and subscriptions, of the partitions that it leads
}

type groupReport struct {
	seat  uint64
	fault string // why the replica is not running
	lost  bool   // for good

	term       uint64
	leading    bool
	applied    uint64
	unfinished int // transactions; only with the queues

	// Only from a leader.
	configuration uint64
	peers         []peerReport
}

type peerReport struct {
	seat                         meta.ReplicaID
	voter, following, installing bool
	behind                       uint64
}

func (m *member) report(withQueues bool) report {
	p := report{draining: m.node.leaving.Load(), groups: make(map[uint32]groupReport)}
	berths, _ := m.berths.get()
	if trouble, _ := m.keeper.trouble.get(); trouble != "" {
		for _, g := range m.layout().Groups {
			if r, holds := g.On(m.node.ID()); holds {
				p.groups[g.ID] = groupReport{seat: r.Number, fault: trouble} // unless it has a berth
			}
		}
	}
	for id, b := range berths {
		r := b.replica
		if r == nil {
			if b.fault != nil {
				p.groups[id] = groupReport{seat: b.seat.Number, fault: b.fault.Error(), lost: b.lost()}
			}
			continue
		}
		s := r.group.Status()
		g := groupReport{seat: b.seat.Number, term: s.Term, leading: s.Leading, applied: s.Applied, configuration: s.ConfigurationIndex}
		g.peers = convert(s.Peers, func(p consensus.Peer) peerReport {
			return peerReport{
				seat: meta.ParseReplicaID(p.Node), voter: p.Voter, following: p.Reachable && p.Match > 0 && !p.Installing,
				installing: p.Installing, behind: s.LastIndex - min(p.Match, s.LastIndex),
			}
		})
		// A leader that has just lost its place still leads here, but has no peers.
		g.leading = g.leading && len(s.Peers)+1 == len(s.Voters)+len(s.Nonvoters)
		if withQueues && g.leading && r.partition != nil {
			stats := r.partition.Stats()
			g.unfinished = stats.Unfinished
			for _, q := range slices.Concat(stats.Queues, stats.Subscriptions) {
				p.queues = append(p.queues, QueueStatus{
					Name: q.Name, Topic: q.Topic, Partition: id, Counted: true,
					Ready: int64(q.Ready), Held: int64(q.Held), Scheduled: int64(q.Scheduled),
					Consumers: int64(q.Consumers), Bytes: int64(q.Bytes), Totals: q.Totals,
				})
			}
		}
		p.groups[id] = g
	}
	return p
}

// gather returns the reports of those nodes that answer in time.
func (m *member) gather(ctx context.Context, nodes []string, kind requestKind) map[string]report {
	var mu sync.Mutex
	reports := make(map[string]report)
	m.visit(ctx, nodes, func(ctx context.Context, node string) {
		if p, err := m.call(ctx, node, request{kind: kind}); err == nil && p.outcome == served {
			mu.Lock()
			defer mu.Unlock()
			reports[node] = p.report
		}
	})
	return reports
}
