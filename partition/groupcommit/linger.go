package groupcommit

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// The leader lingers after a round of minSends or more, and waits for maxSends at most.
	minSends, maxSends = 8, 128
	// The longest linger follows from how long the last commit took: that time is multiplied by lingerCommits
	// in the rule for many sends, and divided by slowDiskShare in the rule for a slow disk.
	lingerCommits, slowDiskShare = 3, 4
	maxLinger                    = 10 * time.Millisecond
	// When the rule for many sends backs off, it skips minSkip rounds, and twice as many each time after that.
	minSkip, maxSkip = 4, 1024
	// maxPenalty is the most rounds that the rule for a slow disk skips.
	maxPenalty = 256
)

// Linger decides whether a leader's next round waits for more commands. The zero value is ready to use.
type Linger struct {
	waiting, proposed Batch

	// The rule for many sends.
	wanted         int  // sends that end the linger; zero outside one
	lingered       bool // before the proposed round
	misses         int
	skip, lastSkip int // in rounds

	// The rule for a slow disk, where even two clients would otherwise take turns, and each wait for two syncs.
	sends, urgent expectation
	lastCommit    time.Duration
}

// Add counts a command that waits for the next round.
func (l *Linger) Add(command []byte) { l.waiting.Add(state.BatchHintOf(command), len(command)) }

// Ready reports whether the next round may start.
func (l *Linger) Ready() bool {
	w := l.waiting
	if l.wanted > 0 {
		return w.sends >= l.wanted || w.cannotWait()
	}
	return w.bytes >= fullBytes || w.sends >= l.sends.wanted && w.urgent >= l.urgent.wanted
}

// Proposed records that a round has started, which ends any linger.
func (l *Linger) Proposed() {
	shared := l.waiting.commands > 1
	l.sends.end(l.waiting.sends, shared)
	l.urgent.end(l.waiting.urgent, shared)
	l.proposed, l.waiting, l.lingered, l.wanted = l.waiting, Batch{}, l.wanted > 0, 0
}

// Committed records how long the round took, and returns how long to wait for Ready. Zero means no linger.
func (l *Linger) Committed(took time.Duration) time.Duration {
	if l.lingered {
		l.backOffIfUseless()
	}
	last, usual := l.proposed, min(took, l.lastCommit) // one stall does not make a slow disk
	if last.commands > 0 {
		l.lastCommit = took
	}
	switch {
	case l.skip > 0:
		l.skip--
	case last.bytes >= fullBytes:
	case last.manySmallSends(minSends):
		all := min(last.sends+l.waiting.sends, maxSends)
		if l.wanted = all - all/16; !l.Ready() { // the slowest few can take the round after
			return min(lingerCommits*took, maxLinger)
		}
		l.wanted = 0
	case usual >= slowCommit:
		l.sends.begin(last.sends, l.waiting.sends)
		l.urgent.begin(last.urgent, l.waiting.urgent)
		if !l.Ready() {
			return min(usual/slowDiskShare, maxLinger)
		}
	}
	return 0
}

// backOffIfUseless judges the last linger. It helped if few sends arrived during the commit that followed it.
// If many did, their producers do not wait for answers, and were only delayed.
func (l *Linger) backOffIfUseless() {
	if l.waiting.sends <= l.proposed.sends/8 {
		l.misses, l.lastSkip = 0, 0
	} else if l.misses++; l.misses == maxMisses {
		l.lastSkip = min(max(2*l.lastSkip, minSkip), maxSkip)
		l.misses, l.skip = 0, l.lastSkip
	}
}

// expectation is the rule for a slow disk, for one kind of command.
type expectation struct {
	wanted int // commands that end the linger; zero outside one
	// penalty is how many rounds to skip after a linger that timed out. Each timeout doubles it.
	// Each linger that brought several commands into one round halves it.
	penalty, skip int
}

// begin expects the commands that were just answered to come again, besides those that are waiting.
func (e *expectation) begin(answered, waiting int) {
	switch {
	case e.skip > 0:
		e.skip--
	case answered > 0:
		e.wanted = answered + waiting
	}
}

// end judges the linger, if there was one. shared says that the round has more than one command, of any kind.
func (e *expectation) end(arrived int, shared bool) {
	switch {
	case e.wanted == 0:
	case arrived < e.wanted:
		e.penalty = min(2*e.penalty+1, maxPenalty)
		e.skip = e.penalty
	case shared:
		e.penalty /= 2
	}
	e.wanted = 0
}
