package controller

import (
	"cmp"
	"context"
	"fmt"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/partition/consensus"
)

// maxRequestSize bounds an operator's request.
const maxRequestSize = 64 << 10

var (
	registerMethod        = rpc.MetadataMethod[meta.Member]{Name: "controller.register"}
	nodeStateMethod       = rpc.MetadataMethod[nodeStateRequest]{Name: "controller.node-state", MaxSize: maxRequestSize}
	createPartitionMethod = rpc.MetadataMethod[PartitionSpec]{Name: "controller.create-partition", MaxSize: maxRequestSize}
	pinLeaderMethod       = rpc.MetadataMethod[pinRequest]{Name: "controller.pin-leader", MaxSize: maxRequestSize}
	growPoolMethod        = rpc.MetadataMethod[int]{Name: "controller.grow-pool"}
	pauseMethod           = rpc.MetadataMethod[bool]{Name: "controller.pause"}
	provideMemoryMethod   = rpc.MetadataMethod[rpc.None]{Name: "controller.provide-memory"}
	// probeMethod makes a node create its subdirectory in a partition's directory.
	probeMethod = rpc.Method[string, rpc.None]{Name: "controller.probe-directory"}
)

// The requests have the operator's own names for nodes and partitions.
type (
	nodeStateRequest struct {
		Node  string
		State meta.NodeState
	}
	pinRequest struct{ Partition, Node string }
)

// PartitionSpec describes a named partition.
type PartitionSpec struct {
	Name         string
	Replicas     int      // zero means as many as the pool's partitions have
	AllowedNodes []string // names of the nodes that may hold it; none means any
	// Directory, if set, is an absolute path under which each of its nodes keeps it.
	Directory string
}

// Operator changes the cluster's nodes and partitions. Its calls are safe to repeat and for concurrent use.
// They return once the decision is committed; the cluster's status shows the progress.
type Operator struct {
	Cache  *metacache.Cache
	RPC    *rpc.Endpoint
	Poller *poll.Poller
}

// Register records a node's address, zone and release. It is refused if the release is too old for the cluster.
func (o *Operator) Register(ctx context.Context, self meta.Member) error {
	return registerMethod.Call(ctx, o.RPC, self)
}

// SetNodeState takes a node's name or ID. A Draining node sends its clients to other nodes and gives up its leads,
// and also its replicas, as far as other nodes can take them. A Removing one, alive or dead, is drained, loses all
// its replicas and is then forgotten. Active undoes either, unless the removal has finished.
func (o *Operator) SetNodeState(ctx context.Context, node string, state meta.NodeState) error {
	return nodeStateMethod.Call(ctx, o.RPC, nodeStateRequest{node, state})
}

// CreatePartition adds a named partition and returns its ID.
func (o *Operator) CreatePartition(ctx context.Context, spec PartitionSpec) (uint32, error) {
	if err := createPartitionMethod.Call(ctx, o.RPC, spec); err != nil {
		return 0, err
	}
	g, err := findGroup(o.Cache.Layout(), spec.Name)
	return g.ID, err
}

// GrowPool adds partitions until the pool has size of them. They take new queues, and no topics.
func (o *Operator) GrowPool(ctx context.Context, size int) error {
	return growPoolMethod.Call(ctx, o.RPC, size)
}

// ProvideMemory adds the partition of the in_memory destinations, unless it exists.
func (o *Operator) ProvideMemory(ctx context.Context) error {
	return provideMemoryMethod.Call(ctx, o.RPC, rpc.None{})
}

// SetPaused stops all changes of replicas, those under way included, or lets them go on.
func (o *Operator) SetPaused(ctx context.Context, paused bool) error {
	return pauseMethod.Call(ctx, o.RPC, paused)
}

// TransferLeader returns once node leads a partition, given by name or number,
// or "metadata". The node stays its preferred leader until it is drained or dead.
func (o *Operator) TransferLeader(ctx context.Context, partition, node string) error {
	q := pinRequest{partition, node}
	if err := pinLeaderMethod.Call(ctx, o.RPC, q); err != nil {
		return err
	}
	var g meta.Group
	var stepErr error
	return o.RPC.Retry(ctx, func(ctx context.Context) error {
		s := o.Poller.Poll(ctx, replicas.ReportGroups, pollTimeout)
		if a, err := pinLeader(s.Layout, q); err != nil {
			return err
		} else if !a.Empty() {
			return rpc.Refuse("%s is dead, or another leader has been chosen meanwhile", node)
		}
		g, _ = findGroup(s.Layout, partition)
		preferred, _ := g.On(g.Preferred)
		switch leader, report := s.Leader(&g); {
		case leader == preferred.ReplicaID:
			return nil
		case report.Leading:
			stepErr = askStep(ctx, o.RPC, s, &g, placement.Step{Action: placement.HandOver, Replica: preferred.ReplicaID})
		}
		return consensus.ErrNotLeader // until a poll shows otherwise
	}, func(error) error {
		return fmt.Errorf("%s will lead %s once it can: %w", node, datadir.GroupName(g.ID), cmp.Or(stepErr, ctx.Err()))
	})
}
