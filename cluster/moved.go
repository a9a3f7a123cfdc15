package cluster

import (
	"context"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
)

// These names have moved to the packages below, and go once their callers have followed.
type (
	Health           = readiness.Health
	Status           = inspect.Status
	PartitionStatus  = inspect.PartitionStatus
	QueueStatus      = inspect.QueueStatus
	DestinationStats = inspect.DestinationStats
	PartitionSpec    = controller.PartitionSpec
)

const CauseStarting, CauseNoQuorum, CauseDraining = readiness.CauseStarting, readiness.CauseNoQuorum, readiness.CauseDraining

var ErrNoDestination, ErrTooManyDestinations, ErrClosed = catalog.ErrNoDestination, catalog.ErrTooManyDestinations, rpc.ErrClosed

func (n *Node) Status(ctx context.Context) Status { return n.Inspector.Status(ctx) }
func (n *Node) Configure(ctx context.Context, c meta.Configure) error {
	return n.Editor.Configure(ctx, c)
}
func (n *Node) GrowPool(ctx context.Context, size int) error { return n.Operator.GrowPool(ctx, size) }
func (n *Node) CreatePartition(ctx context.Context, s PartitionSpec) (uint32, error) {
	return n.Operator.CreatePartition(ctx, s)
}
func (n *Node) SetAutoCreate(ctx context.Context, on bool, m meta.Mode) error {
	return n.Editor.SetAutoCreate(ctx, on, m)
}
func (n *Node) DeleteDestination(ctx context.Context, d message.Destination, ifEmpty bool) error {
	return n.Editor.DeleteDestination(ctx, d, ifEmpty)
}
func (n *Node) EditUser(ctx context.Context, f func([]meta.User) (meta.User, meta.Mode, error)) error {
	return n.Editor.EditUser(ctx, f)
}
