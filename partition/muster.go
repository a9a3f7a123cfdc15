package partition

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// Producers that each wait for a confirmation come back just after their round has committed.
// A round that started at once would leave most of them to wait for two, and they would stay
// split over several small rounds that each cost a sync. So the leader waits until they are back.
//
// That only delays senders who do not wait for confirmations. They show themselves by arriving
// during the commit, and the leader then gives up waiting for longer and longer.
const (
	// Fewer sends than leastMuster are not worth a wait, and a round of fullMuster or musterBytes is large enough.
	leastMuster, fullMuster = 8, 128
	musterBytes             = 256 << 10
	// A wait lasts musterCommits times as long as the last commit at most.
	musterCommits = 3
	longestMuster = 10 * time.Millisecond
	// After musterStrikes waits in a row that did not bring the senders together, rounds go without.
	musterStrikes          = 3
	shortestRest, longRest = 4, 1024
)

// tally describes the commands of a round.
type tally struct {
	commands, sends, bytes int
	prompts                int // other commands that are waited for
}

// muster decides whether the next round waits for more commands. The partition's mutex guards it.
type muster struct {
	waiting, proposed tally
	wanted            int  // sends that end the wait; zero outside one
	waited            bool // for the proposed round
	strikes           int
	rest, lastRest    int // in rounds

	// These are for rounds that are not mustered.
	senders, others regulars
	lastCommit      time.Duration
}

func (m *muster) arrive(command []byte) {
	m.waiting.commands++
	m.waiting.bytes += len(command)
	switch state.BatchHintOf(command) {
	case state.HintSend:
		m.waiting.sends++
	case state.HintNone:
		m.waiting.prompts++
	case state.HintBatchAck:
	}
}

// complete reports whether the next round may start.
func (m *muster) complete() bool {
	w := m.waiting
	switch {
	case w.bytes >= musterBytes:
		return true
	case m.wanted > 0:
		return w.sends >= m.wanted || w.prompts > 0
	default:
		return w.sends >= m.senders.wanted && w.prompts >= m.others.wanted
	}
}

func (m *muster) propose() {
	shared := m.waiting.commands > 1
	m.senders.depart(m.waiting.sends, shared)
	m.others.depart(m.waiting.prompts, shared)
	m.proposed, m.waiting, m.waited, m.wanted = m.waiting, tally{}, m.wanted > 0, 0
}

// patience follows a commit that took the given time, and returns how long to wait for complete.
func (m *muster) patience(commit time.Duration) time.Duration {
	m.judge()
	last, usual := m.proposed, min(commit, m.lastCommit) // one stall does not make a slow disk
	if last.commands > 0 {
		m.lastCommit = commit
	}
	switch {
	case m.rest > 0:
		m.rest--
	case last.bytes >= musterBytes:
	case last.sends >= leastMuster && last.prompts == 0:
		all := min(last.sends+m.waiting.sends, fullMuster)
		if m.wanted = all - all/16; !m.complete() { // a straggler can take the round after
			return min(musterCommits*commit, longestMuster)
		}
		m.wanted = 0
	case usual >= slowCommit:
		m.senders.expect(last.sends, m.waiting.sends)
		m.others.expect(last.prompts, m.waiting.prompts)
		if !m.complete() {
			return min(usual/momentsInCommit, longestMuster)
		}
	}
	return 0
}

func (m *muster) judge() {
	switch {
	case !m.waited:
	case m.waiting.sends <= m.proposed.sends/8:
		m.strikes, m.lastRest = 0, 0
	default:
		if m.strikes++; m.strikes == musterStrikes {
			m.lastRest = min(max(2*m.lastRest, shortestRest), longRest)
			m.strikes, m.rest = 0, m.lastRest
		}
	}
}
