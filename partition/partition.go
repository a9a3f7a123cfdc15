package partition

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

const (
	// DefaultSessionLease is how long a silent node's consumers keep their messages.
	DefaultSessionLease = 10 * time.Second

	// DefaultDiskReserve leaves room for acknowledgements, a snapshot of ten million messages and compaction.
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
	Logger      hclog.Logger
	Observe     consensus.Observer
	// Duties, if set, runs while this replica leads, and must return when ctx ends.
	WhileLeading func(ctx context.Context, leader *Leader)
}

// Partition is this node's replica of a partition. Its methods are safe for concurrent use.
type Partition struct {
	config Config
	group  *consensus.Group

	// mu guards the state, and the Leader with its streams and feeds.
	mu               sync.Mutex
	state            *state.State
	leader           *Leader
	grown            int64 // bytes applied since the disk was last checked
	snapshotLive     int64 // bytes of messages in the newest snapshot
	snapshotMessages int64 // and their number
	snapshotStored   int64 // what their bodies take at least
	outlining        bool
	outline          []byte // a buffer

	disk *disk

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
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	p := &Partition{config: c, state: state.New(), disk: newDisk(c), snapshotDue: make(chan struct{}, 1), failed: make(chan struct{})}
	p.alive, p.stop = context.WithCancelCause(context.Background())
	group, err := consensus.Open(consensus.Config{
		Self:    c.Self,
		Stores:  consensus.Stores{Log: c.Store.Log, Stable: c.Store.Stable, Snapshots: c.Store.Snapshots},
		Machine: machine{p},
		Logger:  c.Logger, Dial: c.Dial, ElectionTimeout: c.ElectionTimeout, Lead: p.lead,
		DiskState: p.disk.Room, KeepLog: p.keepsLog, Observe: c.Observe,
	})
	if err != nil {
		p.stop(err)
		return nil, fmt.Errorf("open partition %d: %w", c.ID, err)
	}
	p.group = group
	p.background.Go(p.takeSnapshots)
	p.background.Go(p.watchDisk)
	p.background.Go(p.releaseIdle)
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
func (p *Partition) Err() error {
	if cause := context.Cause(p.alive); cause != nil && !errors.Is(cause, errClosed) {
		return fmt.Errorf("partition %d: %w", p.config.ID, cause)
	}
	return nil
}

// Close stops the replica and waits for its goroutines.
func (p *Partition) Close() error {
	p.stop(errClosed)
	p.background.Wait()
	return nil
}

// Stats is what a replica has applied so far.
type Stats struct {
	Queues, Subscriptions []state.QueueStats
	// Unfinished counts transactions that are prepared, or decided and not yet finished everywhere.
	Unfinished int
}

// Stats describes the replica's queues. Only the leader's are sure to be current.
func (p *Partition) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	prepared, decided, _ := p.state.Transactions.Counts()
	return Stats{Queues: p.state.Queues.Stats(), Subscriptions: p.state.Queues.SubscriptionStats(), Unfinished: prepared + decided}
}

// Digest hashes the replica's state. Replicas that have applied the same entries agree on it.
func (p *Partition) Digest() [sha256.Size]byte {
	p.mu.Lock()
	snapshot := p.state.Snapshot()
	p.mu.Unlock()
	return snapshot.Digest()
}

// body locates a stored message.
type body struct {
	first state.Ref
	rest  []state.Ref
}

func (p *Partition) bodyOf(r state.Record) body {
	return body{first: r.Body, rest: p.state.Bodies.Parts(r)}
}

// read returns a stored message, which is read-only. The error matches
// storage.ErrBodyGone if the message was consumed meanwhile; any other stops the replica.
func (p *Partition) read(b body) ([]byte, error) { return p.readWith(new(p.config.Store.Bodies()), b) }

// readWith is read for one of a run of messages.
func (p *Partition) readWith(bodies *storage.BodyReader, b body) ([]byte, error) {
	data, err := p.checked(bodies.ReadBody(storage.Ref(b.first)))
	if err != nil || len(b.rest) == 0 {
		return data, err
	}
	size := len(data)
	for _, ref := range b.rest {
		size += int(ref.Length)
	}
	data = append(make([]byte, 0, size), data...)
	for _, ref := range b.rest {
		part, err := p.readPart(ref)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

func (p *Partition) readPart(ref state.Ref) ([]byte, error) {
	return p.checked(p.config.Store.ReadBody(storage.Ref(ref)))
}

func (p *Partition) checked(data []byte, err error) ([]byte, error) {
	if err != nil && !errors.Is(err, storage.ErrBodyGone) {
		p.stop(err)
	}
	return data, err
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
