package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/partition/clock"
)

// ErrRemoved is why a node stops once the cluster has removed it.
var ErrRemoved = errors.New("this node was removed from its cluster")

// RefusedError is an operator's request that had no effect. After any other
// error the request may yet take effect; each is safe to repeat.
type RefusedError struct {
	Reason   string
	NotFound bool // it names something that does not exist
}

func (e *RefusedError) Error() string { return e.Reason }

// PartitionSpec describes a named partition.
type PartitionSpec struct {
	Name     string
	Replicas int      // zero means as many as the pool's partitions have
	Nodes    []string // names of the nodes that may hold it; none means any
	// Directory, if set, is an absolute path under which each of its nodes keeps it.
	Directory string
}

// Drain makes a node, given by name or ID, send its clients on and give up its
// leads, and its replicas as far as other nodes can take them. Like the calls
// below, it returns once the decision is committed; Status shows the progress.
func (n *Node) Drain(ctx context.Context, node string) error {
	return n.order(ctx, order{verb: drainNode, node: node})
}

// Undrain undoes Drain, or a RemoveNode that has not finished.
func (n *Node) Undrain(ctx context.Context, node string) error {
	return n.order(ctx, order{verb: undrainNode, node: node})
}

// RemoveNode drains a node, alive or dead, takes all its replicas away and then forgets it.
func (n *Node) RemoveNode(ctx context.Context, node string) error {
	return n.order(ctx, order{verb: removeNode, node: node})
}

// CreatePartition adds a named partition and returns its ID.
func (n *Node) CreatePartition(ctx context.Context, spec PartitionSpec) (uint32, error) {
	if err := n.order(ctx, order{verb: createPartition, partition: spec.Name, count: spec.Replicas, allowed: spec.Nodes, directory: spec.Directory}); err != nil {
		return 0, err
	}
	g, err := findGroup(n.member.layout(), spec.Name)
	return g.ID, err
}

// GrowPool adds partitions until the pool has size of them. They take new queues, and no topics.
func (n *Node) GrowPool(ctx context.Context, size int) error {
	return n.order(ctx, order{verb: growPool, count: size})
}

// TransferLeader returns once node leads a partition, given by name or number,
// or "metadata". The node stays its preferred leader until it is drained or dead.
func (n *Node) TransferLeader(ctx context.Context, partition, node string) error {
	o := order{verb: preferLeader, partition: partition, node: node}
	if err := n.order(ctx, o); err != nil {
		return err
	}
	m := n.member
	var last error
	for pause := firstRetryPause; ; pause = min(2*pause, maxRetryPause) {
		asking, cancel := context.WithTimeout(ctx, surveyTimeout)
		s := m.survey(asking, reportGroups)
		cancel()
		if a, err := pinLeader(s.layout, o); err != nil {
			return err
		} else if !a.Empty() {
			return refuse("%s is dead, or another leader has been chosen meanwhile", node)
		}
		g, _ := findGroup(s.layout, partition)
		heir, _ := g.On(g.Preferred)
		switch leader, account := s.leader(&g); {
		case leader == heir.ReplicaID:
			return nil
		case account.leading:
			last = m.askStep(ctx, leader.Node, g.ID, account.configuration, placement.Step{Action: placement.HandOver, Replica: heir.ReplicaID})
		}
		if n.ctx.Err() != nil {
			return ErrClosed
		}
		if !clock.Sleep(ctx, pause) {
			return fmt.Errorf("%s will lead %s once it can: %w", node, groupName(g.ID), cmp.Or(last, ctx.Err()))
		}
	}
}

// PauseController stops all changes of replicas, those under way included.
func (n *Node) PauseController(ctx context.Context) error {
	return n.order(ctx, order{verb: pauseController})
}

// ResumeController undoes PauseController.
func (n *Node) ResumeController(ctx context.Context) error {
	return n.order(ctx, order{verb: resumeController})
}

// maxOrderSize keeps an order well within what a call carries.
const maxOrderSize = 64 << 10

func (n *Node) order(ctx context.Context, o order) error {
	q := request{kind: obeyOrder, order: o}
	if len(q.encode()) > maxOrderSize {
		return refuse("the request is longer than %d bytes", maxOrderSize)
	}
	m, err := n.awaitMember(ctx)
	if err == nil {
		err = m.askLeader(ctx, q)
	}
	return err
}
