package storage

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/quoratemq/quorate/storage/vfs"
)

// ToTheEnd is Damage.Last when it is not known how far the log went.
const ToTheEnd = math.MaxUint64

// Damage is one place that fails its checks.
type Damage struct {
	Path   string
	Offset int64
	Reason string
	// First and Last are the entries that cannot be read because of it, or zero if there are none.
	First, Last uint64
}

// Inspection is a group's directory, read without a change and as far as damage allows.
type Inspection struct {
	// Files and Bytes count the segments, packs and snapshots that were read.
	Files  int
	Bytes  int64
	Damage []Damage
	// Complete is false if the manifest or the snapshot is lost, and with it what the other files mean.
	Complete bool

	store *store
	view  *view
}

// Inspect verifies every checksum in the directory of a replica or of the
// metadata group, which must not be in use. A torn tail and files that a crash
// left behind are not damage. The error matches ErrNewerFormat where that applies.
func Inspect(ctx context.Context, dir string) (*Inspection, error) {
	in := &Inspection{store: &store{Options: Options{FS: withFilePool(vfs.ReadOnly)}, dir: dir}, view: new(view)}
	if err := in.inspect(ctx); err != nil {
		in.Close()
		return nil, err
	}
	return in, nil
}

// Close releases the files.
func (in *Inspection) Close() { _ = in.store.close() } // they were only read

// note records damage, and returns any other error.
func (in *Inspection) note(err error, first, last uint64) error {
	found, ok := errors.AsType[*CorruptError](err)
	if !ok {
		return err
	}
	if n := len(in.Damage); n > 0 && first > 0 && in.Damage[n-1].Path == found.Path && in.Damage[n-1].Last == first-1 {
		in.Damage[n-1].Last = last
	} else {
		in.Damage = append(in.Damage, Damage{Path: found.Path, Offset: found.Offset, Reason: found.Reason, First: first, Last: last})
	}
	return nil
}

func (in *Inspection) inspect(ctx context.Context) error {
	s, v := in.store, in.view
	s.view.Store(v)
	stable := filepath.Join(s.dir, stableName)
	err := verifyBolt(stable, func(db *raftboltdb.BoltStore) error {
		_, err := readStable(stable, db)
		return err
	})
	if err := in.note(err, 0, 0); err != nil {
		return err
	}
	m, err := readManifest(s.FS, s.dir)
	if err != nil {
		return in.note(required(filepath.Join(s.dir, manifestName), err), 0, 0)
	}
	v.first, in.Complete = m.first, true
	if m.snapshot != 0 {
		if v.snapshot, err = s.loadSnapshot(m.snapshot); err == nil {
			in.Files, in.Bytes = 1, v.snapshot.fileSize
		} else if in.Complete = false; in.note(err, 0, 0) != nil {
			return err
		}
	}
	for _, listed := range slices.Concat(m.segments, m.packs) {
		if err := in.file(ctx, listed); err != nil {
			return err
		}
	}
	if m.role != roleMetadata {
		return nil
	}
	log := &boltLog{store: s, path: filepath.Join(s.dir, metadataLogName)}
	return in.note(verifyBolt(log.path, func(db *raftboltdb.BoltStore) error {
		log.db = db
		_, err := log.verify()
		return err
	}), 0, 0)
}

// file checks a segment or a pack, and adds it to the view if any of it can be found.
func (in *Inspection) file(ctx context.Context, listed manifestFile) error {
	if listed.active() {
		listed.last = ToTheEnd
	}
	f, err := in.store.openListed(listed)
	if err != nil {
		return in.note(err, listed.first, listed.last)
	}
	if in.view.add(f, listed); listed.active() {
		err = f.scan(in.store.syncedBytes(f))
		err = in.note(err, f.lastStored()+1, ToTheEnd)
	} else {
		err = in.records(f)
	}
	in.Files, in.Bytes = in.Files+1, in.Bytes+f.end
	return errors.Join(err, ctx.Err())
}

// records checks every frame of a sealed file, and after damage finds out which entries it hits.
func (in *Inspection) records(f *dataFile) error {
	damage := f.checkFrames()
	if !errors.Is(damage, ErrCorrupt) {
		return damage
	}
	known := len(in.Damage)
	for n := range f.offsets {
		_, err := f.read(f.indexAt(n))
		if err := in.note(err, f.indexAt(n), f.indexAt(n)); err != nil {
			return err
		}
	}
	if len(in.Damage) == known {
		return in.note(damage, 0, 0) // it lies between two entries
	}
	return nil
}

// Replay passes the snapshot's state, if there is one, and then the commands of
// a replica's log. The last of them may never have been committed. It returns
// the entry at which damage stopped it, or zero. The inspection must be Complete.
func (in *Inspection) Replay(restore func(io.Reader) error, apply func(index uint64, data []byte) error) (stoppedAt uint64, err error) {
	v := in.view
	if v.snapshot != nil {
		if err := in.restore(restore); err != nil {
			return 0, err
		}
	}
	for index := v.snapshotIndex() + 1; ; index++ {
		i := slices.IndexFunc(v.segments, func(s segment) bool {
			return s.state != segmentRetired && s.first <= index && index <= s.last()
		})
		if i < 0 {
			if in.hits(index) {
				return index, nil
			}
			return 0, nil
		}
		r, err := v.segments[i].read(index)
		if errors.Is(err, ErrCorrupt) {
			return index, nil
		}
		if err == nil && r.logType == raft.LogCommand && len(r.data) > 0 {
			err = apply(index, r.data)
		}
		if err != nil {
			return 0, err
		}
	}
}

func (in *Inspection) restore(restore func(io.Reader) error) error {
	f, err := in.store.FS.Open(in.view.snapshot.path)
	if err != nil {
		return err
	}
	defer closeQuietly(f)
	state, err := SnapshotState(in.view.snapshot.stream(f))
	if err != nil {
		return err
	}
	return restore(state)
}

func (in *Inspection) hits(index uint64) bool {
	return slices.ContainsFunc(in.Damage, func(d Damage) bool { return d.First <= index && index <= d.Last })
}

// Lost reports whether damage keeps ref from being read.
func (in *Inspection) Lost(ref Ref) bool {
	if !in.hits(ref.Index) {
		return false
	}
	_, _, err := in.view.body(ref, new(bulkLoader).load)
	return err != nil
}

// CheckFormat fails with ErrNewerFormat if a later release wrote any file in dir
// or in the directories just below it. It changes nothing, and leaves every other fault to those who open the files.
func CheckFormat(dir string) error { return checkFormat(dir, 1) }

func checkFormat(dir string, depth int) error {
	entries, _ := vfs.ReadOnly.List(dir)
	for _, e := range entries {
		var err error
		switch path := filepath.Join(dir, e.Name); {
		case e.IsDir && depth > 0:
			err = checkFormat(path, depth-1)
		case !e.IsDir:
			_, err = headerOf(vfs.ReadOnly, path, kindSmall) // the version is checked before the kind
		}
		if errors.Is(err, ErrNewerFormat) {
			return err
		}
	}
	return nil
}
