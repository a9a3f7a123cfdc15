package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// record is all that a node knows at start.
type record struct {
	id    string
	boot  uint64
	state bootstrap.State
	// layout is nil while it is that of the founding.
	layout *meta.Layout
	// unbuilt lists the groups in which the layout gives this node a seat that has never run.
	unbuilt []uint32
}

// encode uses the cluster's committed version, so a node can go back to its
// earlier release for as long as that version has not risen.
func (r *record) encode() []byte {
	version := format.V1
	if r.layout != nil {
		version = r.layout.ClusterVersion
	}
	dst := r.state.Append(codec.AppendUint(codec.AppendString([]byte{byte(version)}, r.id), r.boot))
	if dst = codec.AppendBool(dst, r.layout != nil); r.layout != nil {
		dst = r.layout.Append(dst, version)
	}
	return codec.AppendList(dst, r.unbuilt, func(dst []byte, id uint32) []byte { return codec.AppendUint(dst, uint64(id)) })
}

func decodeRecord(data []byte) (record, error) {
	if len(data) > 0 && format.Version(data[0]) > format.Latest {
		return record{}, fmt.Errorf("this node is too old: the cluster has version %d, and this release supports only up to %d", data[0], format.Latest)
	}
	r := codec.NewReader(data)
	r.ReadVersion()
	saved := record{id: r.Text(), boot: r.Uint(), state: bootstrap.ReadState(r)}
	if r.Bool() {
		saved.layout = meta.ReadLayout(r)
	}
	saved.unbuilt = codec.ReadList(r, (*codec.Reader).Uint32)
	return saved, r.Finish()
}

// write replaces the record durably. Its callers take turns: the Former until
// the node has a cluster, then form, then the keeper.
func (r *record) write(dataDir string) error {
	return storage.WriteFile(vfs.OS, filepath.Join(dataDir, recordFile), r.encode())
}

// errNoIdentity marks a data directory that was in use and no longer says by which node.
var errNoIdentity = errors.New("the node's identity is lost")

// loadRecord returns the stored record, or that of a new node. The latter also
// comes with an error that matches errNoIdentity.
func loadRecord(dir string) (record, error) {
	path, fresh := filepath.Join(dir, recordFile), record{id: bootstrap.NewID()}
	data, err := storage.ReadFile(vfs.OS, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		groups, err := replicaDirs(dir)
		if len(groups) > 0 {
			err = fmt.Errorf("%w: %s holds replicas but has lost its %q file", errNoIdentity, dir, recordFile)
		}
		return fresh, err
	case errors.Is(err, storage.ErrCorrupt):
		return fresh, fmt.Errorf("%w: %w", errNoIdentity, err)
	case err != nil:
		return record{}, err
	}
	saved, err := decodeRecord(data)
	if err != nil {
		return record{}, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

// OutlyingReplicas returns the paths of a stopped node's replicas that are in
// their partitions' own directories. It changes nothing.
func OutlyingReplicas(dataDir string) (paths []string, err error) {
	data, err := storage.ReadFile(vfs.ReadOnly, filepath.Join(dataDir, recordFile))
	if err != nil {
		return nil, err
	}
	saved, err := decodeRecord(data)
	if err != nil || saved.layout == nil {
		return nil, err
	}
	for _, g := range saved.layout.Groups {
		_, holds := g.On(saved.id)
		if home := whereIs(&g, dataDir, saved.id); holds && home != dataDir && !slices.Contains(saved.unbuilt, g.ID) {
			paths = append(paths, filepath.Join(home, groupName(g.ID)))
		}
	}
	return paths, nil
}
