package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/storage"
)

const (
	// DefaultSessionLease is how long a node's session lasts without a request. Then its consumers' messages
	// return to their queues.
	DefaultSessionLease = 10 * time.Second

	// DefaultDiskReserve leaves space for acknowledgements, a snapshot of ten million messages and compaction.
	DefaultDiskReserve = 512 << 20
)

// Variables, so that a build for fault tests can shrink them.
var defaultSnapshotBytes, defaultTrailingBytes int64 = 64 << 20, 128 << 20

var (
	// ErrNotLeader means that this replica does not lead, or has stopped leading.
	ErrNotLeader = errors.New("this node does not lead the partition")
	// ErrSessionLost means that a node session has ended. Its unanswered commands may or may not have been applied.
	ErrSessionLost = errors.New("the node's session with the partition has expired")
)

// Config describes one replica of a partition. Zero durations and sizes mean the defaults.
type Config struct {
	ID uint32
	// Incarnation grows each time that the partition starts again, under its ID, with an empty log.
	Incarnation uint64
	Self        string
	Store       *storage.Replica
	// Dial connects to this partition's Raft group on another node.
	Dial            func(ctx context.Context, node string) (net.Conn, error)
	ElectionTimeout time.Duration
	SessionLease    time.Duration
	// SnapshotBytes is the least growth of the log that triggers a snapshot.
	SnapshotBytes int64
	// TrailingBytes is how much log is kept behind a snapshot for absent followers.
	TrailingBytes int64
	// DiskReserve is the free space below which sends are refused.
	DiskReserve int64
	// Memory is the node's budget. Nil means one of the default size.
	Memory *memory.Budget
	// CatchUps is as in consensus.Config.
	CatchUps *memory.Holder
	Logger   hclog.Logger
	Observe  consensus.Observer
	// WhileLeading, if set, runs while this replica leads, and must return when ctx ends.
	WhileLeading func(ctx context.Context, leader *Leader)
}

// Partition is this node's replica of a partition. Its methods are safe for concurrent use.
type Partition struct {
	Queries  Queries
	Operator Operator

	config  *Config
	machine *machine
	group   *consensus.Group
	disk    *diskMonitor

	snapshotDue chan struct{}
	// alive ends, with the cause, when the replica fails or is closed.
	alive      context.Context
	stop       context.CancelCauseFunc
	failed     chan struct{}
	background sync.WaitGroup
}

var errClosed = errors.New("the partition was closed")

// Open starts the replica. The caller closes the store, after the partition.
func Open(c Config) (*Partition, error) {
	c.SessionLease = cmp.Or(c.SessionLease, DefaultSessionLease)
	c.SnapshotBytes = cmp.Or(c.SnapshotBytes, defaultSnapshotBytes)
	c.TrailingBytes = cmp.Or(c.TrailingBytes, defaultTrailingBytes)
	c.DiskReserve = cmp.Or(c.DiskReserve, DefaultDiskReserve)
	c.Memory = c.Memory.OrDefault()
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	p := &Partition{config: &c, disk: newDiskMonitor(&c), snapshotDue: make(chan struct{}, 1), failed: make(chan struct{})}
	p.alive, p.stop = context.WithCancelCause(context.Background())
	p.machine = &machine{config: &c, disk: p.disk, bodies: bodyStore{c.Store, p.stop}, alive: p.alive, stop: p.stop, state: state.New()}
	p.Queries, p.Operator = Queries{p.machine}, Operator{p.machine}
	group, err := consensus.Open(consensus.Config{
		Self:    c.Self,
		Stores:  consensus.Stores{Log: c.Store.Log, Stable: c.Store.Stable, Snapshots: c.Store.Snapshots},
		Machine: p.machine,
		Logger:  c.Logger, Dial: c.Dial, ElectionTimeout: c.ElectionTimeout, Lead: p.machine.lead,
		DiskState: p.disk.State, Headroom: p.disk.Headroom, KeepLog: p.keepsLog, Observe: c.Observe, Memory: c.Memory, CatchUps: c.CatchUps,
	})
	if err != nil {
		p.stop(err)
		return nil, fmt.Errorf("open partition %d: %w", c.ID, err)
	}
	p.group = group
	p.background.Go(p.takeSnapshots)
	p.background.Go(p.watchDisk)
	p.background.Go(p.watchIdleQueues)
	p.background.Go(p.supervise)
	return p, nil
}

// supervise takes the replica out of its group when it can no longer be trusted.
func (p *Partition) supervise() {
	select {
	case <-p.group.Failed():
		p.stop(p.group.Err())
	case <-p.config.Store.Damaged():
		p.stop(p.config.Store.Damage())
	case <-p.alive.Done():
	}
	_ = p.group.Close() // it reports failures through Err
	if p.Err() != nil {
		close(p.failed)
	}
}

// ID returns the partition's number.
func (p *Partition) ID() uint32 { return p.config.ID }

// Group returns the Raft group, for its network and its leadership.
func (p *Partition) Group() *consensus.Group { return p.group }

// Failed is closed when the replica has stopped itself: its disk failed or is damaged, or its log holds what it cannot apply.
func (p *Partition) Failed() <-chan struct{} { return p.failed }

// Err returns why the replica stopped itself, or nil.
func (p *Partition) Err() error { return p.machine.err() }

// Close stops the replica and waits for its goroutines.
func (p *Partition) Close() error {
	p.stop(errClosed)
	p.background.Wait()
	return nil
}

// Capture is a partition's state at one moment, for a backup. Its bodies stay readable until Bodies is closed.
type Capture struct {
	State *state.Snapshot
	// Messages is as state.State.Messages counts them.
	Messages uint64
	Bodies   *storage.Pin
}

// Capture copies no messages, so it is quick. The caller has a consensus.Hold on the group, which has applied up to index.
func (p *Partition) Capture(index uint64) (Capture, error) {
	m := p.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.err(); err != nil {
		return Capture{}, err
	}
	return Capture{State: m.state.Snapshot(), Messages: m.state.Messages(), Bodies: p.config.Store.Pin(index)}, nil
}
