package consensus

import "time"

// An idle group costs only the wake-ups of its heartbeats, and of the empty
// appends with which raft repeats the commit index. Both are thinned out here.

// epoch anchors the beat, so that all groups of a process wake together.
var epoch = time.Now()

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
		sleep(p.instance.ctx, beat-time.Since(epoch)%beat)
	}
}

func (p *peer) noteBeat(term uint64, accepted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if accepted {
		p.quiet.term, p.quiet.beatAt = term, time.Now()
	} else {
		p.quiet = idleness{}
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
