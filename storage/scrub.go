package storage

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/samber/lo"
)

const (
	// The first scrub begins between one and two times firstScrub after opening, so that a node can finish starting.
	firstScrub = time.Minute
	// slowestScrub is in bytes a second, for all of a node's replicas. A pass goes faster only to end within half the interval.
	slowestScrub = 1 << 20
	// scrubStep is the most that is read between pauses.
	scrubStep = 1 << 20
)

// scrubber reads a replica's files back, so that damage is found while the other replicas still have good copies. It
// stops at the first damage to data that is still needed.
type scrubber struct {
	store          *store
	rate, unpaused int64
}

func (c *scrubber) run() {
	for wait := min(firstScrub+rand.N(firstScrub), c.store.ScrubInterval); c.sleep(wait) == nil; {
		start := time.Now()
		switch err := c.store.noteDamage(c.pass()); {
		case errors.Is(err, ErrCorrupt) || c.store.closing.Err() != nil:
			return
		case err != nil:
			c.store.Logger.Warn("cannot check the stored files", "error", err)
		}
		wait = c.store.ScrubInterval - time.Since(start)
	}
}

func (c *scrubber) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-c.store.closing.Done():
		return ErrClosed
	}
}

func (c *scrubber) pace(bytes int64) error {
	if c.unpaused += bytes; c.unpaused < min(c.rate, scrubStep) {
		return nil
	}
	pause := time.Duration(float64(c.unpaused) / float64(c.rate) * float64(time.Second))
	c.unpaused = 0
	return c.sleep(pause)
}

func (c *scrubber) pass() error {
	s := c.store
	if snap := s.view.Load().snapshot; snap != nil {
		if _, err := s.loadSnapshot(snap.id); err != nil && s.view.Load().snapshot == snap {
			return err
		}
	}
	files := s.view.Load().files()
	total := lo.SumBy(files, (*dataFile).recordsEnd)
	slowest := max(1, slowestScrub/int64(max(1, s.Replicas)))
	c.rate = max(slowest, int64(2*float64(total)/s.ScrubInterval.Seconds()))
	// A node that restarts more often than a pass takes still reaches every file.
	rand.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	for _, f := range files {
		// A file may be freed, or written over, at any moment after it has left the view.
		if err := c.file(f); err != nil && slices.Contains(s.view.Load().files(), f) {
			return err
		}
	}
	return nil
}

func (c *scrubber) file(f *dataFile) error {
	if err := c.reopen(f); err != nil {
		return err
	}
	for n := range int(f.count.Load()) {
		if _, err := f.read(f.indexAt(n)); err != nil {
			if needed, cause := c.needs(f, f.indexAt(n)); needed || cause != nil {
				return errors.Join(err, cause)
			}
		}
		start, end := f.extent(n, n+1)
		if err := c.pace(end - start); err != nil {
			return err
		}
	}
	return nil
}

// reopen checks what the next start would: that the file has its name, its header and its index.
func (c *scrubber) reopen(f *dataFile) error {
	listed := manifestFile{kind: f.kind, id: f.id, state: segmentActive, first: f.first}
	if c.store.view.Load().active() != f {
		listed.state, listed.end = segmentSealed, f.recordsEnd()
	}
	again, err := c.store.openListed(listed)
	if err == nil {
		closeQuietly(again.file)
	}
	return err
}

// needs reports whether anything may still read f's record for an entry. Damage to bytes that were consumed long ago
// is no reason to replace the replica.
func (c *scrubber) needs(f *dataFile, index uint64) (bool, error) {
	s := c.store
	v := s.view.Load()
	switch {
	case !slices.Contains(slices.Collect(v.holders(index)), f):
		return false, nil
	case v.logSegment(index) == f || index > v.snapshotIndex():
		return true, nil
	}
	_, r, err := (&Snapshots{store: s}).Open(v.snapshot.meta.ID)
	if err != nil {
		if s.view.Load().snapshot != v.snapshot {
			return c.needs(f, index)
		}
		return false, err
	}
	defer func() { _ = r.Close() }() // it never fails
	for e, err := range v.snapshot.refs(r.(*snapshotReader).file) {
		if err != nil || e.index >= index {
			return err == nil && e.index == index, err
		}
	}
	return false, nil
}
