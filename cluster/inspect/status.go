package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/state"
)

// Status is the cluster as one node sees it. Nodes are referred to by ID.
type Status struct {
	ID, Name       string // of that node
	ClusterID      string
	ClusterVersion format.Version // zero until it has a cluster
	Health         readiness.Health

	Paused  bool   // the controller, by an operator
	Settled bool   // every group has the replicas that it should
	Waiting string // what holds the controller up, if anything

	Nodes      []NodeStatus // in order of name
	Metadata   PartitionStatus
	Partitions []PartitionStatus // in order of ID
	Queues     []QueueStatus     // in order of name
	// Subscriptions is in order of topic and name. One with a wildcard appears
	// once for each partition that it spans.
	Subscriptions []QueueStatus
}

// NodeStatus describes one node. Its addresses are empty if it was never seen.
type NodeStatus struct {
	ID, Name        string
	Address         string // cluster port
	ClientAddress   string
	Alive           bool // it answered just now
	Zone            string
	Priority        int
	State           string         // one of the Node constants
	Replicas, Leads int            // of partitions
	Voter           bool           // of the metadata group
	Supports        format.Version // the highest cluster version, or zero if it has not said
}

// The states of a node.
const (
	NodeActive   = "active"
	NodeDraining = "draining"
	NodeDrained  = "drained" // it has given up all that other nodes can take
	NodeRemoving = "removing"
)

// JoiningReplica is a replica that has no vote yet.
type JoiningReplica struct {
	Node       string
	Behind     uint64 // log entries
	Installing bool   // it is being sent a snapshot
}

// ReplicaFault says why a node's replica is not running.
type ReplicaFault struct{ Node, Reason string }

// PartitionStatus describes one partition.
type PartitionStatus struct {
	ID        uint32
	Leader    string // empty if none answered
	Term      uint64
	Name      string   // empty in the pool
	Wanted    int      // replicas
	Allowed   []string // names of nodes; none means any
	Directory string   // where its nodes keep it, if not in their data directories
	InMemory  bool
	Preferred string   // the node that should lead
	Replicas  []string // the voters
	Joining   []JoiningReplica
	Leaving   []string
	Faults    []ReplicaFault
	// Missing lists the nodes whose copy is damaged or gone, until it has been replaced.
	Missing []string
	// Unfinished counts transactions that are prepared, or decided and not yet finished everywhere.
	Unfinished int
}

// QueueStatus describes a queue or a subscription.
type QueueStatus = replicas.QueueStatus

// NodeName returns the name of the node with this ID, or else the ID.
func (s *Status) NodeName(id string) string {
	if i := slices.IndexFunc(s.Nodes, func(n NodeStatus) bool { return n.ID == id }); i >= 0 {
		return s.Nodes[i].Name
	}
	return id
}

// Status asks every node about itself and returns, within about two seconds,
// what those that answered know. It needs no quorum.
func (in *Inspector) Status(ctx context.Context) Status { return in.status(ctx, replicas.ReportQueues) }

// BriefStatus is Status without Queues, Subscriptions and Unfinished, so its cost does not grow with them.
func (in *Inspector) BriefStatus(ctx context.Context) Status {
	return in.status(ctx, replicas.ReportGroups)
}

