package partition

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/storage"
)

// machine is the replicated state with its lock. It is the consensus.Machine of the partition's Raft group.
type machine struct {
	config *Config
	disk   *diskMonitor
	bodies bodyStore
	alive  context.Context
	stop   context.CancelCauseFunc

	// mu guards the fields below, and the Leader with its streams.
	mu           sync.Mutex
	state        *state.State
	leader       *Leader // nil unless this replica leads
	lastSnapshot usage
	auditor      auditor
	// A large backlog makes snapshots rare and the log after them long. The replica then saves
	// a summary of each entry, so that a restart need not read the message bodies in that log.
	summarizing bool
	summary     []byte // a buffer
}

var _ consensus.Summarizer = (*machine)(nil)

func (m *machine) err() error {
	if cause := context.Cause(m.alive); cause != nil && !errors.Is(cause, errClosed) {
		return fmt.Errorf("partition %d: %w", m.config.ID, cause)
	}
	return nil
}

// leading runs f under the mutex, or fails with ErrNotLeader.
func (m *machine) leading(f func(l *Leader)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leader == nil {
		return ErrNotLeader
	}
	f(m.leader)
	return nil
}

// lead runs a Leader for one term.
func (m *machine) lead(ctx context.Context, term *consensus.Term) {
	m.mu.Lock()
	l := newLeader(m.config, term, &m.mu, m.state, m.bodies)
	m.leader, l.refusing = l, m.disk.State() != consensus.Ample
	if m.state.Refusals.All() && !l.refusing {
		// The disk that was low may have been freed since. No node can attach before this round has committed.
		l.proposeRefusal(&state.Refuse{})
	}
	watch.Wake(m.disk.checkDue)
	m.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	if m.config.WhileLeading != nil {
		tasks.Go(func() { m.config.WhileLeading(ctx, l) })
	}
	if err := l.run(ctx); errors.Is(err, consensus.ErrEntrySize) {
		m.stop(err) // otherwise the term would go on with nobody proposing in it
	}
	m.mu.Lock()
	m.dropLeader()
	m.mu.Unlock()
	cancel()
	tasks.Wait()
}

func (m *machine) dropLeader() {
	if m.leader != nil {
		m.leader.stepDown()
		m.leader = nil
	}
}

// Apply applies a committed entry. On the leader, the state reports what that did to the observer (leader.go).
// An entry that cannot be applied stops the replica.
func (m *machine) Apply(index uint64, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err() != nil {
		return
	}
	if err := m.state.Apply(index, data); err != nil {
		m.stop(err)
		return
	}
	m.auditor.afterEntry(m, index)
	if m.summarizing {
		m.summary = m.state.Bodies.AppendSummary(m.summary[:0], data)
		m.config.Store.AddSummary(index, m.summary)
	}
	for _, cold := range m.state.Bodies.Cold() {
		m.config.Store.Evict(cold)
	}
	m.disk.noteGrowth(len(data))
}

func (m *machine) Summaries(after uint64) iter.Seq2[uint64, []byte] {
	return m.config.Store.Summaries(after)
}

func (m *machine) ApplySummary(index uint64, summary []byte) bool {
	entry, ok := state.ExpandSummary(summary)
	if ok {
		m.Apply(index, entry)
	}
	return ok
}

func (m *machine) Snapshot() (consensus.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.err(); err != nil {
		return nil, err
	}
	m.lastSnapshot = usageOf(m.state)
	return snapshot{m.state.Snapshot()}, nil
}

func (m *machine) Restore(r io.Reader) error {
	encoded, err := storage.SnapshotState(r)
	if err != nil {
		return err
	}
	restored, err := state.Restore(encoded)
	if err == nil {
		m.replace(restored)
	}
	return err
}

func (m *machine) Reset() { m.replace(state.New()) }

func (m *machine) replace(s *state.State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropLeader() // its term is over, but it may not have noticed yet
	m.state, m.lastSnapshot = s, usageOf(s)
	m.summarizing = false // the entries that are replayed next have their summaries already
	m.auditor.check(m, "after a restore")
}

type snapshot struct{ state *state.Snapshot }

func (s snapshot) Persist(w io.Writer) error {
	live := func(yield func(storage.Ref) bool) {
		s.state.EachRef(func(ref state.Ref) bool { return yield(storage.Ref(ref)) })
	}
	return storage.WriteSnapshotSeq(w, live, s.state.Write)
}
