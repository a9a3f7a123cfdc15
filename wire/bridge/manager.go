package bridge

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// leadershipPoll is how often a node with bridges looks at which partitions it leads.
	leadershipPoll = 100 * time.Millisecond
	// A walk of the catalog is followed by a rest so many times as long, which a burst of changes shares.
	restFactor = 20
)

// Manager runs the bridges of the partitions that its node leads.
type Manager struct {
	broker *session.Broker
	node   *cluster.Node
	log    hclog.Logger

	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	workers map[string]*worker
}

// worker is a bridge with its goroutine.
type worker struct {
	*bridge
	stop context.CancelFunc
	done chan struct{}
}

// Start returns a Manager, which must be closed before its broker.
func Start(broker *session.Broker, log hclog.Logger) *Manager {
	m := &Manager{broker: broker, node: broker.Cluster(), log: log, workers: map[string]*worker{}}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	m.node.Handle(listQuestion, m.answerList)
	m.running.Go(func() { m.follow(ctx) })
	return m
}

// Close stops the bridges. Their successors settle the batches that were under way.
func (m *Manager) Close() {
	m.stop()
	m.running.Wait()
}

func (m *Manager) follow(ctx context.Context) {
	for ctx.Err() == nil {
		catalog, changed := m.node.WatchCatalog()
		clusterID, began := m.node.ClusterID(), time.Now()
		if clusterID == "" {
			clock.Sleep(ctx, leadershipPoll)
			continue
		}
		specs := specsOf(clusterID, catalog)
		rest := restFactor * time.Since(began)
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
		clock.Sleep(ctx, rest-time.Since(began))
	}
}

func (m *Manager) leads(s *spec) bool {
	l := m.node.Session(s.Partition)
	return l != nil && l.Leader() == m.node.ID()
}

// reconcile starts and stops workers, without waiting for any, and returns how many there are.
func (m *Manager) reconcile(ctx context.Context, specs map[string]*spec) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, w := range m.workers {
		wanted := specs[id]
		fits := wanted != nil && m.leads(wanted) && (wanted == w.spec || w.spec.same(wanted))
		select {
		case <-w.done:
			delete(m.workers, id)
			if wanted != nil && m.leads(wanted) {
				m.start(ctx, wanted, w.status)
			}
		default:
			if !fits {
				w.stop()
			}
		}
	}
	for id, s := range specs {
		if m.workers[id] == nil && m.leads(s) {
			row := s.document()
			row.Node, row.Since = m.node.Name(), time.Now().UTC().Truncate(time.Millisecond)
			m.start(ctx, s, &status{row: row})
		}
	}
	return len(m.workers)
}

func (m *Manager) start(ctx context.Context, s *spec, status *status) {
	log := m.log.With("id", s.id, "direction", s.direction(), "destination", s.name().String())
	if status.describe(s); s.removed() {
		log.Info("removing the bridge")
	} else {
		log.Info("starting the bridge")
	}
	w := &worker{bridge: &bridge{broker: m.broker, node: m.node, log: log, spec: s, status: status}, done: make(chan struct{})}
	ctx, w.stop = context.WithCancel(ctx)
	m.workers[s.id] = w
	m.running.Go(func() {
		defer close(w.done)
		defer w.stop()
		w.serve(ctx)
	})
}
