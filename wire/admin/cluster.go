package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
)

// Cluster is what the API needs of the cluster, part by part.
type Cluster struct {
	Node      Node
	Editor    *catalog.Editor
	Operator  *controller.Operator
	Inspector *inspect.Inspector
	Jobs      *jobs.Runner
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

// whileReady runs work that may take long, but cancels it once this node has been unready for usual.time.
func (s *Cluster) whileReady(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	var unready <-chan time.Time
	for {
		health, changed := s.Node.Health()
		if health.Ready || health.Cause == readiness.CauseDraining {
			unready = nil
		} else if unready == nil {
			unready = time.After(usual.time)
		}
		select {
		case err := <-done:
			return err
		case <-changed:
		case <-unready:
			cancel()
			if <-done == nil {
				return nil
			}
			return fmt.Errorf("the work may be partly done: %s", health.Reason)
		}
	}
}
