// Package groupcommit decides when a batch of commands is closed, so that many commands share one disk sync.
// It has no clock, goroutine or lock: its callers measure the time and do the waiting.
//
// A leader keeps one round (a batch of log entries) in flight. Commands that arrive meanwhile form the next
// round, which normally starts at once, so an idle broker adds no delay. That works badly for clients that
// wait for each answer. They send again just after the next round has started, and so wait for two commits.
// The remedy is to linger: to delay a batch briefly, until the clients that were just answered have sent again.
//
//	Who     After                                 Waits for         At most
//	leader  a round of 8 or more small sends      15/16 of them     3 commit times, or 10 ms
//	leader  any other round, on a slow disk       all its commands  1/4 commit time, or 10 ms
//	node    an answer to 16 or more small sends   3/4 of them       2 ms
//
// Linger is the leader's policy. RequestLinger is that of a node whose leader is elsewhere. A linger only delays
// clients that do not wait for answers, so each rule backs off: after lingers that did not help, it skips some.
//
// Sizer limits the size of a round, for clients that have a large window of unanswered sends.
package groupcommit

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// fullBytes is the size at which a batch is large enough. It ends any linger.
	fullBytes = 256 << 10
	// slowCommit is the commit time from which a disk counts as slow. A timer that fires 1 ms late is then no great loss.
	slowCommit = 3 * time.Millisecond
	// maxMisses lingers in a row that did not help make a rule back off.
	maxMisses = 3
)

// Batch counts commands.
type Batch struct {
	commands, sends, bytes int
	urgent                 int // commands other than sends that a client waits for
}

// Add counts one command.
func (b *Batch) Add(hint state.BatchHint, size int) {
	b.commands++
	b.bytes += size
	switch hint {
	case state.HintSend:
		b.sends++
	case state.HintNone:
		b.urgent++
	case state.HintBatchAck:
	}
}

// manySmallSends reports whether the producers of an answered batch are worth a linger.
func (b Batch) manySmallSends(least int) bool { return b.sends >= least && !b.cannotWait() }

// cannotWait reports whether a batch must end a linger for sends, however few it has.
func (b Batch) cannotWait() bool { return b.urgent > 0 || b.bytes >= fullBytes }
