package cluster

import (
	"context"
	"errors"
)

// ErrRemoved is why a node stops once the cluster has removed it.
var ErrRemoved = errors.New("this node was removed from its cluster")

// RefusedError is an operator's request that had no effect. After any other
// error the request may yet take effect; each is safe to repeat.
type RefusedError struct {
	Reason   string
	NotFound bool // it names a node or partition that does not exist
}

func (e *RefusedError) Error() string { return e.Reason }

// PartitionSpec describes a named partition.
type PartitionSpec struct {
	Name     string
	Replicas int      // zero means as many as the pool's partitions have
	Nodes    []string // names of the nodes that may hold it; none means any
}

// Drain makes a node, given by name or ID, send its clients on and give up its
// leads, and its replicas as far as other nodes can take them. Like the calls
// below, it returns once the decision is committed; Status shows the progress.
func (n *Node) Drain(ctx context.Context, node string) error { return n.order(ctx) }

// Undrain undoes Drain, or a RemoveNode that has not finished.
func (n *Node) Undrain(ctx context.Context, node string) error { return n.order(ctx) }

// RemoveNode drains a node, alive or dead, takes all its replicas away and then forgets it.
func (n *Node) RemoveNode(ctx context.Context, node string) error { return n.order(ctx) }

// CreatePartition adds a named partition and returns its ID.
func (n *Node) CreatePartition(ctx context.Context, spec PartitionSpec) (uint32, error) {
	return 0, n.order(ctx)
}

// CreateQueue creates a queue in a partition, given by name or number.
func (n *Node) CreateQueue(ctx context.Context, queue, partition string) error { return n.order(ctx) }

// GrowPool adds partitions until the pool has size of them.
func (n *Node) GrowPool(ctx context.Context, size int) error { return n.order(ctx) }

// TransferLeader returns once node leads a partition, given by name or number, or "metadata".
func (n *Node) TransferLeader(ctx context.Context, partition, node string) error {
	return n.order(ctx)
}

// PauseController stops all changes of replicas.
func (n *Node) PauseController(ctx context.Context) error { return n.order(ctx) }

// ResumeController undoes PauseController.
func (n *Node) ResumeController(ctx context.Context) error { return n.order(ctx) }

func (n *Node) order(context.Context) error { return errors.ErrUnsupported }
