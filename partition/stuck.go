package partition

import (
	"cmp"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// This file tells the backlogs that are being consumed from those that are stuck. It counts the leader's ticks, so
// the time that a partition spends without a quorum is not held against a consumer. A new leader starts afresh.

const (
	// A queue is stuck after stuckTicks without an acknowledgement. One whose consumers have paused before gets
	// pauseFactor times their longest pause, up to maxStuckTicks.
	stuckTicks, maxStuckTicks = 2 * leaseTicks, 30 * leaseTicks
	pauseFactor               = 4
	// A stuck subscription is ended at 1/endShare of the backlog at which its topic would be refused.
	endShare = 4
	// Records would fill the memory long before their bodies fill a large disk. So a partition keeps at most
	// maxStuckRecords for the subscriptions that have been stuck for memoryFactor times the usual period.
	maxStuckRecords = 1 << 20
	memoryFactor    = 3
)

// progress is what a leader has seen of a queue's acknowledgements.
type progress struct {
	acknowledged uint64
	// since is the tick at which that total last changed, and longestPause the most ticks between two changes.
	since, longestPause int64
}

// stuckReview is the part of a backlogReview that follows the consumers.
type stuckReview struct {
	leader *Leader
	// least is the backlog below which ending a subscription would free too little.
	least     int64
	progress  map[state.QueueID]progress
	longStuck []stuckSubscription
}

type stuckSubscription struct {
	state.Footprint
	timeout time.Duration
}

// follow reports whether a backlog that is near its limit is being consumed. It has a stuck subscription ended.
func (r *stuckReview) follow(f state.Footprint, limit int64) (moving bool) {
	l := r.leader
	if !f.Consumed || !f.NonDurable && f.Bytes <= limit/2 {
		return false
	}
	p, known := l.progress[f.Queue]
	switch {
	case !known || f.NonDurable && l.state.Queues.Withheld(f.Queue):
		p.acknowledged, p.since = f.Acknowledged, l.ticks
	case p.acknowledged != f.Acknowledged:
		p = progress{acknowledged: f.Acknowledged, since: l.ticks, longestPause: max(p.longestPause, l.ticks-p.since)}
	}
	r.progress[f.Queue] = p

	tick := l.config.SessionLease / leaseTicks
	paused := time.Duration(l.ticks-p.since) * tick
	timeout := max(time.Duration(min(max(stuckTicks, pauseFactor*p.longestPause), maxStuckTicks))*tick, l.state.Queues.Settings(f.Queue).AckTimeout)
	switch {
	case paused <= timeout:
		return true
	case !f.NonDurable:
	case f.Bytes > max(limit/endShare, r.least):
		r.report(stuckSubscription{f, timeout})
	case paused/memoryFactor > timeout:
		r.longStuck = append(r.longStuck, stuckSubscription{f, timeout})
	}
	return false
}

// finish has the largest stuck subscriptions ended, until the records of the others fit in memory.
func (r *stuckReview) finish() {
	r.leader.progress = r.progress
	slices.SortFunc(r.longStuck, func(a, b stuckSubscription) int { return cmp.Compare(a.Messages, b.Messages) })
	var records int64
	for _, s := range r.longStuck {
		if records += s.Messages; records > maxStuckRecords {
			r.report(s)
		}
	}
}

// report leaves the last word to each consumer's node. Only that sees the acknowledgements in an open transaction,
// and those that a wildcard subscription makes in other partitions.
func (r *stuckReview) report(s stuckSubscription) {
	for _, c := range r.leader.state.Consumers.Of(s.Queue) {
		if stream := r.leader.streams[c.Key.Session]; stream != nil && !c.Closed {
			stream.pushStuck(c.Key.ID, s.timeout)
		}
	}
}

func (s *Stream) pushStuck(consumer uint64, timeout time.Duration) {
	s.push(Event{Kind: StuckEvent, Consumer: consumer, Sequence: uint64(timeout.Milliseconds())})
}
