package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// Record is the node's identity and all that it needs to open its replicas and find its peers.
type Record struct {
	ID    string
	Boot  uint64 // greater at each start
	State bootstrap.State
	// Layout is nil until the node saves one. The cluster's first layout then applies.
	Layout *meta.Layout
	// Unbuilt lists the groups in which Layout gives this node a replica that has never run.
	Unbuilt []uint32
}

// encode uses the cluster's committed version, so a node can go back to its
// earlier release for as long as that version has not risen.
func (r *Record) encode() []byte {
	version := format.V1
	if r.Layout != nil {
		version = r.Layout.ClusterVersion
	}
	dst := codec.Append([]byte{byte(version)}, &r.ID, &r.Boot, r.State.Code, new(r.Layout != nil))
	if r.Layout != nil {
		dst = r.Layout.Append(dst, version)
	}
	return codec.Append(dst, &r.Unbuilt)
}

func decodeRecord(data []byte) (saved Record, _ error) {
	if len(data) > 0 && format.Version(data[0]) > format.Latest {
		return Record{}, fmt.Errorf("this node is too old: the cluster has version %d, and this release supports only up to %d", data[0], format.Latest)
	}
	r := codec.NewReader(data)
	r.ReadVersion()
	r.Fields(&saved.ID, &saved.Boot, saved.State.Code)
	if r.Bool() {
		saved.Layout = meta.ReadLayout(r)
	}
	r.Fields(&saved.Unbuilt)
	return saved, r.Finish()
}

// SaveRecord replaces the record durably. Calls must not overlap: bootstrap
// saves it until the node has a cluster, and then only the replica manager does.
func (d Dir) SaveRecord(r Record) error {
	return storage.WriteFile(vfs.OS, d.Path(RecordFile), r.encode())
}

// ErrNoIdentity marks a data directory that was in use and no longer says by which node.
var ErrNoIdentity = errors.New("the node's identity is lost")

// LoadRecord returns the stored record, or that of a new node if there is none.
// It also returns a new node's record with an error that matches ErrNoIdentity.
func (d Dir) LoadRecord() (Record, error) {
	path, fresh := d.Path(RecordFile), Record{ID: bootstrap.NewID()}
	data, err := storage.ReadFile(vfs.OS, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		groups, err := d.Groups()
		if len(groups) > 0 {
			err = fmt.Errorf("%w: %s holds replicas but has lost its %q file", ErrNoIdentity, d, RecordFile)
		}
		return fresh, err
	case errors.Is(err, storage.ErrCorrupt):
		return fresh, fmt.Errorf("%w: %w", ErrNoIdentity, err)
	case err != nil:
		return Record{}, err
	}
	saved, err := decodeRecord(data)
	if err != nil {
		return Record{}, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

// OutlyingReplicas returns the paths of a stopped node's replicas that are in
// their partitions' own directories. It changes nothing.
func OutlyingReplicas(dataDir string) (paths []string, err error) {
	d := Dir(dataDir)
	data, err := storage.ReadFile(vfs.ReadOnly, d.Path(RecordFile))
	if err != nil {
		return nil, err
	}
	saved, err := decodeRecord(data)
	if err != nil || saved.Layout == nil {
		return nil, err
	}
	for _, g := range saved.Layout.Groups {
		_, holds := g.On(saved.ID)
		if dir := d.ForReplica(&g, saved.ID); holds && dir != d && !slices.Contains(saved.Unbuilt, g.ID) {
			paths = append(paths, dir.ReplicaPath(g.ID))
		}
	}
	return paths, nil
}
