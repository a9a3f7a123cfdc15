package consensus

import (
	"fmt"
	"iter"

	"github.com/hashicorp/raft"
)

// On start, raft reads the log after the snapshot twice: once to find changes of members, and again to apply
// it. That is slow when the log holds a large backlog. If the Machine has saved summaries of those entries,
// they are applied before raft starts, and raft is shown a made-up snapshot that ends at the last of them.

// Summarizer may be implemented by a Machine that saves summaries. A summary is a short form of an entry that
// the Machine has applied, and that is therefore committed.
type Summarizer interface {
	// Summaries yields those of entries that are in the log above index, in order. Any may be missing.
	Summaries(after uint64) iter.Seq2[uint64, []byte]
	// ApplySummary is Apply for a summary. If it reports false, it has changed nothing.
	ApplySummary(index uint64, summary []byte) bool
}

// replaySummaries brings the Machine up to its last summary, and describes that state as a snapshot. If there
// is no summary to use, it returns nil and leaves the Machine empty.
func (in *instance) replaySummaries(snapshots newestSnapshot) (*raft.SnapshotMeta, error) {
	summarizer, ok := in.group.config.Machine.(Summarizer)
	if !ok {
		return nil, nil
	}
	at, err := snapshots.newest()
	if err != nil {
		return nil, err
	}
	// After sending a peer the real snapshot, raft will look for its last term in the log.
	if first, err := in.log.FirstIndex(); err != nil || first > max(at.Index, 1) {
		return nil, err
	}
	begun := false
	for index, summary := range summarizer.Summaries(at.Index) {
		if !begun && at.ID != "" {
			if err := snapshots.read(at.ID, in.machine.Restore); err != nil {
				return nil, err
			}
		}
		begun = true
		if err := in.replayLog(&at, index-1); err != nil {
			return nil, err
		}
		if summarizer.ApplySummary(index, summary) {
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
		return ErrStopped // and the applier has skipped entries
	}
	return nil
}

// replayedSnapshots shows raft the made-up snapshot, if there is one, in the first call of List, which NewRaft makes.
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
