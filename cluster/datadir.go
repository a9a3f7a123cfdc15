package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/cluster/formation"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A data directory holds:
//
//	node          the record
//	metadata/     the replica of the metadata group
//	partition-N/  the replica of partition N
const (
	recordFile    = "node"
	recordVersion = 1
)

// metadataGroup is the metadata group's number among the partitions' IDs.
const metadataGroup = 0

func groupName(group uint32) string {
	if group == metadataGroup {
		return "metadata"
	}
	return fmt.Sprintf("partition-%d", group)
}

// groupsOf returns the metadata group and the partitions in one form.
func groupsOf(f *meta.Founding) []meta.Partition {
	return append([]meta.Partition{{ID: metadataGroup, Replicas: f.Voters, Preferred: f.Voters[0]}}, f.Partitions...)
}

// record is all that a node knows at start.
type record struct {
	id    string
	boot  uint64
	state formation.State
}

func (r *record) encode() []byte {
	return r.state.Append(codec.AppendUint(codec.AppendString([]byte{recordVersion}, r.id), r.boot))
}

func decodeRecord(data []byte) (record, error) {
	r := codec.NewReader(data)
	if version := r.Byte(); version != recordVersion {
		r.Fail(fmt.Sprintf("unknown version %d", version))
	}
	saved := record{id: r.Text(), boot: r.Uint(), state: formation.ReadState(r)}
	return saved, r.Finish()
}

// loadRecord returns the stored record, or that of a new node.
func loadRecord(dir string) (record, error) {
	path := filepath.Join(dir, recordFile)
	data, err := storage.ReadFile(vfs.OS, path)
	if errors.Is(err, fs.ErrNotExist) {
		return record{id: formation.NewID()}, checkNoReplicas(dir)
	}
	if err != nil {
		return record{}, err
	}
	saved, err := decodeRecord(data)
	if err != nil {
		return record{}, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

// checkNoReplicas keeps a new node from taking another's replicas for its own.
func checkNoReplicas(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if isPartition, _ := filepath.Match("partition-*", e.Name()); isPartition || e.Name() == groupName(metadataGroup) {
			return fmt.Errorf("data directory %s holds %s but has lost its %q file; restore that, or start from an empty directory", dir, e.Name(), recordFile)
		}
	}
	return err
}

// save replaces the record durably. Its callers take turns: the Former until
// the node has a cluster, then form, then rememberPeers.
func (n *Node) save(state formation.State) error {
	r := record{id: n.self.ID, boot: n.self.Boot, state: state}
	return storage.WriteFile(vfs.OS, filepath.Join(n.config.DataDir, recordFile), r.encode())
}

// bootstrap creates a founder's replicas. Each appears whole or not at all, so
// after a crash it creates those that are missing. It must never be called once
// a group has run: a replica made anew would have forgotten its votes.
func bootstrap(dataDir, self string, f *meta.Founding) error {
	return eachGroup(heldBy(self, f), func(g meta.Partition) error {
		dir := filepath.Join(dataDir, groupName(g.ID))
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			return err // nil if it was made before a crash
		}
		return storage.PublishDir(vfs.OS, dir, func(building string) error {
			s, err := openStore(building, g.ID, storage.Options{})
			if err != nil {
				return err
			}
			return errors.Join(consensus.Bootstrap(s.Stores, self, g.Replicas), s.Close())
		})
	})
}

func heldBy(node string, f *meta.Founding) []meta.Partition {
	return slices.DeleteFunc(groupsOf(f), func(g meta.Partition) bool { return !slices.Contains(g.Replicas, node) })
}

// eachGroup works on several groups at once, since each mostly waits for the
// disk. It returns one of the errors, which as a rule have one cause.
func eachGroup(groups []meta.Partition, do func(meta.Partition) error) error {
	var (
		wg    sync.WaitGroup
		once  sync.Once
		first error
		slots = make(chan struct{}, 8)
	)
	for _, g := range groups {
		slots <- struct{}{}
		wg.Go(func() {
			if err := do(g); err != nil {
				once.Do(func() { first = fmt.Errorf("%s: %w", groupName(g.ID), err) })
			}
			<-slots
		})
	}
	wg.Wait()
	return first
}
