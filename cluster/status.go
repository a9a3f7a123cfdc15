package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

// Status is the cluster as one node sees it. Nodes are referred to by ID.
type Status struct {
	ID, Name  string // of that node
	ClusterID string
	Health    Health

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
	State           string // one of the Node constants
	Replicas, Leads int    // of partitions
	Voter           bool   // of the metadata group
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
	Preferred string   // the node that should lead
	Replicas  []string // the voters
	Joining   []JoiningReplica
	Leaving   []string
	Faults    []ReplicaFault
	// Missing lists the Replicas that are alive but have lost their copy.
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
func (n *Node) Status(ctx context.Context) Status {
	s := Status{ID: n.ID(), Name: n.Name()}
	s.Health, _ = n.Health()
	self := NodeStatus{ID: s.ID, Name: s.Name, Address: n.self.Address, ClientAddress: n.self.ClientAddress, Alive: true}
	m := n.joined()
	if m == nil {
		s.Nodes = []NodeStatus{self}
		return s
	}
	s.ClusterID = m.founding.ClusterID
	nodes := m.knownNodes()
	nodes[self.ID] = self
	reports, queues := m.survey(ctx, nodes)
	for id, node := range nodes {
		_, node.Alive = reports[id]
		s.Nodes = append(s.Nodes, node)
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	groups := groupsOf(m.founding)
	s.MetadataLeader = groupStatus(groups[0], reports).Leader
	for _, p := range groups[1:] {
		s.Partitions = append(s.Partitions, groupStatus(p, reports))
	}
	s.Queues, s.Subscriptions = queueStatuses(queues, s.Partitions, reports)
	return s
}

// knownNodes joins the recorded nodes with what gossip knows, which includes Alive.
func (m *member) knownNodes() map[string]NodeStatus {
	recorded := slices.Clone(m.founding.Nodes)
	_ = m.catalog.read(func(s *meta.State) { recorded = append(recorded, s.Nodes()...) })
	nodes := make(map[string]NodeStatus)
	for _, n := range recorded {
		nodes[n.ID] = NodeStatus{ID: n.ID, Name: n.Name}
	}
	peers, _ := m.gossip.Members()
	for _, p := range peers {
		nodes[p.ID] = NodeStatus{ID: p.ID, Name: p.Name, Address: p.Address, ClientAddress: p.ClientAddress, Alive: p.Alive}
	}
	return nodes
}

// survey returns the nodes' reports, and the recorded queues as the metadata
// leader or else this node has them.
func (m *member) survey(ctx context.Context, nodes map[string]NodeStatus) (map[string]report, []meta.Placement) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var present, absent []string
	for id, n := range nodes {
		if n.Alive {
			present = append(present, id)
		} else {
			absent = append(absent, id)
		}
	}
	var (
		wg   sync.WaitGroup
		late map[string]report
	)
	wg.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, absentTimeout)
		defer cancel()
		late = m.gather(ctx, absent, reportQueues)
	})
	reports := m.gather(ctx, present, reportQueues)
	wg.Wait()
	maps.Copy(reports, late)

	if leader := groupStatus(groupsOf(m.founding)[0], reports).Leader; leader != "" {
		p, err := m.call(ctx, leader, request{kind: peekQueues})
		if err == nil && p.outcome == served {
			return reports, p.placements
		}
	}
	return reports, m.recordedQueues()
}

func (m *member) recordedQueues() (queues []meta.Placement) {
	_ = m.catalog.read(func(s *meta.State) { queues = s.Placements(message.Queue) })
	return queues
}

// groupStatus names a leader only on that node's own word, and the one with the
// latest term if a deposed one has yet to notice.
func groupStatus(placement meta.Partition, reports map[string]report) PartitionStatus {
	s := PartitionStatus{ID: placement.ID, Replicas: slices.Clone(placement.Replicas)}
	var leaderTerm uint64
	for _, node := range placement.Replicas {
		p, answered := reports[node]
		g, holds := p.groups[placement.ID]
		if answered && !holds {
			s.Missing = append(s.Missing, node)
		}
		if g.leading && g.term >= leaderTerm {
			s.Leader, s.Unfinished, leaderTerm = node, g.unfinished, g.term
		}
		s.Term = max(s.Term, g.term)
	}
	return s
}

// queueStatuses merges the recorded queues, some of which no partition has
// heard of yet, with the leaders' counts, which include temporary queues.
func queueStatuses(recorded []meta.Placement, partitions []PartitionStatus, reports map[string]report) (queues, subscriptions []QueueStatus) {
	led := make(map[uint32]bool)
	counted := make(map[meta.Placement]bool)
	for _, p := range partitions {
		led[p.ID] = p.Leader != ""
		for _, q := range reports[p.Leader].queues {
			switch {
			case q.Partition != p.ID:
			case q.Topic != "":
				subscriptions = append(subscriptions, q)
			default:
				queues = append(queues, q)
				counted[meta.Placement{Destination: message.Destination{Kind: message.Queue, Name: q.Name}, Partition: p.ID}] = true
			}
		}
	}
	for _, p := range recorded {
		if !counted[p] {
			queues = append(queues, QueueStatus{Name: p.Destination.Name, Partition: p.Partition, Counted: led[p.Partition]})
		}
	}
	byName := func(a, b QueueStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Partition, b.Partition))
	}
	slices.SortStableFunc(queues, byName)
	slices.SortStableFunc(subscriptions, byName)
	return queues, subscriptions
}
