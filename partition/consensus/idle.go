package consensus

import (
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

// An idle group costs only the wake-ups of its heartbeats, and of the empty
// appends with which raft repeats the commit index. Both are thinned out here.

// idleness is what a peer last agreed to. The peer's mutex guards it.
type idleness struct {
	term   uint64
	beatAt time.Time // zero unless the last heartbeat was accepted in term

	told   appendMark
	toldAt time.Time
}

// appendMark is all that an append without entries says.
type appendMark struct{ term, last, commit uint64 }

// awaitBeat holds a heartbeat back until the next beat, unless it is the first or the last one failed.
func (p *peer) awaitBeat(term uint64) {
	p.mu.Lock()
	steady := p.quiet.term == term && time.Since(p.quiet.beatAt) < p.instance.group.timers.beat
	p.mu.Unlock()
	if beat := p.instance.group.timers.beat; steady {
		select {
		case <-clock.Next(beat):
		case <-p.instance.ctx.Done():
		}
	}
}

func (p *peer) noteBeat(term uint64, accepted bool) {
	p.mu.Lock()
	if accepted {
		p.quiet.term, p.quiet.beatAt = term, time.Now()
	} else {
		p.quiet = idleness{}
	}
	p.mu.Unlock()
	if accepted {
		// Raft then hands over the next heartbeat at once, and does not wake at a random time to do so.
		p.instance.expireTimer()
	} else {
		p.instance.log.stirred.notify()
	}
}

func (p *peer) noteTold(mark appendMark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quiet.told, p.quiet.toldAt = mark, time.Now()
}

// knows reports whether the peer has lately accepted the same empty append, and
// is still answering heartbeats. One that restarted between two of them is told again soon enough.
func (p *peer) knows(mark appendMark) bool {
	t := p.instance.group.timers
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.quiet.told == mark && p.quiet.term == mark.term && time.Since(p.quiet.beatAt) < t.beat && time.Since(p.quiet.toldAt) < 2*t.election
}

// skips reports whether an empty append need not be sent. One that repeats all
// there is to say is first held, since raft would soon wake to offer it again.
func (p *peer) skips(mark appendMark) bool {
	in := p.instance
	stirred, changed := in.log.stirred.next(), in.group.changed.next()
	if !p.knows(mark) {
		return false
	}
	if mark.commit != mark.last || in.log.offered.Load() != mark.last || !in.group.leads(mark.term) {
		return true
	}
	select {
	case <-stirred:
	case <-changed:
	case <-in.ctx.Done():
	case <-clock.Next(2 * in.group.timers.election):
		return false
	}
	return p.knows(mark)
}
