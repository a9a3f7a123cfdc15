// Package replicas runs the Raft replicas on this node. Its Manager creates,
// opens, reopens and deletes them so that they match the layout, and reports their state.
//
// Invariants:
//   - A replica votes under its meta.ReplicaID, and the files of one ID are created
//     once. If they are damaged or gone, the group gets a new, empty replica instead.
//   - A replica is deleted only after the metadata has committed that its group removed it.
//   - The node's record says whose files a directory holds: those of this node's replica
//     in the record's layout, unless the group is listed as unbuilt. So old files go before
//     the record names a new replica, the new files come after that, and the replica runs
//     only once the record says that they exist.
//   - Opening replicas needs only the record, never the metadata group.
package replicas

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/peers"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/storage"
)

const (
	firstReopenPause, maxReopenPause = 250 * time.Millisecond, 15 * time.Second
	// directoryRetryPause follows a failure to update the data directory.
	directoryRetryPause = time.Second
)

// ErrRemoved is why a node stops once the cluster has removed it.
var ErrRemoved = errors.New("this node was removed from its cluster")

// Config describes a Manager.
type Config struct {
	Dir   datadir.Dir
	Peers *peers.Directory
	Cache *metacache.Cache
	// Storage gives the options of each replica's store. Their caches also share what Memory has for that.
	Storage                       storage.Options
	DiskReserve                   int64
	ElectionTimeout, SessionLease time.Duration
	// Metadata is what the replica of the metadata group runs; see metagroup.Group.
	Metadata interface {
		consensus.Machine
		Reset()
		Lead(context.Context, *consensus.Term)
	}
	// WhileLeading runs while a replica leads its partition, and must return when ctx ends.
	WhileLeading func(ctx context.Context, r *Replica, leader *partition.Leader, logger hclog.Logger)
	Memory       *memory.Budget
	Logger       hclog.Logger
}

// slot is a replica whose files are on this node, running or not.
type slot struct {
	id      meta.ReplicaID
	replica *Replica // nil unless running
	fault   error    // why it is not running
	pause   time.Duration
	since   time.Time // of the last opening or failure
}

// lost reports whether the replica must never run again.
func (s slot) lost() bool {
	return errors.Is(s.fault, storage.ErrCorrupt) || errors.Is(s.fault, datadir.ErrFilesGone)
}

// Manager owns this node's replicas. Start, Run and Close are called in that
// order and do not overlap. Its other methods are safe for concurrent use.
type Manager struct {
	config   Config
	self     string
	logger   hclog.Logger
	catchUps *memory.Holder // see consensus.Config

	slots    watch.Value[map[uint32]slot] // by group
	dirFault watch.Value[string]          // why the data directory does not match the layout
	draining atomic.Bool
	stopped  chan struct{} // a replica has stopped by itself

	// Only Start and Run use these.
	saved  datadir.Record
	built  map[uint32]meta.ReplicaID // the replicas that this process has created
	tidied bool                      // the directory holds no unexpected replicas
}

// New returns a manager without replicas.
func New(c Config) *Manager {
	c.Memory = c.Memory.OrDefault()
	return &Manager{
		catchUps: c.Memory.Holder(memory.Replication), config: c, self: c.Peers.Self.ID, logger: c.Logger.Named("cluster"),
		built: make(map[uint32]meta.ReplicaID), stopped: make(chan struct{}, 1),
	}
}

// Start opens the replicas that the record lists. Only data from a newer release is an error.
func (m *Manager) Start(saved datadir.Record) error {
	m.saved = saved
	m.addSavedSlots()
	m.openDue()
	for group, s := range m.currentSlots() {
		if errors.Is(s.fault, storage.ErrNewerFormat) {
			return fmt.Errorf("%s: %w", datadir.GroupName(group), s.fault)
		}
	}
	return nil
}

// Run keeps the replicas and the record in step with the layout. It returns nil when ctx ends, or ErrRemoved.
func (m *Manager) Run(ctx context.Context) error {
	for {
		l, amended := m.config.Cache.WatchLayout()
		others, gossiped := m.config.Peers.Gossip().Members()
		m.closeFailed()
		err := m.reconcile(l, others)
		if old, _ := m.dirFault.Get(); err == nil {
			m.dirFault.Set("")
		} else if m.dirFault.Set(err.Error()); old == "" {
			m.logger.Error("cannot update the data directory; trying again", "error", err)
		}
		if m.saved.Layout.HasRemoved(m.self) {
			return ErrRemoved
		}
		var retry <-chan time.Time
		if waiting := m.openDue(); waiting {
			retry = time.After(firstReopenPause)
		} else if err != nil {
			retry = time.After(directoryRetryPause)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-amended:
		case <-gossiped:
		case <-m.stopped:
		case <-retry:
		}
	}
}

