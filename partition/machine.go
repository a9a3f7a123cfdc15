package partition

import (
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
		return
	}
	p.saveOutline(index, data)
	for _, cold := range p.state.Bodies.Cold() {
		p.config.Store.Evict(cold)
	}
	if p.grown += int64(len(data)); p.grown >= p.disk.checkEvery {
		p.grown = 0
		signal(p.disk.checkDue)
	}
}

func (m machine) Snapshot() (consensus.Snapshot, error) {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	if err := m.p.Err(); err != nil {
		return nil, err
	}
	m.p.noteSnapshot()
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
	m.p.noteSnapshot()
	m.p.outlining = false // what is replayed next has its outlines already
}

type snapshot struct{ state *state.Snapshot }

func (s snapshot) Persist(w io.Writer) error {
	live := func(yield func(storage.Ref) bool) {
		s.state.EachRef(func(ref state.Ref) bool { return yield(storage.Ref(ref)) })
	}
	return storage.WriteSnapshotSeq(w, live, s.state.Write)
}
