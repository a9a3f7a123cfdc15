package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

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
	Health         Health

	Paused  bool   // the controller, by an operator
	Settled bool   // every group has the replicas that it should
	Waiting string // what holds the controller up, if anything

	Nodes          []NodeStatus // in order of name
	Metadata       PartitionStatus
	MetadataLeader string            // empty if none answered
	Partitions     []PartitionStatus // in order of ID
	Queues         []QueueStatus     // in order of name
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

// QueueStatus describes a queue, or a subscription if Topic is set.
type QueueStatus struct {
	Name      string // a subscription's key, if it has one
	Topic     string
	Partition uint32
	// Counted is false, and the numbers are zero, if the partition's leader did not answer.
	Counted   bool
	Ready     int64 // messages waiting for a consumer
	Held      int64 // delivered and not acknowledged
	Scheduled int64 // not due yet
	Consumers int64
	Bytes     int64
	Totals    state.Totals
}

// NodeName returns the name of the node with this ID, or else the ID.
func (s *Status) NodeName(id string) string {
	if i := slices.IndexFunc(s.Nodes, func(n NodeStatus) bool { return n.ID == id }); i >= 0 {
		return s.Nodes[i].Name
	}
	return id
}

const (
	statusTimeout = 2 * time.Second
	// absentTimeout is all that a node gets when gossip already sees it down.
	absentTimeout = 250 * time.Millisecond
)

// Status asks every node about itself and returns, within about two seconds,
// what those that answered know. It needs no quorum.
func (n *Node) Status(ctx context.Context) Status { return n.status(ctx, reportQueues) }

// BriefStatus is Status without Queues, Subscriptions and Unfinished, so its cost does not grow with them.
func (n *Node) BriefStatus(ctx context.Context) Status { return n.status(ctx, reportGroups) }

// NodeName returns the latest known name of the node with this ID, or else the ID.
func (n *Node) NodeName(id string) string {
	if m := n.joined(); m != nil {
		return m.nameOf(id)
	}
	return id
}

func (n *Node) status(ctx context.Context, kind requestKind) Status {
	s := Status{ID: n.ID(), Name: n.Name()}
	s.Health, _ = n.Health()
	self := NodeStatus{
		ID: s.ID, Name: s.Name, Address: n.self.Address, ClientAddress: n.self.ClientAddress, Alive: true,
		Zone: n.config.Zone, Priority: n.config.Priority, State: NodeActive,
	}
	m := n.joined()
	if m == nil {
		s.Nodes = []NodeStatus{self}
		return s
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	found := m.survey(ctx, kind)
	s.ClusterID, s.Paused = m.founding.ClusterID, found.layout.Paused
	s.ClusterVersion = found.layout.ClusterVersion
	s.Settled, s.Waiting = found.settled(!n.config.NoRebalance), found.obstacle(&n.config)
	groups := convert(found.layout.Groups, found.groupStatus)
	s.Metadata, s.MetadataLeader, s.Partitions = groups[0], groups[0].Leader, groups[1:]
	for _, node := range m.knownNodes(self, found.layout) {
		s.Nodes = append(s.Nodes, found.nodeStatus(node, &s))
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })

	if kind == reportQueues {
		s.Queues, s.Subscriptions = queueStatuses(m.recordedQueues(), s.Partitions, found.reports)
	}
	return s
}

// knownNodes joins the recorded nodes with those that gossip sees.
func (m *member) knownNodes(self NodeStatus, l *meta.Layout) map[string]NodeStatus {
	nodes := make(map[string]NodeStatus)
	for _, n := range l.Members {
		nodes[n.ID] = NodeStatus{ID: n.ID, Name: n.Name, Address: n.Address, Zone: n.Zone, Priority: int(n.Priority)}
	}
	peers, _ := m.gossip.Members()
	for _, p := range peers {
		if n, recorded := nodes[p.ID]; recorded || p.Alive && !l.HasRemoved(p.ID) {
			n.ID, n.Name, n.Address, n.ClientAddress = p.ID, p.Name, p.Address, p.ClientAddress
			nodes[p.ID] = n
		}
	}
	nodes[self.ID] = self
	return nodes
}

