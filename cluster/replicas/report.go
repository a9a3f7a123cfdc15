package replicas

import (
	"context"
	"slices"
	"time"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

// ReportMethod asks a node for its Report.
type ReportMethod = rpc.Method[rpc.None, Report]

// ReportGroups leaves out the queues and the unfinished transactions. ReportQueues has all.
var (
	ReportGroups = ReportMethod{Name: "replicas.groups", SkipCatalog: true}
	ReportQueues = ReportMethod{Name: "replicas.queues"}
)

// Report is what a node says about its replicas.
type Report struct {
	Draining bool                   // it is shutting down
	Groups   map[uint32]GroupReport // those of which it has a replica
	Queues   []QueueStatus          // and subscriptions, of the partitions that it leads
}

// GroupReport describes one replica.
type GroupReport struct {
	Number uint64 // of its meta.ReplicaID
	Fault  string // why it is not running
	Lost   bool   // it will never run again

	Term, Applied uint64
	Leading       bool

	// Only a leader gives these.
	Unfinished    int    // transactions
	Configuration uint64 // the log index of the group's list of members
	Peers         []PeerReport
}

// PeerReport is a leader's view of another replica.
type PeerReport struct {
	ID                           meta.ReplicaID
	Voter, Following, Installing bool
	Behind                       uint64 // log entries
}

// QueueStatus describes a queue, or a subscription if Topic is set.
type QueueStatus struct {
	state.QueueStats
	Partition uint32
	// Counted is false, and the numbers are zero, if the partition's leader did not answer.
	Counted bool
}

// Serve makes the node answer ReportGroups and ReportQueues.
func (m *Manager) Serve(e *rpc.Endpoint) {
	ReportGroups.Handle(e, func(context.Context, rpc.None) (Report, error) { return m.report(false), nil })
	ReportQueues.Handle(e, func(context.Context, rpc.None) (Report, error) { return m.report(true), nil })
}

// Gather returns, by node, the reports of those nodes that answer within the timeout.
func Gather(ctx context.Context, e *rpc.Endpoint, method ReportMethod, nodes []string, timeout time.Duration) map[string]Report {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reports := make(map[string]Report)
	for _, answer := range method.CallEach(ctx, e, nodes, rpc.None{}) {
		if answer.Err == nil {
			reports[answer.Node] = answer.Value
		}
	}
	return reports
}

// SetDraining makes all later reports say that the node is shutting down, so that no other node gives it a lead.
func (m *Manager) SetDraining() { m.draining.Store(true) }

func (m *Manager) report(withQueues bool) Report {
	report := Report{Draining: m.draining.Load(), Groups: make(map[uint32]GroupReport)}
	if fault, _ := m.dirFault.Get(); fault != "" {
		for _, g := range m.config.Cache.Layout().Groups {
			if r, holds := g.On(m.self); holds {
				report.Groups[g.ID] = GroupReport{Number: r.Number, Fault: fault} // replaced below if it has a slot
			}
		}
	}
	for group, s := range m.currentSlots() {
		r := s.replica
		if r == nil {
			if s.fault != nil {
				report.Groups[group] = GroupReport{Number: s.id.Number, Fault: s.fault.Error(), Lost: s.lost()}
			}
			continue
		}
		status := r.Group.Status()
		g := GroupReport{Number: s.id.Number, Term: status.Term, Applied: status.Applied, Configuration: status.ConfigurationIndex}
		// A leader that has just been removed from its group still says that it leads, but has no peers.
		g.Leading = status.Leading && len(status.Peers)+1 == len(status.Voters)+len(status.Nonvoters)
		for _, p := range status.Peers {
			g.Peers = append(g.Peers, PeerReport{
				ID: meta.ParseReplicaID(p.Node), Voter: p.Voter, Following: p.Reachable && p.Match > 0 && !p.Installing,
				Installing: p.Installing, Behind: status.LastIndex - min(p.Match, status.LastIndex),
			})
		}
		if withQueues && g.Leading && r.Partition != nil {
			stats := r.Partition.Queries.Stats()
			g.Unfinished = stats.Unfinished
			for _, q := range slices.Concat(stats.Queues, stats.Subscriptions) {
				report.Queues = append(report.Queues, QueueStatus{QueueStats: q, Partition: group, Counted: true})
			}
		}
		report.Groups[group] = g
	}
	return report
}
