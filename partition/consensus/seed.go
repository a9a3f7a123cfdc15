package consensus

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// Seed makes empty stores those of a new group whose only member is self, and
// whose Machine starts from the snapshot that persist writes, as of index.
// Seed a directory that is published afterwards: a crash leaves the stores half made.
func Seed(s Stores, self string, index uint64, persist func(io.Writer) error) error {
	if err := checkNodeID(self); err != nil {
		return fmt.Errorf("seed: %w", err)
	}
	switch used, err := raft.HasExistingState(s.Log, s.Stable, s.Snapshots); {
	case err != nil:
		return fmt.Errorf("seed: %w", err)
	case used:
		return ErrBootstrapped
	}
	alone := raft.Configuration{Servers: []raft.Server{{Suffrage: raft.Voter, ID: raft.ServerID(self), Address: raft.ServerAddress(self)}}}
	index = max(index, 1)
	sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, index, 1, alone, index, nil)
	if err != nil {
		return err
	}
	if err := persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := sink.Close(); err != nil {
		return err
	}
	return s.Stable.SetUint64([]byte(currentTermKey), 1)
}

// Replay feeds all that a stopped replica has to restore and apply, and returns
// the last index. The log's end may never have been committed: only a forced recovery may rely on it.
func Replay(s Stores, restore func(io.Reader) error, apply func(index uint64, data []byte) error) (uint64, error) {
	snapshots := newestSnapshot{s.Snapshots}
	if err := dropSupersededLog(s.Log, snapshots); err != nil {
		return 0, err
	}
	newest, err := snapshots.List()
	if err != nil {
		return 0, err
	}
	var reached uint64
	for _, snapshot := range newest {
		_, r, err := snapshots.Open(snapshot.ID)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(restore(r), r.Close()); err != nil {
			return 0, err
		}
		reached = snapshot.Index
	}
	last, err := s.Log.LastIndex()
	for ; err == nil && reached < last; reached++ {
		var entry raft.Log
		if err := s.Log.GetLog(reached+1, &entry); err != nil {
			return 0, fmt.Errorf("read log entry %d: %w", reached+1, err)
		}
		if entry.Type == raft.LogCommand && len(entry.Data) > 0 {
			err = apply(entry.Index, entry.Data)
		}
	}
	return reached, err
}
