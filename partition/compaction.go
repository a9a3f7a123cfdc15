package partition

import (
	"errors"
	"time"

	"github.com/quoratemq/quorate/partition/consensus"
)

const (
	// indexBytes is about what a message, or a duplicate key, adds to a snapshot.
	indexBytes = 32
	// quietPeriod is how long little must have changed for a snapshot to cost nobody anything.
	quietPeriod = 2 * time.Second
	// littleShare divides SnapshotBytes into a change that a quiet partition may see, and that is worth a snapshot on a low disk.
	littleShare = 64
	// outlineShare divides SnapshotBytes into the size of snapshot from which entries are outlined.
	outlineShare = 8
	// catchUpShare multiplies the trailing log for a follower that is present and behind.
	catchUpShare = 16
)

// takeSnapshots frees what has been consumed, and keeps the next start short.
func (p *Partition) takeSnapshots() {
	var (
		plan     planner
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

// noteSnapshot records that the state is that of the newest snapshot. The mutex must be held.
func (p *Partition) noteSnapshot() {
	p.snapshotMessages, p.snapshotLive = p.state.Usage()
	p.snapshotStored = p.state.Queues.LeastStored()
}

// planner remembers when the partition was last seen busy, and how much had changed by then.
type planner struct {
	busyAt  time.Time
	changed int64
}

// next weighs what has changed since the last snapshot, in new log and in consumed
// messages, against the size of another. So a large backlog spends less on snapshots than on its log.
func (plan *planner) next(p *Partition) (trailingBytes int64, due bool) {
	c := &p.config
	index, _ := c.Store.Snapshots.Newest()
	if p.group.Status().Applied <= index {
		return 0, false
	}
	p.mu.Lock()
	messages, live := p.state.Usage()
	items, drained := messages+p.state.Policies.DuplicateKeys(), max(p.snapshotLive-live, 0)
	cost, grown, doubled := items*indexBytes, max(p.state.Queues.LeastStored()-p.snapshotStored, 0), messages >= 2*p.snapshotMessages
	outlining := cost >= c.SnapshotBytes/outlineShare && p.disk.Room() == consensus.Ample
	p.outlining = outlining
	p.mu.Unlock()
	changed, little := c.Store.Log.BytesAfter(index)+drained, c.SnapshotBytes/littleShare
	first, _ := c.Store.Log.FirstIndex() // it never fails
	if changed < plan.changed || changed-plan.changed > little {
		plan.busyAt, plan.changed = time.Now(), changed
	}
	switch {
	case p.disk.Room() != consensus.Ample:
		fits := cost < p.disk.free.Load()-p.disk.floor/2
		return little / 2, fits && c.Store.Log.BytesAfter(0)+drained >= max(little, cost)
	// Outlines are of no use behind a snapshot that came from another replica.
	case time.Since(plan.busyAt) > quietPeriod, index > 0 && first > index:
		return c.TrailingBytes, changed >= c.SnapshotBytes
	case outlining && !doubled:
		// A snapshot would not free these bytes, and a restart does not read them.
		changed -= grown
	}
	return c.TrailingBytes, changed >= max(c.SnapshotBytes, 2*cost)
}

// keepsLog says whether a follower at index may hold back the log's compaction.
// Without that, one whose snapshot takes longer than the trailing log lasts would never catch up.
func (p *Partition) keepsLog(index uint64) bool {
	if p.disk.Room() != consensus.Ample {
		return false
	}
	p.mu.Lock()
	live := p.snapshotLive
	p.mu.Unlock()
	return p.config.Store.Log.BytesAfter(index) <= max(catchUpShare*p.config.TrailingBytes, live)
}
