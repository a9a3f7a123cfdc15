package partition

import (
	"errors"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
)

const (
	// indexBytes is about what a message, or a duplicate key, adds to a snapshot.
	indexBytes = 32
	// After quietPeriod with only a small change, the partition counts as idle, and a snapshot delays nobody.
	quietPeriod = 2 * time.Second
	// A small change is up to SnapshotBytes/smallShare. On a low disk, even that much is worth a snapshot.
	smallShare = 64
	// Entries are summarized once a snapshot would take SnapshotBytes/summaryShare or more.
	summaryShare = 8
	// A follower that is reachable but behind may keep catchUpShare times TrailingBytes of log from being compacted.
	catchUpShare = 16
	// Near the reserve, a replica keeps 1/trailingShare of the headroom as log for absent followers, and up to
	// 1/keptShare for one that is behind. It takes a snapshot once that would free 1/changeShare.
	trailingShare, keptShare, changeShare = 32, 4, 64
)

// takeSnapshots takes a snapshot whenever one is due. That frees the disk space of consumed messages, and
// shortens the next start.
func (p *Partition) takeSnapshots() {
	var (
		plan     snapshotPlanner
		failedAt time.Time
	)
	for {
		select {
		case <-p.alive.Done():
			return
		case <-p.snapshotDue:
		}
		trailing, due := plan.next(p)
		if !due || time.Since(failedAt) < quietPeriod {
			continue
		}
		err := p.group.Snapshot(p.alive, p.config.Store.Log.EntriesWithin(trailing))
		if err != nil && p.alive.Err() == nil && !errors.Is(err, consensus.ErrNothingToSnapshot) {
			p.config.Logger.Warn("snapshot failed and will be tried again", "error", err)
			failedAt = time.Now()
		}
	}
}

// usage is the size of a state: its messages, their bytes, and the least that their bodies take on disk.
type usage struct{ messages, live, stored int64 }

func usageOf(s *state.State) usage {
	messages, live := s.Usage()
	return usage{messages: messages, live: live, stored: s.Queues.LeastStored()}
}

// snapshotPlanner remembers when the partition was last busy, and how much had changed by then.
type snapshotPlanner struct {
	busyAt  time.Time
	changed int64
}

// next reports whether a snapshot is due, and how much log to keep behind it. It compares the change since the
// last snapshot (new log plus consumed messages) with the size of another snapshot. So even with a large
// backlog, snapshots write less than the log does.
func (plan *snapshotPlanner) next(p *Partition) (trailingBytes int64, due bool) {
	c, m := p.config, p.machine
	index, _ := c.Store.Snapshots.Newest()
	if p.group.Status().Applied <= index {
		return 0, false
	}
	m.mu.Lock()
	now, last := usageOf(m.state), m.lastSnapshot
	cost := (now.messages + m.state.Policies.DuplicateKeys()) * indexBytes
	summarizing := cost >= c.SnapshotBytes/summaryShare && p.disk.State() == consensus.Ample
	m.summarizing = summarizing
	m.mu.Unlock()
	drained := max(last.live-now.live, 0)
	changed, small := c.Store.Log.BytesAfter(index)+drained, c.SnapshotBytes/smallShare
	first, _ := c.Store.Log.FirstIndex() // it never fails
	if changed < plan.changed || changed-plan.changed > small {
		plan.busyAt, plan.changed = time.Now(), changed
	}
	trailing, freeSoon := p.trailingBytes(), p.disk.Headroom()/changeShare
	switch {
	case p.disk.State() != consensus.Ample:
		fits := cost < p.disk.free.Load()-p.disk.floor/2
		return trailing, fits && c.Store.Log.BytesAfter(0)+drained >= max(small, cost)
	case freeSoon < c.SnapshotBytes:
		// The log behind the last snapshot counts too, as far as there is no longer space to keep it.
		excess := max(c.Store.Log.BytesAfter(0)-c.Store.Log.BytesAfter(index)-trailing, 0)
		return trailing, changed+excess >= max(freeSoon, small, cost)
	// The second case is a snapshot that came from another replica: summaries cannot be used until there is a local one.
	case time.Since(plan.busyAt) > quietPeriod, index > 0 && first > index:
		return c.TrailingBytes, changed >= c.SnapshotBytes
	case summarizing && now.messages < 2*last.messages:
		// New live bodies do not count: a snapshot would not free them, and with summaries a restart does not read them.
		changed -= max(now.stored-last.stored, 0)
	}
	return c.TrailingBytes, changed >= max(c.SnapshotBytes, 2*cost)
}

// trailingBytes is how much log there is space to keep behind a snapshot.
func (p *Partition) trailingBytes() int64 {
	return min(max(p.disk.Headroom()/trailingShare, p.config.SnapshotBytes/smallShare/2), p.config.TrailingBytes)
}

// keepsLog says whether a follower at index may hold back the log's compaction.
// Without that, one whose snapshot takes longer than the trailing log lasts would never catch up.
func (p *Partition) keepsLog(index uint64) bool {
	if p.disk.State() != consensus.Ample {
		return false
	}
	p.machine.mu.Lock()
	live := p.machine.lastSnapshot.live
	p.machine.mu.Unlock()
	return p.config.Store.Log.BytesAfter(index) <= min(max(catchUpShare*p.config.TrailingBytes, live), p.disk.Headroom()/keptShare)
}
