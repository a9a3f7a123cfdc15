package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/partition/consensus"
)

// requestKind is the first byte of a call between members. Every kind is safe
// to repeat. A node answers a kind that it does not know with unsupported, and
// ignores bytes after the fields that it knows, so that releases can mix.
type requestKind uint8

const (
	reportGroups requestKind = iota + 1
	reportQueues             // the groups too
	peekQueues               // the recorded queues, as far as the node has applied
	takeStep                 // for the leader of a group
	// The rest are for the metadata leader.
	findDestination
	createDestination
	listDestinations
	describeNode
	awaitNews
	confirmLayout
	obeyOrder
)

type request struct {
	kind    requestKind
	version uint64 // of the caller's layout; call sets it

	destination message.Destination // only its kind, for a list
	partition   uint32              // for a new destination, or a step
	member      meta.Member
	since       uint32 // how many destinations the caller has
	step        placement.Step
	basis       uint64 // the index of the group's configuration on which the step was decided
	order       order
}

type outcome uint8

const (
	served    outcome = iota
	notLeader         // or no longer; a change may still take effect
	unsupported
	refused
	notFound
)

type reply struct {
	outcome    outcome
	reason     string       // why it was not served
	layout     *meta.Layout // if it is newer than the caller's
	placements []meta.Placement
	report     report
}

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
	seat                         meta.Seat
	voter, following, installing bool
	behind                       uint64
}

// call makes one attempt at a request, and learns the node's layout if that is newer. The node may be this one.
func (m *member) call(ctx context.Context, node string, q request) (reply, error) {
	q.version = m.layout().Version
	if node == m.node.ID() {
		return m.serve(ctx, q), nil
	}
	to, err := m.target(node)
	if err != nil {
		return reply{}, err
	}
	data, err := m.node.port.Call(ctx, to, transport.Calls, q.encode())
	if err != nil {
		return reply{}, err
	}
	p, err := decodeReply(data)
	if err == nil {
		m.adopt(p.layout)
	}
	return p, err
}

// answer is the far end of call.
func (m *member) answer(data []byte) ([]byte, error) {
	q, err := decodeRequest(data)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(m.node.ctx, maxAttemptTimeout)
	defer cancel()
	p := m.serve(ctx, q)
	if l := m.layout(); l.Version > q.version {
		p.layout = l
	}
	return p.encode(), nil
}

func (m *member) serve(ctx context.Context, q request) reply {
	switch q.kind {
	case reportGroups, reportQueues:
		return reply{report: m.report(q.kind == reportQueues)}
	case peekQueues:
		return reply{placements: m.recordedQueues()}
	case takeStep:
		if err := m.takeStep(ctx, q.partition, q.basis, q.step); err != nil {
			return reply{outcome: notLeader, reason: err.Error()}
		}
		return reply{}
	case findDestination, createDestination, listDestinations, describeNode, awaitNews, confirmLayout, obeyOrder:
		return m.serveAsLeader(ctx, q)
	}
	return reply{outcome: unsupported}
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
				seat: meta.ParseSeat(p.Node), voter: p.Voter, following: p.Reachable && p.Match > 0 && !p.Installing,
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

// gather returns the reports of those nodes that answer before ctx ends. One
// that gossip sees down gets less time.
func (m *member) gather(ctx context.Context, nodes []string, kind requestKind) map[string]report {
	var (
		wg      sync.WaitGroup
		mu      sync.Mutex
		reports = make(map[string]report)
	)
	brief, cancel := context.WithTimeout(ctx, absentTimeout)
	defer cancel()
	for _, node := range nodes {
		limit := ctx
		if peer, _ := m.gossip.Member(node); !peer.Alive {
			limit = brief
		}
		wg.Go(func() {
			if p, err := m.call(limit, node, request{kind: kind}); err == nil && p.outcome == served {
				mu.Lock()
				defer mu.Unlock()
				reports[node] = p.report
			}
		})
	}
	wg.Wait()
	return reports
}
