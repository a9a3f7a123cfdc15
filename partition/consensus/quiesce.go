package consensus

import (
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

// Quiescence keeps an idle group cheap. Raft would send each peer about twenty requests a second, at random
// times: heartbeats, and empty appends that repeat the commit index. Here heartbeats go out on a timer that all
// groups share, and an empty append that tells the peer nothing new is answered without sending it.

// quiescence is the last heartbeat and the last append that a peer accepted. The peer's mutex guards it.
type quiescence struct {
	term        uint64
	heartbeatAt time.Time // zero unless the last heartbeat was accepted in term

	acked   emptyAppend
	ackedAt time.Time
}

// emptyAppend is the content of an append without entries.
type emptyAppend struct{ term, last, commit uint64 }

// paceHeartbeat delays a heartbeat until the shared timer fires, unless it is the first or the last one failed.
func (p *peer) paceHeartbeat(term uint64) {
	interval := p.instance.group.timers.heartbeat
	p.mu.Lock()
	steady := p.quiescence.term == term && time.Since(p.quiescence.heartbeatAt) < interval
	p.mu.Unlock()
	if steady {
		clock.SleepAligned(p.instance.ctx, interval)
	}
}

func (p *peer) noteHeartbeat(term uint64, accepted bool) {
	p.mu.Lock()
	if accepted {
		p.quiescence.term, p.quiescence.heartbeatAt = term, time.Now()
	} else {
		p.quiescence = quiescence{}
	}
	p.mu.Unlock()
	if accepted {
		// Raft then offers the next heartbeat at once, and it waits in paceHeartbeat. That saves a wake-up at a random time.
		p.instance.expireTimer()
	} else {
		p.instance.log.activity.Notify()
	}
}

func (p *peer) noteAcked(mark emptyAppend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quiescence.acked, p.quiescence.ackedAt = mark, time.Now()
}

// alreadyAcked reports whether the peer has recently accepted the same empty append, and still answers
// heartbeats. The record expires, because a peer that restarted between two heartbeats needs the commit index again.
func (p *peer) alreadyAcked(mark emptyAppend) bool {
	t := p.instance.group.timers
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.quiescence.acked == mark && p.quiescence.term == mark.term && time.Since(p.quiescence.heartbeatAt) < t.heartbeat && time.Since(p.quiescence.ackedAt) < 2*t.election
}

// canSkip reports whether an empty append need not be sent. If the group is fully idle, it first blocks until
// something happens, because raft would otherwise wake again soon to offer the same append.
func (p *peer) canSkip(mark emptyAppend) bool {
	in := p.instance
	activity, changed := in.log.activity.Next(), in.group.changed.Next()
	if !p.alreadyAcked(mark) {
		return false
	}
	if mark.commit != mark.last || in.log.offered.Load() != mark.last || !in.group.leads(mark.term) {
		return true
	}
	select {
	case <-activity:
	case <-changed:
	case <-in.ctx.Done():
	case <-clock.Next(2 * in.group.timers.election):
		return false
	}
	return p.alreadyAcked(mark)
}
