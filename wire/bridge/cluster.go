package bridge

import (
	"context"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
)

// Node is the node on which the bridges run.
type Node interface {
	ID() string
	Name() string
	// ClusterID is empty until the node has joined a cluster.
	ClusterID() string
	// Session is used only to learn which node leads a partition. It is nil for an unknown partition.
	Session(partition uint32) *route.Session
}

// Catalog holds the configuration of bridges and providers.
type Catalog interface {
	Catalog() *meta.Catalog
	WatchCatalog() (*meta.Catalog, <-chan struct{})
	Refresh(ctx context.Context) (*meta.Catalog, error)
	Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error)
}

// Editor changes the catalog.
type Editor interface {
	ForgetBridge(ctx context.Context, b meta.Bridge) error
}

// Inspector reads the state of the partitions.
type Inspector interface {
	DestinationStats(ctx context.Context, q partition.StatsQuery) ([]inspect.DestinationStats, error)
	Transactions(ctx context.Context) ([]inspect.Transaction, error)
}
