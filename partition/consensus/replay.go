package consensus

import (
	"fmt"
	"iter"

	"github.com/hashicorp/raft"
)

// Raft reads the whole log after the snapshot twice: once in search of
// configurations, and again to apply it. Where a Machine can spare that, the log
// is applied before raft starts, and raft is told of a snapshot that ends there.

// Summarizer may be implemented by a Machine that saves outlines: short forms of
// entries that it has applied, and so knows to be committed.
type Summarizer interface {
	// Summaries yields those of entries that are in the log above index, in order. Any may be missing.
	Summaries(after uint64) iter.Seq2[uint64, []byte]
	// ApplySummary is Apply for an outline. If it reports false, it has changed nothing.
	ApplySummary(index uint64, outline []byte) bool
}

// replayOutlines brings the Machine up to its last outline, and describes that
// state as a snapshot. It returns nil, and leaves the Machine empty, if there is none to use.
func (in *instance) replayOutlines(snapshots newestSnapshot) (*raft.SnapshotMeta, error) {
	outliner, ok := in.group.config.Machine.(Summarizer)
	if !ok {
		return nil, nil
	}
	newest, err := snapshots.List()
	if err != nil {
		return nil, err
	}
	at := raft.SnapshotMeta{Version: raft.SnapshotVersionMax}
	if len(newest) > 0 {
		at = *newest[0]
	}
	// After sending a peer the real snapshot, raft will look for its last term in the log.
	if first, err := in.log.FirstIndex(); err != nil || first > max(at.Index, 1) {
		return nil, err
	}
	begun := false
	for index, outline := range outliner.Summaries(at.Index) {
		if !begun && len(newest) > 0 {
			if err := in.restore(snapshots, at.ID); err != nil {
				return nil, err
			}
		}
		begun = true
		if err := in.replayLog(&at, index-1); err != nil {
			return nil, err
		}
		if outliner.ApplySummary(index, outline) {
			at.Index = index
			in.machine.applied.Store(index)
		} else if err := in.replayLog(&at, index); err != nil {
			return nil, err
		}
	}
	if !begun {
		return nil, nil
	}
	var last raft.Log
	err = in.group.config.Stores.Log.GetLog(at.Index, &last)
	at.Term = last.Term
	return &at, err
}

func (in *instance) restore(snapshots newestSnapshot, id string) error {
	_, source, err := snapshots.Open(id)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	return in.machine.Restore(source)
}

// replayLog applies the entries after at, up to last.
func (in *instance) replayLog(at *raft.SnapshotMeta, last uint64) error {
	for ; at.Index < last; at.Index++ {
		var entry raft.Log
		if err := in.group.config.Stores.Log.GetLog(at.Index+1, &entry); err != nil {
			return fmt.Errorf("read log entry %d: %w", at.Index+1, err)
		}
		switch entry.Type {
		case raft.LogCommand:
			in.machine.Apply(&entry)
		case raft.LogConfiguration:
			at.Configuration, at.ConfigurationIndex = raft.DecodeConfiguration(entry.Data), entry.Index
			in.machine.StoreConfiguration(entry.Index, at.Configuration)
		default:
		}
	}
	if in.ctx.Err() != nil {
		return ErrStopped // and the applier has passed over entries
	}
	return nil
}

// replayedSnapshots lists the replayed state, if there is one, the first time that it is asked: in raft.NewRaft.
type replayedSnapshots struct {
	newestSnapshot
	replayed *raft.SnapshotMeta
}

func (s *replayedSnapshots) List() ([]*raft.SnapshotMeta, error) {
	if replayed := s.replayed; replayed != nil {
		s.replayed = nil
		return []*raft.SnapshotMeta{replayed}, nil
	}
	return s.newestSnapshot.List()
}
