package admin

import (
	"context"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// Cluster is what the API needs of the cluster, part by part.
type Cluster struct {
	Node      Node
	Editor    Editor
	Operator  Operator
	Inspector Inspector
	Jobs      Jobs
	Peers     Peers
}

// Node is this node, and its copy of the catalog.
type Node interface {
	ID() string
	Name() string
	ClusterID() string
	NodeName(id string) string
	Health() (cluster.Health, <-chan struct{})
	AwaitCaughtUp(context.Context) error
	Catalog() *meta.Catalog
	Refresh(context.Context) (*meta.Catalog, error)
	Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error)
	InitialPartitions() []uint32
	Capture(context.Context) (*backup.Cut, error)
	Metrics() cluster.Metrics
}

// Editor changes the catalog.
type Editor interface {
	Configure(context.Context, meta.Configure) error
	DeleteDestination(ctx context.Context, name message.Destination, ifEmpty bool) error
	EditUser(ctx context.Context, decide func([]meta.User) (meta.User, meta.Mode, error)) error
	PutProvider(context.Context, meta.Provider, meta.Mode) error
	DeleteProvider(ctx context.Context, name string) error
	PutVariable(context.Context, meta.Variable, meta.Mode) error
	DeleteVariable(ctx context.Context, name string) error
	SetAutoCreate(ctx context.Context, on bool, mode meta.Mode) error
	Declare(ctx context.Context, subjects []string) error
	RevokeToken(context.Context, meta.RevokeToken) error
}

// Operator changes the cluster's nodes and partitions.
type Operator interface {
	Drain(ctx context.Context, node string) error
	Undrain(ctx context.Context, node string) error
	RemoveNode(ctx context.Context, node string) error
	CreatePartition(context.Context, cluster.PartitionSpec) (uint32, error)
	GrowPool(ctx context.Context, size int) error
	TransferLeader(ctx context.Context, partition, node string) error
	PauseController(context.Context) error
	ResumeController(context.Context) error
}

// Inspector reads what the partitions hold.
type Inspector interface {
	Status(context.Context) cluster.Status
	BriefStatus(context.Context) cluster.Status
	DestinationStats(context.Context, partition.StatsQuery) ([]cluster.DestinationStats, error)
	LocalDestinationStats() []cluster.DestinationStats
	Subscribers(context.Context, state.Address) ([]cluster.Subscriber, error)
	Transactions(context.Context) ([]cluster.Transaction, error)
	Transits(context.Context) ([]cluster.Transit, error)
	LocalTransits() []cluster.Transit
	List(context.Context, cluster.Listing) (cluster.ListPage, error)
}

// Jobs changes what the partitions hold, for an operator.
type Jobs interface {
	Count(context.Context, partition.JobStep) (cluster.Counted, error)
	Run(context.Context, partition.JobStep, cluster.Plan) (cluster.JobReport, error)
	RunJobOnce(context.Context, partition.JobStep) (cluster.JobReport, error)
	Job(context.Context, state.Address, state.JobID) (cluster.JobReport, error)
	CancelJob(context.Context, state.Address, state.JobID) (cluster.JobReport, error)
	Reset(context.Context, state.Reset) error
	Unsubscribe(ctx context.Context, key string) error
	Reassign(context.Context, state.Reassign) error
	FinishXA(ctx context.Context, xid string, commit bool) error
}

// Peers asks every node for what only it knows.
type Peers interface {
	Handle(name string, h cluster.Handler)
	AskAll(ctx context.Context, name string, question []byte) []cluster.Answer
}
