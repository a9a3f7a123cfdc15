package datadir

import (
	"errors"
	"io/fs"
	"os"

	"github.com/quoratemq/quorate/storage/vfs"
)

// RebuiltDir is where a restore or a recovery publishes a complete new node, inside the
// data directory. That is its commit point: whoever locks the directory next calls FinishRebuild.
const RebuiltDir = "rebuilt"

// Kept returns the directory to which FinishRebuild moves the files of the old cluster.
func (d Dir) Kept(clusterID string) Dir { return Dir(d.Path("before-recover-" + clusterID)) }

// HasRecord is false only if the record is known to be missing.
func (d Dir) HasRecord() bool {
	_, err := os.Stat(d.Path(RecordFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// FinishRebuild moves the old node's files away and puts the node in RebuiltDir in their place,
// if there is one. Each record moves last, so after a crash the records show which steps are done.
func (d Dir) FinishRebuild() error {
	rebuilt := Dir(d.Path(RebuiltDir))
	if _, err := os.Stat(rebuilt.Path(RecordFile)); errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(string(rebuilt)) // succeeds only if a crash left it empty
		return nil
	} else if err != nil {
		return err
	}
	if d.HasRecord() {
		old, err := d.LoadRecord()
		if err != nil {
			return err
		}
		if err := d.moveNode(d.Kept(old.State.Bootstrap.ClusterID)); err != nil {
			return err
		}
	}
	if err := rebuilt.moveNode(d); err != nil {
		return err
	}
	return os.Remove(string(rebuilt))
}

// moveNode moves a node's replicas and then its record.
func (d Dir) moveNode(to Dir) error {
	groups, err := d.Groups()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(to), 0o700); err != nil {
		return err
	}
	sync := func() error { return errors.Join(vfs.OS.SyncDir(string(to)), vfs.OS.SyncDir(string(d))) }
	if err := sync(); err != nil {
		return err
	}
	for _, group := range groups {
		if err := os.Rename(d.ReplicaPath(group), to.ReplicaPath(group)); err != nil {
			return err
		}
	}
	if err := sync(); err != nil {
		return err
	}
	if err := os.Rename(d.Path(RecordFile), to.Path(RecordFile)); err != nil {
		return err
	}
	return sync()
}
