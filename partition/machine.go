package partition

import (
	"errors"
	"io"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// machine is the partition as its Raft group sees it.
type machine struct{ p *Partition }

func (m machine) Apply(index uint64, data []byte) {
	p := m.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Err() != nil {
		return
	}
	if err := p.state.Apply(index, data); err != nil {
		p.stop(err)
	}
	if p.grown += int64(len(data)); p.grown >= p.config.SnapshotBytes/4 {
		p.grown = 0
		signal(p.snapshotDue)
	}
}

func (m machine) Snapshot() (consensus.Snapshot, error) {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	if err := m.p.Err(); err != nil {
		return nil, err
	}
	return snapshot{m.p.state.Snapshot()}, nil
}

func (m machine) Restore(r io.Reader) error {
	encoded, err := storage.SnapshotState(r)
	if err != nil {
		return err
	}
	restored, err := state.Restore(encoded)
	if err != nil {
		return err
	}
	m.replace(restored)
	return nil
}

func (m machine) Reset() { m.replace(state.New()) }

func (m machine) replace(s *state.State) {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	if m.p.leader != nil {
		// Its term is over, but it may not have noticed yet.
		m.p.leader.resign()
	}
	m.p.state = s
}

type snapshot struct{ state *state.Snapshot }

func (s snapshot) Persist(w io.Writer) error {
	refs := s.state.Refs()
	live := make([]storage.Ref, len(refs))
	for i, ref := range refs {
		live[i] = storage.Ref(ref)
	}
	return storage.WriteSnapshot(w, live, s.state.Write)
}

// takeSnapshots snapshots once the log has outgrown the last snapshot, so that
// a large backlog never spends more on snapshots than on its log.
func (p *Partition) takeSnapshots() {
	store := p.config.Store
	for {
		select {
		case <-p.alive.Done():
			return
		case <-p.snapshotDue:
		}
		index, size := store.Snapshots.Newest()
		if store.Log.BytesAfter(index) < max(p.config.SnapshotBytes, size) {
			continue
		}
		err := p.group.Snapshot(p.alive, store.Log.EntriesWithin(p.config.TrailingBytes))
		if err != nil && p.alive.Err() == nil && !errors.Is(err, consensus.ErrNothingToSnapshot) {
			p.config.Logger.Warn("snapshot failed and will be tried again", "error", err)
		}
	}
}
