package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/memory"
)

const (
	// DefaultElectionTimeout is used when Config.ElectionTimeout is zero.
	DefaultElectionTimeout = 500 * time.Millisecond

	// MaxEntrySize is the largest entry that Propose takes. Entries of about
	// 512 KiB replicate best.
	MaxEntrySize = 4 << 20

	// diskCopies is how many times an entry is in memory while it is written, since a direct write needs an aligned copy.
	diskCopies = 2

	minElectionTimeout = 10 * time.Millisecond

	// batchEntries is small because raft reads that many entries for each append, however few of them fit.
	batchEntries = 16
)

var (
	// ErrNotLeader means that the call had no effect: nothing was committed,
	// and nothing will be.
	ErrNotLeader = errors.New("this node is not the leader")

	// ErrUnknown means that the call may have taken effect, or may yet.
	ErrUnknown = errors.New("the outcome is unknown")

	// ErrEntrySize refuses an entry that is empty or above MaxEntrySize.
	ErrEntrySize = errors.New("entry size out of range")

	// ErrNotCaughtUp refuses to give a vote or the lead to a node that is
	// unreachable or behind.
	ErrNotCaughtUp = errors.New("the node is unreachable or has not caught up")

	// ErrMembersChanged refuses a change that was decided on an old configuration.
	ErrMembersChanged = errors.New("the group's members have changed")

	// ErrStopped means that the group was closed, has failed, or is restarting.
	ErrStopped = errors.New("the group has stopped")

	// ErrBootstrapped is Bootstrap's answer to stores that already hold state.
	ErrBootstrapped = raft.ErrCantBootstrap

	// ErrNothingToSnapshot means that nothing was applied since the group opened.
	ErrNothingToSnapshot = raft.ErrNothingNewToSnapshot
)

// Machine is the replicated state. Its methods are called from one goroutine
// at a time and must not wait for the group.
type Machine interface {
	// Apply applies a committed command. Indexes grow but have gaps. The data
	// is never reused, and must not be changed.
	Apply(index uint64, data []byte)
	// Snapshot captures the state. It must be quick, since Apply waits for it.
	Snapshot() (Snapshot, error)
	// Restore replaces the state. r is the reader that the snapshot store
	// opened. An error stops the group.
	Restore(r io.Reader) error
	// Reset empties the state, before the group restores and replays it.
	Reset()
}

// Snapshot is a Machine's state at one index.
type Snapshot interface {
	// Persist runs beside later Applies. w is the snapshot store's own sink.
	Persist(w io.Writer) error
}

// Stores hold a replica's durable state. Writes must be durable on return, an
// empty log must accept any first index, and Stable must save a vote's term and
// candidate atomically. The caller closes them, after the group.
type Stores struct {
	Log       raft.LogStore
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore
}

// Config describes one replica of a group.
type Config struct {
	// Self is this node's ID. Node IDs serve as raft's addresses too.
	Self    string
	Stores  Stores
	Machine Machine
	// Logger may be nil.
	Logger hclog.Logger
	// Dial connects to this same group on another node, which hands its end to
	// Serve. ctx bounds the dial alone. The error must match
	// syscall.ECONNREFUSED when the process is gone, and only then.
	Dial func(ctx context.Context, node string) (net.Conn, error)
	// ElectionTimeout is how long a leader may be silent. All other timers
	// derive from it. Zero means DefaultElectionTimeout.
	ElectionTimeout time.Duration
	// Lead, if set, runs each time this node starts to lead, once the Machine
	// has applied everything committed earlier. ctx ends with the Term. The next
	// call and Close wait for it to return; returning early does not end the Term.
	Lead func(ctx context.Context, term *Term)
	// DiskState, if set, says how full this node's disk is. It must not block.
	DiskState func() DiskState
	// Headroom, if set, gives the bytes that the disk can still spare, for the leader's Status. It must not block.
	Headroom func() int64
	// KeepLog, if set, says whether a leader should keep its log from index on
	// for a peer that is reachable but behind. Without it, the log is kept only
	// for a peer that is being sent a snapshot.
	KeepLog func(index uint64) bool
	Observe Observer
	// Memory counts the entries and snapshots that are on their way in or out.
	Memory *memory.Budget
	// CatchUps holds the memory of the snapshots that are being received. A node's groups share it, so
	// that snapshots leave memory for appends however many groups are behind. Nil means one of its own.
	CatchUps *memory.Holder
}

// Observer receives latencies, for metrics. Either function may be nil, and neither may block.
type Observer struct {
	// Commit is from a call of Propose until its entries were applied.
	Commit func(time.Duration)
	// Sync is one append to the log.
	Sync func(time.Duration)
}

func (c *Config) complete() error {
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	if c.Memory = c.Memory.OrDefault(); c.CatchUps == nil {
		c.CatchUps = c.Memory.Holder(memory.Replication)
	}
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	if c.Headroom == nil {
		c.Headroom = func() int64 { return 0 }
	}
	if c.DiskState == nil {
		c.DiskState = func() DiskState { return Ample }
	}
	switch {
	case c.Machine == nil || c.Dial == nil || c.Stores.Log == nil || c.Stores.Stable == nil || c.Stores.Snapshots == nil:
		return errors.New("a group needs a Machine, a Dial function and all three Stores")
	case c.ElectionTimeout < minElectionTimeout:
		return fmt.Errorf("election timeout %v is below %v", c.ElectionTimeout, minElectionTimeout)
	}
	return checkNodeID(c.Self)
}

func checkNodeID(node string) error {
	if node == "" || len(node) > maxNodeID {
		return fmt.Errorf("a node ID takes 1 to %d bytes, not %d", maxNodeID, len(node))
	}
	return nil
}

// timers are the group's time limits.
type timers struct {
	election  time.Duration
	heartbeat time.Duration // between heartbeats
	overdue   time.Duration // without a heartbeat, until the first follower starts a pre-vote
	control   time.Duration // a dial, a heartbeat or a vote
	bulk      time.Duration // an append, or a pause in a snapshot
	stall     time.Duration // a log write, before the leader steps down
	stagger   time.Duration // between the campaigns of two followers; longer than saving a vote takes
}

func timersFor(election time.Duration) timers {
	return timers{
		election:  election,
		heartbeat: min(election/4, 250*time.Millisecond),
		overdue:   election + election/2,
		control:   max(2*election, time.Second),
		bulk:      max(20*election, 2*time.Second),
		stall:     max(10*election, 2*time.Second),
		stagger:   election / 5,
	}
}

func raftConfig(c Config, logger hclog.Logger) *raft.Config {
	return &raft.Config{
		ProtocolVersion:    protocolVersion,
		LocalID:            raft.ServerID(c.Self),
		Logger:             logger,
		HeartbeatTimeout:   c.ElectionTimeout,
		ElectionTimeout:    c.ElectionTimeout,
		LeaderLeaseTimeout: c.ElectionTimeout,
		// Only followers wait for this, to learn the commit index of an idle group.
		CommitTimeout:    min(c.ElectionTimeout/5, 100*time.Millisecond),
		MaxAppendEntries: batchEntries,
		BatchApplyCh:     true,
		// Callers decide when to take a snapshot and when to delete a replica.
		SnapshotInterval:  24 * time.Hour,
		SnapshotThreshold: math.MaxUint64,
		ShutdownOnRemove:  false,
		NoLegacyTelemetry: true,
	}
}
