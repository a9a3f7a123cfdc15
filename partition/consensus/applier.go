package consensus

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// applier is raft's FSM. It passes committed commands to the Machine, and tracks two indexes that raft does not
// report: the last entry really applied, and the last change of members.
type applier struct {
	instance           *instance
	applied            atomic.Uint64
	configurationIndex atomic.Uint64
}

var _ raft.ConfigurationStore = (*applier)(nil)

func (a *applier) Apply(entry *raft.Log) any {
	g := a.instance.group
	// A stopping raft can drop one batch and still deliver the next.
	if a.instance.ctx.Err() != nil {
		return nil
	}
	entry, err := a.instance.log.load(entry)
	if err != nil {
		g.fail(err)
		return nil
	}
	if len(entry.Data) > 0 {
		g.config.Machine.Apply(entry.Index, entry.Data)
	}
	a.applied.Store(entry.Index)
	if t := g.term.Load(); t != nil {
		t.appliedUpTo(entry.Index)
	}
	return nil
}

func (a *applier) StoreConfiguration(index uint64, _ raft.Configuration) {
	if a.instance.ctx.Err() == nil {
		a.configurationIndex.Store(index)
		a.applied.Store(index)
		if t := a.instance.group.Leading(); t != nil {
			t.compareClocks()
		}
	}
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	if a.instance.ctx.Err() != nil {
		return nil, ErrStopped // the Machine may lack entries that raft counts as applied
	}
	snapshot, err := a.instance.group.config.Machine.Snapshot()
	if err != nil {
		return nil, err
	}
	return machineSnapshot{snapshot}, nil
}

func (a *applier) Restore(r io.ReadCloser) error {
	if wrapper, ok := r.(raft.ReadCloserWrapper); ok {
		r = wrapper.WrappedReadCloser()
	}
	source, ok := r.(*openSnapshot)
	if !ok {
		return errors.New("the snapshot did not come from the group's store")
	}
	g := a.instance.group
	if err := g.config.Machine.Restore(source.ReadCloser); err != nil {
		err = fmt.Errorf("restore snapshot %s: %w", source.meta.ID, err)
		g.fail(err) // the Machine may be half restored
		return err
	}
	a.configurationIndex.Store(source.meta.ConfigurationIndex)
	a.applied.Store(source.meta.Index)
	return nil
}

type machineSnapshot struct{ snapshot Snapshot }

func (s machineSnapshot) Persist(sink raft.SnapshotSink) error { return s.snapshot.Persist(sink) }

func (machineSnapshot) Release() {}
