package storage

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
)

const (
	// maxSpares freed segments are kept for reuse, but only for spareLifetime.
	maxSpares     = 3
	spareLifetime = 5 * time.Minute
	// retryPause follows a pass that failed.
	retryPause = 10 * time.Second
	// maxSmallPacks bounds the small files that compaction leaves behind when few bodies survive each time.
	maxSmallPacks = 8
	// roundSegments bounds, in segments, what is copied before the sources are freed.
	roundSegments = 4
)

// reclaimer frees the files that no snapshot needs, and copies the live bodies
// out of those that are mostly dead. Nobody else deletes a committed file.
type reclaimer struct {
	store *store
	mu    sync.Mutex // one pass at a time
}

func (r *reclaimer) run() {
	var (
		idle <-chan time.Time
		err  error
	)
	r.store.wakeReclaimer()
	for {
		select {
		case <-r.store.closing.Done():
			return
		case <-idle:
			r.dropSpares()
			if err != nil && r.store.err() == nil { // a full disk may have free space by now
				r.store.wakeReclaimer()
			}
		case <-r.store.wake:
			if err = r.store.noteDamage(r.reclaim()); err != nil && !errors.Is(err, ErrClosed) {
				r.store.Logger.Error("cannot reclaim disk space", "error", err)
			}
			if idle = time.After(spareLifetime); err != nil {
				idle = time.After(retryPause)
			}
		}
	}
}

// stop ends all of the store's workers, and waits for a pass that Replica.Reclaim began.
func (r *reclaimer) stop() {
	r.store.beginClose()
	r.store.workers.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropSpares()
}

func (r *reclaimer) interrupted() error {
	if r.store.closing.Err() != nil {
		return ErrClosed
	}
	return r.store.err()
}

func (r *reclaimer) dropSpares() {
	for {
		select {
		case spare := <-r.store.spares:
			r.store.remove(spare.path)
		default:
			return
		}
	}
}

func (r *reclaimer) reclaim() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.interrupted() == nil {
		r.store.pruneSummaries()
	}
	for {
		if err := r.interrupted(); err != nil {
			return err
		}
		again, err := r.round()
		r.deleteGarbage()
		if err != nil || !again {
			return err
		}
	}
}