// Close closes the replicas that are running.
func (m *Manager) Close() error {
	var closing errgroup.Group
	closing.SetLimit(datadir.Parallelism)
	for _, r := range m.Running() {
		closing.Go(r.close)
	}
	return closing.Wait()
}

// Get returns this node's replica of a group, or nil unless it is running.
// It may be closed at any moment, after which its calls fail.
func (m *Manager) Get(group uint32) *Replica { return m.currentSlots()[group].replica }

// Watch is Get, with a channel that closes when the answer may have changed.
func (m *Manager) Watch(group uint32) (*Replica, <-chan struct{}) {
	slots, changed := m.slots.Get()
	return slots[group].replica, changed
}

// Running returns the replicas that are running, in order of group.
func (m *Manager) Running() (running []*Replica) {
	slots := m.currentSlots()
	for _, group := range slices.Sorted(maps.Keys(slots)) {
		if r := slots[group].replica; r != nil {
			running = append(running, r)
		}
	}
	return running
}

// MetadataLeader returns the node that leads the metadata group as far as the local replica knows, or "".
func (m *Manager) MetadataLeader() string {
	if r := m.Get(meta.MetadataGroup); r != nil {
		if leader, _ := r.Group.Leader(); leader != "" {
			return meta.ParseReplicaID(leader).Node
		}
	}
	return ""
}

func (m *Manager) currentSlots() map[uint32]slot {
	slots, _ := m.slots.Get()
	return slots
}

// updateSlots changes a copy of the map, because readers hold the old one. Calls must not overlap.
func (m *Manager) updateSlots(change func(map[uint32]slot)) {
	slots := maps.Collect(maps.All(m.currentSlots()))
	change(slots)
	m.slots.Set(slots)
}

func (m *Manager) closeFailed() {
	for group, s := range m.currentSlots() {
		if r := s.replica; r != nil && r.service.Err() != nil {
			if time.Since(s.since) > 2*maxReopenPause {
				s.pause = 0
			}
			m.updateSlots(func(slots map[uint32]slot) { slots[group] = m.failed(group, s, r.service.Err()) })
			_ = r.close() // it has failed already
		}
	}
}

// failed logs a replica's failure, and returns its slot with a longer pause before the next opening.
func (m *Manager) failed(group uint32, s slot, err error) slot {
	repeated := s.fault != nil && s.fault.Error() == err.Error()
	s.replica, s.fault, s.since = nil, err, time.Now()
	s.pause = min(max(2*s.pause, firstReopenPause), maxReopenPause)
	if s.lost() {
		m.logger.Error("a replica is damaged or missing; its files stay as they are until a majority of good copies can replace it",
			"group", datadir.GroupName(group), "error", err)
	} else if !repeated {
		m.logger.Error("a replica has stopped and will be reopened", "group", datadir.GroupName(group), "error", err)
	}
	return s
}

// openDue opens the replicas whose pause is over, and reports whether any still waits.
func (m *Manager) openDue() (waiting bool) {
	closed := func(s slot) bool { return s.replica == nil && !s.lost() }
	slots := m.currentSlots()
	partitions := len(slots)
	if _, hasMetadata := slots[meta.MetadataGroup]; hasMetadata {
		partitions--
	}
	var (
		opening errgroup.Group
		mu      sync.Mutex
	)
	opening.SetLimit(datadir.Parallelism)
	for group, s := range slots {
		if !closed(s) || time.Since(s.since) < s.pause {
			continue
		}
		opening.Go(func() error {
			g := &m.config.Cache.Layout().Groups[group]
			if r, err := m.open(g, s.id, max(1, partitions)); err != nil {
				s = m.failed(group, s, err)
			} else {
				s.replica, s.fault, s.since = r, nil, time.Now()
				if g.Preferred == m.self && slices.Contains(g.First, s.id) {
					r.Group.Campaign()
				}
			}
			mu.Lock()
			defer mu.Unlock()
			m.updateSlots(func(slots map[uint32]slot) { slots[group] = s })
			return nil
		})
	}
	_ = opening.Wait() // the errors are in the slots
	return slices.ContainsFunc(slices.Collect(maps.Values(m.currentSlots())), closed)
}
