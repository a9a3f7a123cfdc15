package storage

import (
	"bufio"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

// Snapshots is a raft.SnapshotStore for streams that WriteSnapshot wrote. On disk
// a snapshot holds refs and state; Open adds the bodies, and a sink that receives
// them stores them. It is safe for concurrent use.
type Snapshots struct{ store *store }

var _ raft.SnapshotStore = (*Snapshots)(nil)

// snapshot is a complete snapshot file: a header, a meta frame, and a stream without bodies.
type snapshot struct {
	id          uint64
	path        string
	meta        raft.SnapshotMeta // Size counts the bodies
	streamStart int64
	fileSize    int64
	readers     int // guarded by store.mu
}

func (s *snapshot) name() string { return fmt.Sprintf("%d-%d-%x", s.meta.Term, s.meta.Index, s.id) }

// finish fills in what is known once the whole stream has been checked.
func (s *snapshot) finish(fileSize int64, c *streamChecker) {
	s.fileSize = fileSize
	s.meta.ID = s.name()
	s.meta.Size = fileSize - s.streamStart + c.promisedBytes + frameHeaderSize
}

func (s *snapshot) copyMeta() *raft.SnapshotMeta {
	meta := s.meta
	meta.Configuration = meta.Configuration.Clone()
	return &meta
}

func (s *snapshot) stream(f vfs.File) io.Reader {
	return io.NewSectionReader(f, s.streamStart, s.fileSize-s.streamStart)
}

func (s *snapshot) refs(f vfs.File) (*refReader, error) {
	frames, err := openStream(s.stream(f), s.path, s.streamStart)
	return &refReader{frames: frames}, err
}

func encodeMeta(m *raft.SnapshotMeta) []byte {
	p := appendUints(nil, uint64(m.Version), m.Index, m.Term, m.ConfigurationIndex, uint64(len(m.Configuration.Servers)))
	for _, server := range m.Configuration.Servers {
		p = appendUints(p, uint64(server.Suffrage))
		p = appendBytes(appendBytes(p, []byte(server.ID)), []byte(server.Address))
	}
	return p
}

func parseMeta(p []byte) (raft.SnapshotMeta, bool) {
	d := decoder{rest: p}
	m := raft.SnapshotMeta{
		Version: raft.SnapshotVersion(d.upTo(255)), Index: d.upTo(maxIndex), Term: d.uint(), ConfigurationIndex: d.uint(),
	}
	for n := d.count(); n > 0 && !d.failed; n-- {
		m.Configuration.Servers = append(m.Configuration.Servers, raft.Server{
			Suffrage: raft.ServerSuffrage(d.upTo(255)), ID: raft.ServerID(d.bytes()), Address: raft.ServerAddress(d.bytes()),
		})
	}
	return m, d.done()
}

// loadSnapshot verifies a whole snapshot file, since Raft cannot report why one fails to restore.
func (s *store) loadSnapshot(id uint64) (*snapshot, error) {
	snap := &snapshot{id: id, path: s.path(kindSnapshot, id)}
	f, err := openRequired(s.fs, snap.path)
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
	var ok bool
	if snap.meta, ok = parseMeta(fr.payload()); !ok || fr.kind() != frameMeta {
		return nil, corrupt(snap.path, headerSize, "malformed description")
	}
	snap.streamStart = frames.offset
	if frames, err = openStream(source, snap.path, snap.streamStart); err != nil {
		return nil, err
	}
	checker := streamChecker{snapshotIndex: snap.meta.Index}
	for checker.phase != afterState {
		offset := frames.offset
		if fr, err = frames.next(); err != nil {
			return nil, err
		}
		if !checker.accept(fr) {
			return nil, corrupt(snap.path, offset, "a record is missing or misplaced")
		}
	}
	snap.finish(frames.offset, &checker)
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

// Open streams the newest or the last installed snapshot: exactly Size bytes of
// refs, state and bodies. Bodies are read only as the stream reaches them, and
// stay on disk until the reader is closed.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	st := s.store
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, snap := range []*snapshot{st.view.Load().snapshot, st.installed} {
		if snap == nil || snap.meta.ID != id {
			continue
		}
		f, err := openRequired(st.fs, snap.path)
		if err != nil {
			return nil, nil, err
		}
		snap.readers++
		r := &snapshotReader{store: st, snapshot: snap, file: f}
		r.Reader = io.MultiReader(snap.stream(f), r.bodies(0))
		return snap.copyMeta(), r, nil
	}
	return nil, nil, fmt.Errorf("snapshot %q is not in %s", id, st.dir)
}

// snapshotReader is an open snapshot.
type snapshotReader struct {
	io.Reader
	store    *store
	snapshot *snapshot
	file     vfs.File
	release  sync.Once
}

// bodies returns the body frames of the entries after the given one, and the frame that ends them.
func (r *snapshotReader) bodies(after uint64) io.Reader {
	var (
		refs   *refReader
		loader bulkLoader
		frame  []byte
	)
	return &chunkReader{next: func() (_ []byte, err error) {
		if refs == nil {
			if refs, err = r.snapshot.refs(r.file); err != nil {
				return nil, err
			}
		}
		for refs.next() {
			if refs.entry.index <= after {
				continue
			}
			if frame, err = r.store.appendBody(beginFrame(frame[:0], frameBody), &refs.entry, &loader); err == nil {
				finishFrame(frame, 0, nil)
			}
			return frame, err
		}
		if refs.err != nil {
			return nil, refs.err
		}
		return appendFrame(nil, frameBodiesEnd, nil), io.EOF
	}}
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
