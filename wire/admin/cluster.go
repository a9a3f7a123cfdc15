package admin

import (
	"context"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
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
	// Peers asks every node for what only it knows.
	Peers *rpc.Endpoint
}

// Node is this node, and its copy of the catalog.
type Node interface {
	ID() string
	Name() string
	ClusterID() string
	NodeName(id string) string
	Health() (readiness.Health, <-chan struct{})
	AwaitCaughtUp(context.Context) error
	Catalog() *meta.Catalog
	Refresh(context.Context) (*meta.Catalog, error)
	Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error)
	InitialPartitions() []uint32
	Capture(context.Context) (*backup.Cut, error)
	Metrics() replicas.Metrics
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
	CreatePartition(context.Context, controller.PartitionSpec) (uint32, error)
	GrowPool(ctx context.Context, size int) error
	TransferLeader(ctx context.Context, partition, node string) error
	PauseController(context.Context) error
	ResumeController(context.Context) error
}

// Inspector reads what the partitions hold.
type Inspector interface {
	Status(context.Context) inspect.Status
	BriefStatus(context.Context) inspect.Status
	DestinationStats(context.Context, partition.StatsQuery) ([]inspect.DestinationStats, error)
	LocalDestinationStats() []inspect.DestinationStats
	Subscribers(context.Context, state.Address) ([]inspect.Subscriber, error)
	Transactions(context.Context) ([]inspect.Transaction, error)
	Transits(context.Context) ([]inspect.Transit, error)
	LocalTransits() []inspect.Transit
	List(context.Context, inspect.Listing) (inspect.ListPage, error)
}

// Jobs changes what the partitions hold, for an operator.
type Jobs interface {
	Count(context.Context, partition.JobStep) (jobs.Counted, error)
	Run(context.Context, partition.JobStep, jobs.Plan) (jobs.JobReport, error)
	RunJobOnce(context.Context, partition.JobStep) (jobs.JobReport, error)
	Job(context.Context, state.Address, state.JobID) (jobs.JobReport, error)
	CancelJob(context.Context, state.Address, state.JobID) (jobs.JobReport, error)
	Reset(context.Context, state.Reset) error
	Unsubscribe(ctx context.Context, key string) error
	Reassign(context.Context, state.Reassign) error
	FinishXA(ctx context.Context, xid string, commit bool) error
}