func (in *Inspector) status(ctx context.Context, method replicas.ReportMethod) Status {
	s := Status{ID: in.Peers.Self.ID, Name: in.Peers.Self.Name}
	s.Health, _ = in.Health()
	self := NodeStatus{
		ID: s.ID, Name: s.Name, Address: in.Peers.Self.Address, ClientAddress: in.Peers.Self.ClientAddress, Alive: true,
		Zone: in.Zone, Priority: in.Priority, State: NodeActive,
	}
	if !in.RPC.IsOpen() {
		s.Nodes = []NodeStatus{self}
		return s
	}
	found := in.Poller.Poll(ctx, method, Timeout)
	s.ClusterID, s.ClusterVersion, s.Paused = in.Cache.Bootstrap().ClusterID, found.Layout.ClusterVersion, found.Layout.Paused
	s.Settled, s.Waiting = found.Settled(in.Rebalance), found.Obstacle(in.RepairAfter)
	s.Metadata = groupStatus(found, found.Layout.Groups[meta.MetadataGroup])
	for _, g := range found.Layout.Groups[1:] {
		s.Partitions = append(s.Partitions, groupStatus(found, g))
	}
	for _, node := range knownNodes(self, found.Layout, in.Peers.Gossiped()) {
		s.Nodes = append(s.Nodes, nodeStatus(found, node, &s))
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	if method == replicas.ReportQueues {
		recorded := slices.Collect(in.Cache.Catalog().Destinations(message.Queue, ""))
		s.Queues, s.Subscriptions = queueStatuses(recorded, s.Partitions, found.Reports)
	}
	return s
}

// knownNodes joins the recorded nodes with those that gossip sees.
func knownNodes(self NodeStatus, l *meta.Layout, gossiped []gossip.Member) map[string]NodeStatus {
	nodes := make(map[string]NodeStatus)
	for _, n := range l.Members {
		nodes[n.ID] = NodeStatus{ID: n.ID, Name: n.Name, Address: n.Address, Zone: n.Zone, Priority: int(n.Priority)}
	}
	for _, p := range gossiped {
		if n, recorded := nodes[p.ID]; recorded || p.Alive && !l.HasRemoved(p.ID) {
			n.ID, n.Name, n.Address, n.ClientAddress = p.ID, p.Name, p.Address, p.ClientAddress
			nodes[p.ID] = n
		}
	}
	nodes[self.ID] = self
	return nodes
}

// nodeStatus completes n from a poll and from the groups in the status.
func nodeStatus(s *poll.Result, n NodeStatus, in *Status) NodeStatus {
	_, n.Alive = s.Reports[n.ID]
	recorded, _ := s.Layout.Member(n.ID)
	n.Supports = recorded.Supports
	switch {
	case recorded.State == meta.Removing || s.View.Nodes[n.ID] == placement.Replaced || s.Layout.HasRemoved(n.ID):
		n.State = NodeRemoving
	case recorded.State == meta.Active:
		n.State = NodeActive
	case placement.Drained(s.Layout, s.View, n.ID):
		n.State = NodeDrained
	default:
		n.State = NodeDraining
	}
	n.Voter = slices.Contains(in.Metadata.Replicas, n.ID)
	for _, p := range in.Partitions {
		if _, holds := s.Layout.Groups[p.ID].On(n.ID); holds {
			n.Replicas++
		}
		if p.Leader == n.ID {
			n.Leads++
		}
	}
	return n
}

// groupStatus describes a group. It counts every replica as a voter unless a leader says otherwise.
func groupStatus(s *poll.Result, g meta.Group) PartitionStatus {
	leader, report := s.Leader(&g)
	p := PartitionStatus{
		ID: g.ID, Name: g.Name, Wanted: g.Want, Allowed: slices.Clone(g.Allowed), Preferred: g.Preferred,
		Directory: g.Directory, InMemory: g.InMemory, Leader: leader.Node, Unfinished: report.Unfinished,
	}
	for _, r := range g.Replicas {
		own, _ := s.ReportOn(g.ID, r.ReplicaID)
		p.Term = max(p.Term, own.Term)
		if own.Fault != "" {
			p.Faults = append(p.Faults, ReplicaFault{Node: r.Node, Reason: own.Fault})
		}
		if own.Lost || r.State == meta.Lost {
			p.Missing = append(p.Missing, r.Node)
		} else if r.State == meta.Leaving {
			p.Leaving = append(p.Leaving, r.Node)
		}
		peer := replicas.PeerReport{Behind: report.Applied}
		if i := slices.IndexFunc(report.Peers, func(p replicas.PeerReport) bool { return p.ID == r.ReplicaID }); i >= 0 {
			peer = report.Peers[i]
		}
		if r.State == meta.Staying && g.ID == meta.MetadataGroup {
			p.Wanted++
		}
		switch {
		case r.State == meta.Lost:
		case !report.Leading || r.ReplicaID == leader || peer.Voter:
			p.Replicas = append(p.Replicas, r.Node)
		case r.State == meta.Staying:
			p.Joining = append(p.Joining, JoiningReplica{Node: r.Node, Behind: peer.Behind, Installing: peer.Installing})
		}
	}
	return p
}

// queueStatuses merges the recorded queues, some of which no partition has
// heard of yet, with the leaders' counts, which include temporary queues.
func queueStatuses(recorded []*meta.Destination, partitions []PartitionStatus, reports map[string]replicas.Report) (queues, subscriptions []QueueStatus) {
	led := make(map[uint32]bool)
	counted, queues := make(map[queueIn]bool, len(recorded)), slices.Grow(queues, len(recorded))
	for _, p := range partitions {
		led[p.ID] = p.Leader != ""
		for _, q := range reports[p.Leader].Queues {
			switch {
			case q.Partition != p.ID:
			case q.Topic != "":
				subscriptions = append(subscriptions, q)
			default:
				queues = append(queues, q)
				counted[queueIn{q.Name, p.ID}] = true
			}
		}
	}
	for _, p := range recorded {
		if !counted[queueIn{p.Name.Name, p.Partition}] {
			queues = append(queues, QueueStatus{QueueStats: state.QueueStats{Name: p.Name.Name}, Partition: p.Partition, Counted: led[p.Partition]})
		}
	}
	byName := func(a, b *QueueStatus) int {
		return cmp.Or(strings.Compare(a.Topic, b.Topic), strings.Compare(a.Name, b.Name), cmp.Compare(a.Partition, b.Partition))
	}
	return sortedRows(queues, byName), sortedRows(subscriptions, byName)
}
