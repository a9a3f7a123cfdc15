package storage

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/samber/lo"
)

// store is the directory that Log, Snapshots and the reclaimer share.
//
// Lock order: reclaimer.mu, Log.mu, store.mu.
type store struct {
	Options
	dir            string
	role           role
	segmentVersion uint32 // of the segments that take appends
	cache          *cache
	stable         *Stable // nil until it is opened

	view     atomic.Pointer[view]
	nextID   atomic.Uint64
	upgraded atomic.Bool
	stopped  atomic.Pointer[error] // why writes are refused
	wake     chan struct{}         // tells the reclaimer that something may be free
	spares   chan *dataFile        // freed segments that are kept for recycling
	pins     pins

	receiving sync.Mutex // held while bodies arrive

	// damage ends, with the cause, at the first damage that background work finds.
	damage    context.Context
	setDamage context.CancelCauseFunc
	// closing ends the reclaimer and the scrubber, which are the workers.
	closing    context.Context
	beginClose context.CancelFunc
	workers    sync.WaitGroup

	mu        sync.Mutex // held across manifest writes; guards the fields below
	version   uint32     // of the manifest
	garbage   []*dataFile
	snapshots []*snapshot // all that are on disk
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

// fail stops all writing, unless cause is nil. A failed sync may have dropped the dirty pages, so a
// later one that succeeds would prove nothing.
func (s *store) fail(cause error) error {
	if cause == nil {
		return nil
	}
	err := fmt.Errorf("%w: %w", ErrFailed, cause)
	s.stopped.CompareAndSwap(nil, &err)
	return err
}

// noteDamage reports err through Replica.Damaged if it matches ErrCorrupt, and returns it.
func (s *store) noteDamage(err error) error {
	if errors.Is(err, ErrCorrupt) {
		s.setDamage(err)
	}
	return err
}

// commit durably replaces the view with an edited copy.
func (s *store) commit(edit func(*view)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commitLocked(edit)
}

func (s *store) commitLocked(edit func(*view)) error {
	if err := s.err(); err != nil {
		return err
	}
	old := s.view.Load()
	next := old.clone()
	edit(next)
	payload := next.manifest(s.role, s.nextID.Load()).encode()
	if err := writeFile(s.FS, filepath.Join(s.dir, manifestName), s.version, payload); err != nil {
		return s.fail(err)
	}
	s.view.Store(next)
	s.garbage = append(s.garbage, lo.Without(old.files(), next.files()...)...)
	return nil
}

func fileIDs(files []*dataFile) map[uint64]bool {
	return lo.SliceToMap(files, func(f *dataFile) (uint64, bool) { return f.id, true })
}

func (s *store) wakeReclaimer() { wake(s.wake) }

// wake wakes the one goroutine that receives from a channel with a buffer of one. It never blocks.
func wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// remove deletes a file that no durable manifest names. The next open tries again after a failure.
func (s *store) remove(path string) {
	if err := s.FS.Remove(path); err != nil {
		s.Logger.Warn("cannot remove an unused file", "error", err)
	}
}

// close releases every file. The log and the reclaimer must have stopped.
func (s *store) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped.Store(&ErrClosed)
	if s.cache != nil { // an Inspection has none
		s.cache.close()
	}
	for _, f := range append(s.view.Load().files(), s.garbage...) {
		closeQuietly(f.file)
	}
	if s.stable == nil {
		return nil
	}
	return s.stable.close()
}
