package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/storage/vfs"
)

// store is the directory that Log, Snapshots and the reclaimer share.
//
// Lock order: reclaimer.mu, Log.mu, store.mu.
type store struct {
	fs             vfs.FS
	dir            string
	role           role
	logger         hclog.Logger
	segmentBytes   int64
	cachedWrites   bool
	segmentVersion uint32 // of the segments that take appends
	formatMarker   string
	cache          *cache

	view     atomic.Pointer[view]
	nextID   atomic.Uint64
	upgraded atomic.Bool
	stopped  atomic.Pointer[error] // why writes are refused
	wake     chan struct{}         // tells the reclaimer that something may be free
	spares   chan *dataFile        // freed segments that are kept for recycling
	pins     pins

	damage    atomic.Pointer[error] // the first damage that background work found
	damaged   chan struct{}
	receiving sync.Mutex // held while bodies arrive

	mu        sync.Mutex // held across manifest writes; guards the fields below
	version   uint32     // of the manifest
	garbage   []*dataFile
	snapshots []*snapshot // all that are on disk
	// installed is the last snapshot received from a leader. The state machine
	// runs on it even if it is not the newest, so it stays until a snapshot that
	// began later, and thus has an ID of at least installedUntil, replaces it.
	installed      *snapshot
	installedUntil uint64
}

func (s *store) path(kind fileKind, id uint64) string {
	return filepath.Join(s.dir, fileName(kind, id))
}

func (s *store) newID() uint64 { return s.nextID.Add(1) - 1 }

func (s *store) err() error {
	if err := s.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

// fail stops all writing. A failed sync may have dropped the dirty pages, so a
// later one that succeeds would prove nothing.
func (s *store) fail(cause error) error {
	err := fmt.Errorf("%w: %w", ErrFailed, cause)
	s.stopped.CompareAndSwap(nil, &err)
	return err
}

// noteDamage reports err through Replica.Damaged if it matches ErrCorrupt, and returns it.
func (s *store) noteDamage(err error) error {
	if errors.Is(err, ErrCorrupt) && s.damage.CompareAndSwap(nil, &err) {
		close(s.damaged)
	}
	return err
}

// commit durably replaces the view with an edited copy. An error from edit changes nothing.
func (s *store) commit(edit func(*view) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commitLocked(edit)
}

func (s *store) commitLocked(edit func(*view) error) error {
	if err := s.err(); err != nil {
		return err
	}
	old := s.view.Load()
	next := old.clone()
	if err := edit(next); err != nil {
		return err
	}
	payload := next.manifest(s.role, s.nextID.Load()).encode()
	if err := writeFile(s.fs, filepath.Join(s.dir, manifestName), s.version, payload); err != nil {
		return s.fail(err)
	}
	s.view.Store(next)
	kept := fileIDs(next.files())
	for _, f := range old.files() {
		if !kept[f.id] {
			s.garbage = append(s.garbage, f)
		}
	}
	return nil
}

func fileIDs(files []*dataFile) map[uint64]bool {
	ids := make(map[uint64]bool, len(files))
	for _, f := range files {
		ids[f.id] = true
	}
	return ids
}

func (s *store) wakeReclaimer() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// remove deletes a file that no durable manifest names. The next open tries again after a failure.
func (s *store) remove(path string) {
	if err := s.fs.Remove(path); err != nil {
		s.logger.Warn("cannot remove an unused file", "error", err)
	}
}

// load returns a record through the cache.
func (s *store) load(f *dataFile, index uint64) (*record, error) {
	if r := s.cache.get(f.id, index); r != nil {
		return r, nil
	}
	r, err := f.read(index)
	if err != nil {
		return nil, err
	}
	return s.cache.put(f.id, r), nil
}

type recordLoader func(f *dataFile, index uint64) (*record, error)

// body finds ref in v and says which file holds it.
func (v *view) body(ref Ref, load recordLoader) ([]byte, *dataFile, error) {
	for f := range v.holders(ref.Index) {
		r, err := load(f, ref.Index)
		if err != nil {
			return nil, nil, err
		}
		if p, ok := r.slice(ref); ok {
			return p, f, nil
		}
	}
	return nil, nil, ref.gone()
}

// readBody takes no lock, so a file may be freed or reused under it. That shows
// as an error in a view that is no longer current, and the read starts over.
func (s *store) readBody(ref Ref, load recordLoader) ([]byte, error) {
	if ref.Length == 0 {
		return nil, nil
	}
	for {
		v := s.view.Load()
		p, _, err := v.body(ref, load)
		if err == nil || s.view.Load() == v {
			return p, s.readError(err)
		}
	}
}

func (s *store) readError(err error) error {
	if err != nil && errors.Is(s.err(), ErrClosed) {
		return ErrClosed
	}
	return err
}

// bulkLoader reads entries in order. It bypasses the cache, which a long scan would empty.
type bulkLoader struct {
	index   uint64
	records map[*dataFile]*record
}

func (b *bulkLoader) load(f *dataFile, index uint64) (*record, error) {
	if b.records == nil {
		b.records = map[*dataFile]*record{}
	}
	if index != b.index {
		b.index = index
		clear(b.records)
	}
	if b.records[f] == nil {
		r, err := f.read(index)
		if err != nil {
			return nil, err
		}
		b.records[f] = &r
	}
	return b.records[f], nil
}

// appendBody appends the payload of a body frame for e.
func (s *store) appendBody(dst []byte, e *liveEntry, loader *bulkLoader) ([]byte, error) {
	dst = e.append(dst)
	for _, sp := range e.spans {
		p, err := s.readBody(e.ref(sp), loader.load)
		if err != nil {
			return nil, err
		}
		dst = append(dst, p...)
	}
	return dst, nil
}

// close releases every file. The log and the reclaimer must have stopped.
func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped.Store(&ErrClosed)
	for _, f := range append(s.view.Load().files(), s.garbage...) {
		closeQuietly(f.file)
	}
}
