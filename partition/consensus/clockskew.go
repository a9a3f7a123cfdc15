package consensus

import (
	"slices"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

// MaxSkew is how far a leader's clock may be from the majority's and still be believed.
const MaxSkew = time.Second

var epoch = time.Now()

// clockAtEpoch converts a clock reading, taken at the instant at, to what that clock showed at epoch, in Unix
// milliseconds. Clocks are compared in this form because a jump of our own wall clock does not change it.
func clockAtEpoch(shows int64, at time.Time) int64 { return shows - at.Sub(epoch).Milliseconds() }

// Wall returns the wall-clock time to stamp into an entry at the instant now. That is this node's own, unless
// it is more than MaxSkew from the majority's. A state machine's time never goes back, so one entry from a
// clock that is ahead would expire messages early, and then freeze the time until the true time caught up.
func (t *Term) Wall(now time.Time) time.Time {
	own := clock.Wall(now)
	if agreed := t.agreedClock.Load(); agreed != 0 {
		if majority := time.UnixMilli(agreed).Add(now.Sub(epoch)); own.Sub(majority).Abs() > MaxSkew {
			return majority
		}
	}
	return own
}

// compareClocks works out the latest time that a majority of the voters have reached, by their last replies.
func (t *Term) compareClocks() {
	in, now := t.instance, time.Now()
	own := clockAtEpoch(clock.Wall(now).UnixMilli(), now)
	voters, _ := in.members()
	clocks := make([]int64, len(voters)) // zero for a voter that has never answered
	for i, node := range voters {
		if clocks[i] = own; node != in.group.config.Self {
			clocks[i] = in.transport.peer(node).clock.Load()
		}
	}
	if len(clocks) < 2 {
		t.agreedClock.Store(0) // with nobody to answer heartbeats, it would never be renewed
		return
	}
	slices.Sort(clocks)
	agreed := clocks[(len(clocks)-1)/2]
	t.agreedClock.Store(agreed)
	// A late reply looks like a slow clock, so only a great difference is worth a warning.
	if ahead := time.Duration(own-agreed) * time.Millisecond; agreed != 0 && ahead.Abs() > 30*MaxSkew && !t.clockReported.Swap(true) {
		in.group.config.Logger.Warn("this node's clock is far from the majority's, which is used in its place", "ahead", ahead.Round(time.Second))
	}
}