// round frees and compacts files by the snapshots of one moment. That is safe: a later local snapshot needs no body
// in these files that those do not list, and a received snapshot brings its own bodies.
func (r *reclaimer) round() (again bool, err error) {
	v, needed := r.dropSnapshots()
	files := r.store.pins.spare(v.bodyFiles())
	if len(files) == 0 {
		return false, nil
	}
	live := map[*dataFile]int64{}
	for _, snap := range needed {
		err := r.eachLiveEntry(v, snap, files, func(e *listedEntry, holders []*dataFile) error {
			for _, f := range holders {
				live[f] += e.size
			}
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	dead := slices.DeleteFunc(slices.Clone(files), func(f *dataFile) bool { return live[f] > 0 })
	if len(dead) > 0 {
		if err := r.store.commit(func(v *view) { v.dropFiles(fileIDs(dead)) }); err != nil {
			return false, err
		}
		r.deleteGarbage()
	}
	// Copying waits while an older snapshot is in use, whose bodies will soon be dead.
	if sparse := r.chooseSparse(files, live); len(needed) == 1 && len(sparse) > 0 {
		return true, r.compact(v, needed[0], sparse)
	}
	return false, nil
}

// dropSnapshots deletes the snapshots that are out of use, and returns the rest
// with the view of the same moment.
func (r *reclaimer) dropSnapshots() (v *view, needed []*snapshot) {
	s := r.store
	s.mu.Lock()
	v = s.view.Load()
	needed, unused := lo.FilterReject(s.snapshots, func(snap *snapshot, _ int) bool { return snap == v.snapshot || snap.readers > 0 })
	s.snapshots = slices.Clone(needed)
	s.mu.Unlock()
	for _, snap := range unused {
		s.remove(snap.path)
	}
	return v, needed
}

// eachLiveEntry visits snap's entries, up to the last one in files, each with the files that hold its bodies.
func (r *reclaimer) eachLiveEntry(v *view, snap *snapshot, files []*dataFile, visit func(*listedEntry, []*dataFile) error) error {
	var last uint64
	for _, f := range files {
		last = max(last, f.lastStored())
	}
	file, err := openRequired(r.store.FS, snap.path)
	if err != nil {
		return err
	}
	defer closeQuietly(file)
	var (
		holders []*dataFile
		loader  bulkLoader
	)
	for e, err := range snap.refs(file) {
		if err != nil || e.index > last {
			return err
		}
		if err := r.interrupted(); err != nil {
			return err
		}
		if holders, err = v.filesHolding(holders[:0], &e.liveEntry, &loader); err != nil {
			return err
		}
		if err := visit(e, holders); err != nil {
			return err
		}
	}
	return nil
}

// filesHolding appends the files from which ReadBody would read the bodies of e. It reads records
// only when several files hold the entry, as they do after an install.
func (v *view) filesHolding(files []*dataFile, e *liveEntry, loader *bulkLoader) ([]*dataFile, error) {
	for f := range v.holders(e.index) {
		files = append(files, f)
	}
	if len(files) <= 1 {
		return files, nil
	}
	files = files[:0]
	for _, sp := range e.spans {
		_, f, err := v.body(e.ref(sp), loader.load)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(files, f) {
			files = append(files, f)
		}
	}
	return files, nil
}

// chooseSparse picks the files that are less than half live, so that copying a
// byte frees at least another, and small packs once there are too many.
func (r *reclaimer) chooseSparse(files []*dataFile, live map[*dataFile]int64) []*dataFile {
	var sparse, small []*dataFile
	budget := roundSegments * r.store.SegmentBytes
	// Copies that filled the disk would make the log's next write fail.
	space, err := r.store.FS.Free(r.store.dir)
	if space /= 2; err != nil {
		space = math.MaxInt64
	}
	for _, f := range files {
		switch size := f.recordsEnd() - f.recordsStart(); {
		case live[f] == 0 || live[f] > space:
		case live[f] < size/2 && budget > 0:
			sparse = append(sparse, f)
			budget, space = budget-live[f], space-live[f]
		case f.kind == kindPack && size < r.store.SegmentBytes/maxSmallPacks:
			small, space = append(small, f), space-live[f]
		}
	}
	if len(small) > maxSmallPacks {
		return append(sparse, small[:maxSmallPacks+1]...)
	}
	return sparse
}

func (r *reclaimer) compact(v *view, snap *snapshot, sparse []*dataFile) error {
	var (
		packs   = packWriter{store: r.store}
		moving  = fileIDs(sparse)
		loader  bulkLoader
		payload []byte
	)
	defer packs.discard()
	err := r.eachLiveEntry(v, snap, sparse, func(e *listedEntry, holders []*dataFile) (err error) {
		if !slices.ContainsFunc(holders, func(f *dataFile) bool { return moving[f.id] }) {
			return nil
		}
		if payload, err = r.store.appendBody(payload[:0], &e.liveEntry, &loader); err != nil {
			return err
		}
		return packs.add(e.index, payload)
	})
	if err != nil {
		return err
	}
	return packs.commit(func(v *view) { v.dropFiles(moving) })
}

// deleteGarbage disposes of the files that have left the manifest.
func (r *reclaimer) deleteGarbage() {
	s := r.store
	s.mu.Lock()
	garbage := s.garbage
	s.garbage = nil
	s.mu.Unlock()
	if len(garbage) == 0 {
		return
	}
	s.cache.dropFiles(fileIDs(garbage))
	for _, f := range garbage {
		closeQuietly(f.file)
		// Only the reclaimer adds spares, so the send cannot block.
		if f.kind == kindSegment && f.recordsEnd() >= s.SegmentBytes && len(s.spares) < maxSpares {
			s.spares <- f
		} else {
			s.remove(f.path)
		}
	}
}
