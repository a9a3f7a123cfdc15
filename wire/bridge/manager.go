package bridge

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// leadershipPoll is how often a node with bridges looks at which partitions it leads.
	leadershipPoll = 100 * time.Millisecond
	// After a scan of the catalog's bridges, the manager waits this many times as long as the scan took. That bounds its
	// share of the CPU, and lets one scan cover a burst of changes.
	scanPauseFactor = 20
)

// Options are what bridges use of their node. All are required.
type Options struct {
	Broker    *session.Broker
	Node      Node
	Inspector *inspect.Inspector
	Editor    *catalog.Editor
	// Peers collects the status of the bridges on all nodes.
	Peers *rpc.Endpoint
	Log   hclog.Logger
}

// Node is the node on which the bridges run. Its catalog holds the configuration of bridges and providers.
type Node interface {
	ID() string
	Name() string
	// ClusterID is empty until the node has joined a cluster.
	ClusterID() string
	// Session is used only to learn which node leads a partition. It is nil for an unknown partition.
	Session(partition uint32) *route.Session

	Catalog() *meta.Catalog
	WatchCatalog() (*meta.Catalog, <-chan struct{})
	Refresh(ctx context.Context) (*meta.Catalog, error)
	Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error)
}

// Manager runs the bridges of the partitions that its node leads.
type Manager struct {
	env Options

	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	bridges map[string]*bridge
}

// NewManager starts a Manager, which must be closed before its broker.
func NewManager(o Options) *Manager {
	m := &Manager{env: o, bridges: map[string]*bridge{}}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	listMethod.Handle(m.env.Peers, func(context.Context, rpc.None) ([]api.Bridge, error) { return m.localRows(), nil })
	m.running.Go(func() { m.watchCatalog(ctx) })
	return m
}

// Close stops the bridges. The nodes that run them next finish the batches that were in progress.
func (m *Manager) Close() {
	m.stop()
	m.running.Wait()
}

func (m *Manager) watchCatalog(ctx context.Context) {
	for ctx.Err() == nil {
		latest, changed := m.env.Node.WatchCatalog()
		clusterID, began := m.env.Node.ClusterID(), time.Now()
		if clusterID == "" {
			clock.Sleep(ctx, leadershipPoll)
			continue
		}
		specs := specsOf(clusterID, latest)
		pause := scanPauseFactor * time.Since(began)
		for current := true; current; {
			var poll <-chan time.Time
			if m.reconcile(ctx, specs) > 0 || len(specs) > 0 {
				poll = time.After(leadershipPoll)
			}
			select {
			case <-poll:
			case <-changed:
				current = false
			case <-ctx.Done():
				return
			}
		}
		clock.Sleep(ctx, pause-time.Since(began))
	}
}

func (m *Manager) leads(s *spec) bool {
	l := m.env.Node.Session(s.Partition)
	return l != nil && l.Leader() == m.env.Node.ID()
}

// reconcile starts and stops bridges, without waiting for any, and returns how many there are.
func (m *Manager) reconcile(ctx context.Context, specs map[string]*spec) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, b := range m.bridges {
		wanted := specs[id]
		runsHere := wanted != nil && m.leads(wanted)
		select {
		case <-b.done:
			delete(m.bridges, id)
			if runsHere {
				m.start(ctx, wanted, b.status)
			}
		default:
			if !runsHere || wanted != b.spec && !b.spec.same(wanted) {
				b.cancel()
			}
		}
	}
	for id, s := range specs {
		if m.bridges[id] == nil && m.leads(s) {
			row := s.document()
			row.Node, row.Since = m.env.Node.Name(), time.Now().UTC().Truncate(time.Millisecond)
			m.start(ctx, s, &status{row: row})
		}
	}
	return len(m.bridges)
}

func (m *Manager) start(ctx context.Context, s *spec, status *status) {
	log := m.env.Log.With("id", s.id, "direction", s.direction(), "destination", s.Destination.String())
	if status.describe(s); s.removed() {
		log.Info("removing the bridge")
	} else {
		log.Info("starting the bridge")
	}
	b := &bridge{env: m.env, log: log, spec: s, status: status, done: make(chan struct{})}
	ctx, b.cancel = context.WithCancel(ctx)
	m.bridges[s.id] = b
	m.running.Go(func() {
		defer close(b.done)
		defer b.cancel()
		b.serve(ctx)
	})
}
