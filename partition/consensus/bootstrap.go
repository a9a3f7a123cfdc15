package consensus

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

// initialMembers checks that the stores are empty, and returns a new group's configuration.
func initialMembers(s Stores, voters ...string) (members raft.Configuration, _ error) {
	for _, node := range slices.Compact(slices.Sorted(slices.Values(voters))) {
		if err := checkNodeID(node); err != nil {
			return members, err
		}
		members.Servers = append(members.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(node), Address: raft.ServerAddress(node)})
	}
	used, err := raft.HasExistingState(s.Log, s.Stable, s.Snapshots)
	if used {
		err = ErrBootstrapped
	}
	return members, err
}

// Bootstrap makes empty stores the first state of a new group. Every initial voter calls it with the same
// set, in any order, before Open. A node that joins later never does. Stores that hold state give ErrBootstrapped.
func Bootstrap(s Stores, self string, voters []string) error {
	if !slices.Contains(voters, self) {
		return fmt.Errorf("bootstrap: %q is not among the voters %q", self, voters)
	}
	members, err := initialMembers(s, voters...)
	// raft.BootstrapCluster writes the term first, so a crash can leave stores that count as used but name
	// no members. With the entry first, the group can start from either half-way state.
	if err == nil {
		err = s.Log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)})
	}
	if err == nil {
		err = s.Stable.SetUint64([]byte(currentTermKey), 1)
	}
	if err != nil {
		return fmt.Errorf("bootstrap: %w", err)
	}
	return nil
}

// Seed is Bootstrap for a group whose only member is self, and whose Machine starts from the snapshot that
// persist writes, as of index. A crash leaves the stores half made, so seed a directory that is published afterwards.
func Seed(s Stores, self string, index uint64, persist func(io.Writer) error) error {
	alone, err := initialMembers(s, self)
	if err != nil {
		return fmt.Errorf("seed: %w", err)
	}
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

// Replay passes a stopped replica's snapshot to restore and its later commands to apply, and returns the last
// index. The end of the log may never have been committed, so only a forced recovery may use this.
func Replay(s Stores, restore func(io.Reader) error, apply func(index uint64, data []byte) error) (uint64, error) {
	snapshots := newestSnapshot{s.Snapshots}
	if err := dropSupersededLog(s.Log, snapshots); err != nil {
		return 0, err
	}
	newest, err := snapshots.newest()
	if err != nil {
		return 0, err
	}
	if newest.ID != "" {
		if err := snapshots.read(newest.ID, func(r io.ReadCloser) error { return restore(r) }); err != nil {
			return 0, err
		}
	}
	reached := newest.Index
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
