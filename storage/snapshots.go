package storage

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/storage/vfs"
)

// Snapshots is a raft.SnapshotStore for streams that WriteSnapshot wrote. A snapshot holds refs and state. Its
// bodies go to another replica separately; see catchup.go. It is safe for concurrent use.
type Snapshots struct{ store *store }

var _ raft.SnapshotStore = (*Snapshots)(nil)

// snapshot is a complete snapshot file: a header, a meta frame, and a stream.
type snapshot struct {
	id          uint64
	path        string
	meta        raft.SnapshotMeta
	streamStart int64
	fileSize    int64
	readers     int // guarded by store.mu
}

func (s *snapshot) name() string { return fmt.Sprintf("%d-%d-%x", s.meta.Term, s.meta.Index, s.id) }

// finish fills in what is known once the whole stream has been checked.
func (s *snapshot) finish(fileSize int64) {
	s.fileSize, s.meta.ID, s.meta.Size = fileSize, s.name(), fileSize-s.streamStart
}

func (s *snapshot) copyMeta() *raft.SnapshotMeta {
	meta := s.meta
	meta.Configuration = meta.Configuration.Clone()
	return &meta
}

func (s *snapshot) stream(f vfs.File) io.Reader {
	return io.NewSectionReader(f, s.streamStart, s.meta.Size)
}

// listedEntry is what a snapshot lists of one entry.
type listedEntry struct {
	liveEntry
	size int64 // of its body frame
}

// refs streams a stored snapshot's refs, so that they need not stay in memory. The yielded value is reused.
// An error is the last thing that it yields.
func (s *snapshot) refs(file vfs.File) iter.Seq2[*listedEntry, error] {
	return func(yield func(*listedEntry, error) bool) {
		var e listedEntry
		frames, err := openStream(s.stream(file), s.path, s.streamStart)
		for err == nil {
			var f frame
			if f, err = frames.next(); err != nil {
				break
			} else if f.kind() != frameRefs {
				return
			}
			for d := codec.NewReader(f.payload()); err == nil && d.Len() > 0; {
				encoded := e.decode(d)
				e.size = frameHeaderSize + int64(len(encoded)) + int64(e.liveBytes())
				if d.Err() != nil {
					err = corrupt(s.path, frames.offset, "malformed refs")
				} else if !yield(&e, nil) {
					return
				}
			}
		}
		yield(nil, err)
	}
}

// codeMeta is the stored form of a snapshot's description.
func codeMeta(m *raft.SnapshotMeta) func(*codec.Coder) {
	server := func(s *raft.Server, f *codec.Coder) {
		f.Fields(codec.Uint(&s.Suffrage), (*string)(&s.ID), (*string)(&s.Address))
	}
	return func(f *codec.Coder) {
		f.Fields(codec.Uint(&m.Version), &m.Index, &m.Term, &m.ConfigurationIndex, codec.List(&m.Configuration.Servers, server))
		f.Check(m.Index <= maxIndex, "impossible index")
	}
}

// loadSnapshot verifies a whole snapshot file, since Raft cannot report why one fails to restore.
func (s *store) loadSnapshot(id uint64) (*snapshot, error) {
	snap := &snapshot{id: id, path: s.path(kindSnapshot, id)}
	f, err := openRequired(s.FS, snap.path)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(f)
	if _, err := readHeader(snap.path, f, kindSnapshot, id); err != nil {
		return nil, err
	}
	source := bufio.NewReader(io.NewSectionReader(f, headerSize, 1<<62))
	frames := &frameReader{source: source, path: snap.path, offset: headerSize}
	fr, err := frames.next()
	if err != nil {
		return nil, err
	}
	d := codec.NewReader(fr.payload())
	if d.Fields(codeMeta(&snap.meta)); d.Finish() != nil || fr.kind() != frameMeta {
		return nil, corrupt(snap.path, headerSize, "malformed description")
	}
	snap.streamStart = frames.offset
	if frames, err = openStream(source, snap.path, snap.streamStart); err != nil {
		return nil, err
	}
	checker := streamChecker{snapshotIndex: snap.meta.Index}
	for checker.last != frameStateEnd {
		offset := frames.offset
		if fr, err = frames.next(); err != nil {
			return nil, err
		}
		if !checker.accept(fr) {
			return nil, corrupt(snap.path, offset, "a record is missing or misplaced")
		}
	}
	snap.finish(frames.offset)
	return snap, nil
}

// Newest returns the newest snapshot's index and its size on disk, which
// excludes bodies, or zeros if there is none.
func (s *Snapshots) Newest() (index uint64, size int64) {
	if snap := s.store.view.Load().snapshot; snap != nil {
		return snap.meta.Index, snap.fileSize
	}
	return 0, 0
}

// List returns the snapshot with the highest index, if there is one. No older
// one is offered as a fallback, because its bodies may be gone.
func (s *Snapshots) List() ([]*raft.SnapshotMeta, error) {
	if snap := s.store.view.Load().snapshot; snap != nil {
		return []*raft.SnapshotMeta{snap.copyMeta()}, nil
	}
	return nil, nil
}

// Open streams the newest snapshot's refs and state. Its bodies stay on disk until the reader is closed.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	st := s.store
	st.mu.Lock()
	defer st.mu.Unlock()
	snap := st.view.Load().snapshot
	if snap == nil || snap.meta.ID != id {
		return nil, nil, fmt.Errorf("snapshot %q is not in %s", id, st.dir)
	}
	f, err := openRequired(st.FS, snap.path)
	if err != nil {
		return nil, nil, err
	}
	snap.readers++
	return snap.copyMeta(), &snapshotReader{Reader: snap.stream(f), store: st, snapshot: snap, file: f}, nil
}

// snapshotReader is an open snapshot.
type snapshotReader struct {
	io.Reader
	store    *store
	snapshot *snapshot
	file     vfs.File
	release  sync.Once
}

// Close may be called twice, and while a Read is in progress.
func (r *snapshotReader) Close() error {
	r.release.Do(func() {
		closeQuietly(r.file)
		r.store.mu.Lock()
		r.snapshot.readers--
		r.store.mu.Unlock()
		r.store.wakeReclaimer()
	})
	return nil
}