// nodeStatus completes n from the survey and from the groups in the status.
func (s *survey) nodeStatus(n NodeStatus, in *Status) NodeStatus {
	_, n.Alive = s.reports[n.ID]
	recorded, _ := s.layout.Member(n.ID)
	n.Supports = recorded.Supports
	switch {
	case recorded.State == meta.Removing || s.view.Nodes[n.ID] == placement.Replaced || s.layout.HasRemoved(n.ID):
		n.State = NodeRemoving
	case recorded.State == meta.Active:
		n.State = NodeActive
	case placement.Drained(s.layout, s.view, n.ID):
		n.State = NodeDrained
	default:
		n.State = NodeDraining
	}
	n.Voter = slices.Contains(in.Metadata.Replicas, n.ID)
	for _, p := range in.Partitions {
		if _, holds := s.layout.Groups[p.ID].On(n.ID); holds {
			n.Replicas++
		}
		if p.Leader == n.ID {
			n.Leads++
		}
	}
	return n
}

// recordedQueues returns the queues that this node has heard of.
func (m *member) recordedQueues() []*meta.Destination {
	return slices.Collect(m.node.Catalog().Destinations(message.Queue, ""))
}

// groupStatus takes every replica for a voter while no leader says otherwise.
func (s *survey) groupStatus(g meta.Group) PartitionStatus {
	leader, account := s.leader(&g)
	p := PartitionStatus{
		ID: g.ID, Name: g.Name, Wanted: g.Want, Allowed: slices.Clone(g.Allowed), Preferred: g.Preferred,
		Directory: g.Directory, InMemory: g.InMemory, Leader: leader.Node, Unfinished: account.unfinished,
	}
	for _, r := range g.Replicas {
		own, _ := s.reportOn(g.ID, r.ReplicaID)
		p.Term = max(p.Term, own.term)
		if own.fault != "" {
			p.Faults = append(p.Faults, ReplicaFault{Node: r.Node, Reason: own.fault})
		}
		if own.lost || r.State == meta.Lost {
			p.Missing = append(p.Missing, r.Node)
		} else if r.State == meta.Leaving {
			p.Leaving = append(p.Leaving, r.Node)
		}
		peer := peerReport{behind: account.applied}
		if i := slices.IndexFunc(account.peers, func(p peerReport) bool { return p.seat == r.ReplicaID }); i >= 0 {
			peer = account.peers[i]
		}
		if r.State == meta.Staying && g.ID == metadataGroup {
			p.Wanted++
		}
		switch {
		case r.State == meta.Lost:
		case !account.leading || r.ReplicaID == leader || peer.voter:
			p.Replicas = append(p.Replicas, r.Node)
		case r.State == meta.Staying:
			p.Joining = append(p.Joining, JoiningReplica{Node: r.Node, Behind: peer.behind, Installing: peer.installing})
		}
	}
	return p
}

// queueStatuses merges the recorded queues, some of which no partition has
// heard of yet, with the leaders' counts, which include temporary queues.
func queueStatuses(recorded []*meta.Destination, partitions []PartitionStatus, reports map[string]report) (queues, subscriptions []QueueStatus) {
	led := make(map[uint32]bool)
	type place struct {
		queue     string
		partition uint32
	}
	counted := make(map[place]bool)
	for _, p := range partitions {
		led[p.ID] = p.Leader != ""
		for _, q := range reports[p.Leader].queues {
			switch {
			case q.Partition != p.ID:
			case q.Topic != "":
				subscriptions = append(subscriptions, q)
			default:
				queues = append(queues, q)
				counted[place{q.Name, p.ID}] = true
			}
		}
	}
	for _, p := range recorded {
		if !counted[place{p.Name.Name, p.Partition}] {
			queues = append(queues, QueueStatus{Name: p.Name.Name, Partition: p.Partition, Counted: led[p.Partition]})
		}
	}
	byName := func(a, b QueueStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Partition, b.Partition))
	}
	slices.SortStableFunc(queues, byName)
	slices.SortStableFunc(subscriptions, byName)
	return queues, subscriptions
}
