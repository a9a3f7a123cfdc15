package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/cluster/sessionpool"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

// broadcastTimeout is how long a change waits for a node that does not answer.
const broadcastTimeout = 2 * time.Second

var (
	// fetchMethod does nothing, and is called for the catalog delta that every reply has.
	fetchMethod = rpc.Method[rpc.None, rpc.None]{Name: "catalog.fetch"}
	// announceMethod makes a node fetch a revision.
	announceMethod = rpc.Method[source, rpc.None]{Name: "catalog.announce"}
	// applyMethod returns the revision whose settings the partition's log then has.
	applyMethod = rpc.PartitionMethod[applyRequest, uint64]{Name: "catalog.apply"}
)

// source is a revision of the catalog, and a node that has it.
type source struct {
	Node     string
	Revision uint64
}

type applyRequest struct {
	Source source
	// Wildcard, if set, is about to get a subscription, and needs its settings too.
	Wildcard message.Destination
}

// appliedRevision is a revision whose settings a partition is known to have. For a partition in memory it
// holds only in one generation of the partition session, because such a partition forgets both together.
type appliedRevision struct{ revision, generation uint64 }

// Propagator spreads changes of the catalog. Each partition's leader writes settings
// into its log by itself. A node that must be sure of them, before a first send or before it answers an
// operator, makes that leader catch up with its own catalog and waits. It is safe for concurrent use.
type Propagator struct {
	self     string
	cache    *metacache.Cache
	rpc      *rpc.Endpoint
	sessions *sessionpool.Pool

	mu      sync.RWMutex
	applied map[uint32]appliedRevision // by partition
	writers map[uint32]*settingsWriter // of the partitions that this node leads
}

// NewPropagator returns the propagator of the node with the ID self, and makes that node answer the others.
func NewPropagator(self string, cache *metacache.Cache, e *rpc.Endpoint, sessions *sessionpool.Pool, local *replicas.Manager) *Propagator {
	p := &Propagator{
		self: self, cache: cache, rpc: e, sessions: sessions,
		applied: make(map[uint32]appliedRevision), writers: make(map[uint32]*settingsWriter),
	}
	fetchMethod.Handle(e, func(context.Context, rpc.None) (rpc.None, error) { return rpc.None{}, nil })
	announceMethod.Handle(e, func(ctx context.Context, s source) (rpc.None, error) {
		defer cache.SaveRules()
		return rpc.None{}, p.fetch(ctx, s)
	})
	applyMethod.Handle(e, p.apply)
	replicas.Handle(local, e, releaseMethod, func(p *partition.Partition, ctx context.Context, d state.Delete) (bool, error) {
		err := p.Operator.Delete(ctx, d)
		if errors.Is(err, partition.ErrNotEmpty) || errors.Is(err, partition.ErrPrepared) || errors.Is(err, partition.ErrStale) {
			return false, nil
		}
		return err == nil, err
	})
	return p
}

// WhileLeading writes each change of settings into the log of a partition that this node leads, until ctx ends.
func (p *Propagator) WhileLeading(ctx context.Context, led *partition.Partition) {
	w := &settingsWriter{partition: led, cache: p.cache, busy: semaphore.NewWeighted(1)}
	p.mu.Lock()
	p.writers[led.ID()] = w
	p.mu.Unlock()
	for ctx.Err() == nil {
		_, changed := p.cache.WatchCatalog()
		if _, err := w.catchUp(ctx); err != nil {
			clock.Sleep(ctx, rpc.MaxRetryPause)
			continue
		}
		watch.Wait(ctx, changed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.writers, led.ID())
}

func (p *Propagator) apply(ctx context.Context, id uint32, q applyRequest) (uint64, error) {
	p.mu.RLock()
	w := p.writers[id]
	p.mu.RUnlock()
	if w == nil {
		return 0, partition.ErrNotLeader
	}
	if err := p.fetch(ctx, q.Source); err != nil {
		return 0, err
	}
	c, err := w.catchUp(ctx)
	if err != nil {
		return 0, err
	}
	if q.Wildcard.Wildcard() && w.partition.Queries.VersionOf(q.Wildcard) < c.RulesRevision() {
		err = w.write(ctx, &meta.Destination{Name: q.Wildcard, Settings: c.SettingsOf(q.Wildcard), Version: c.Revision()})
	}
	return c.Revision(), err
}

// fetch returns nil once this node has a revision.
func (p *Propagator) fetch(ctx context.Context, s source) error {
	if p.cache.Catalog().Revision() < s.Revision {
		if _, err := fetchMethod.Call(ctx, p.rpc, s.Node, rpc.None{}); err != nil {
			return err
		}
	}
	if p.cache.Catalog().Revision() < s.Revision {
		return errors.New("this node has yet to hear from the metadata leader")
	}
	return nil
}

// broadcast brings every node that answers up to this node's catalog. The others catch up by themselves.
func (p *Propagator) broadcast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, broadcastTimeout)
	defer cancel()
	announceMethod.CallAll(ctx, p.rpc, source{p.self, p.cache.Catalog().Revision()})
}

// awaitSettings returns once the partitions of d have its settings.
func (p *Propagator) awaitSettings(ctx context.Context, d *meta.Destination) (err error) {
	if !d.Name.Wildcard() {
		// Even if d is Plain: only the partition knows whether it refuses destinations that it has not been told of.
		return p.awaitRevision(ctx, d.Partition, d.Version)
	}
	if !isDefault(d.Settings) {
		_, err = applyMethod.CallEach(ctx, p.rpc, p.cache.InitialPartitions(), applyRequest{source{p.self, d.Version}, d.Name})
	}
	return err
}

// awaitRevision returns once a partition has the settings of a revision that this node has.
func (p *Propagator) awaitRevision(ctx context.Context, partition uint32, revision uint64) error {
	var generation uint64
	if p.sessions.InMemory(partition) {
		generation = p.sessions.Session(partition).Generation()
	}
	p.mu.RLock()
	known := p.applied[partition]
	p.mu.RUnlock()
	if known.generation == generation && known.revision >= revision {
		return nil
	}
	applied, err := applyMethod.Call(ctx, p.rpc, partition, applyRequest{Source: source{p.self, revision}})
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.applied[partition] = appliedRevision{applied, generation}
	}
	return err
}

// takeEffect returns once this node's catalog has reached all nodes that answer, and
// the partitions of all that the name of a destination or a policy covers.
func (p *Propagator) takeEffect(ctx context.Context, name message.Destination) error {
	c := p.cache.Catalog()
	p.broadcast(ctx)
	var partitions []uint32
	switch d, policy := c.Lookup(name), (settings.Entry{Destination: name}); {
	case name.Wildcard():
		partitions = p.cache.InitialPartitions()
	case settings.IsPolicy(name):
		for d := range c.Destinations(name.Kind, "") {
			if !d.Plain && !slices.Contains(partitions, d.Partition) && policy.Covers(d.Name) {
				partitions = append(partitions, d.Partition)
			}
		}
	case d != nil && !d.Plain:
		partitions = []uint32{d.Partition}
	}
	var waiting errgroup.Group
	for _, id := range partitions {
		waiting.Go(func() error { return p.awaitRevision(ctx, id, c.Revision()) })
	}
	err := waiting.Wait()
	if err != nil && !errors.Is(err, rpc.ErrClosed) {
		return fmt.Errorf("the change is recorded, and takes effect once its partition has a leader: %w", err)
	}
	return err
}
