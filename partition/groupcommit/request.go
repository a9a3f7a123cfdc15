package groupcommit

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// MaxRequestLinger is the longest that a node delays a request.
	MaxRequestLinger = 2 * time.Millisecond
	// A node lingers after an answer to minRequestSends or more. It waits for fewer sends than the leader does.
	minRequestSends, maxRequestSends = 16, 96
	// requestSkip is how many lingers it skips when it backs off.
	requestSkip = 64
)

// RequestLinger decides whether a node delays its next request to a remote leader. That leader is lingering for
// the same producers, so a request for every few of them would only use CPU time on both nodes.
type RequestLinger struct {
	waiting      Batch
	wanted       int // sends that end the linger; zero outside one
	misses, skip int
}

// Active reports whether a linger is under way.
func (l *RequestLinger) Active() bool { return l.wanted > 0 }

// Answered reports whether a linger starts after an answer. others counts the node's commands that are still
// unanswered. If there are many, their producers do not wait for answers.
func (l *RequestLinger) Answered(answered Batch, others int) bool {
	if !answered.manySmallSends(minRequestSends) || others > answered.commands/8 {
		return false
	}
	if l.skip > 0 {
		l.skip--
		return false
	}
	l.waiting, l.wanted = Batch{}, min(answered.sends*3/4, maxRequestSends)
	return true
}

// Add counts a command during a linger, and reports whether the caller should Stop it.
func (l *RequestLinger) Add(hint state.BatchHint, size int) bool {
	if l.waiting.Add(hint, size); l.waiting.cannotWait() {
		return true
	}
	if l.waiting.sends < l.wanted {
		return false
	}
	l.misses = 0
	return true
}

// TimedOut records that a linger lasted MaxRequestLinger.
func (l *RequestLinger) TimedOut() {
	if l.misses++; l.misses >= maxMisses {
		l.skip = requestSkip
	}
}

// Stop ends the linger.
func (l *RequestLinger) Stop() { l.wanted = 0 }
