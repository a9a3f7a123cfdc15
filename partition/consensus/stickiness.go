package consensus

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Leader stickiness means that a follower refuses every candidate while it believes in a leader. hashicorp/raft
// checks that belief only when a random timer fires, up to two election timeouts apart. So an election must
// wait until the timers of a majority have fired, and if the last of those nodes has too short a log, as long
// again. Here stickiness ends exactly one election timeout after the last contact (see voting.go), and
// watchHeartbeats fires the timer soon after.

// leaderContact measures the time since the last heartbeat. Raft's own LastContact lags while its main loop waits
// for a slow disk. It also counts the time in which this process did not run, and so could not read a heartbeat.
// Here the first election timeout is counted in steps, and a step that ends late counts little more than its length.
type leaderContact struct {
	election time.Duration
	timer    *time.Timer // ends a step; later it says when to campaign

	mu        sync.Mutex
	last      time.Time
	counted   time.Duration // the silence before this step
	step      time.Duration
	stepBegan time.Time
}

// silenceSteps is the number of steps in an election timeout.
const silenceSteps = 8

func newLeaderContact(election time.Duration) *leaderContact {
	h := &leaderContact{election: election, timer: time.NewTimer(time.Hour), counted: math.MaxInt64 / 2, stepBegan: time.Now()}
	h.timer.Stop()
	return h
}

// note records a heartbeat. The first step is longer than the pause between two, so the timer seldom fires.
func (h *leaderContact) note() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last = time.Now()
	h.counted, h.stepBegan, h.step = 0, h.last, 3*h.election/silenceSteps
	h.timer.Reset(h.step)
}

// silence returns for how long this process has listened in vain. It needs the mutex.
func (h *leaderContact) silence() time.Duration {
	passed := time.Since(h.stepBegan)
	if h.counted < h.election {
		passed = min(passed, h.step+h.election/silenceSteps)
	}
	return h.counted + passed
}

// nextStep follows the timer. It reports false, and leaves the timer to the caller, once an election timeout is counted.
func (h *leaderContact) nextStep() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counted, h.stepBegan, h.step = h.silence(), time.Now(), h.election/silenceSteps
	if h.counted < h.election {
		h.timer.Reset(h.step)
	}
	return h.counted < h.election
}

// stalled reports whether the leader seems silent only because this process did not run.
func (h *leaderContact) stalled() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.last) >= h.election && h.silence() < h.election
}

// sinceLeaderContact returns the time since the last heartbeat or append.
func (in *instance) sinceLeaderContact() time.Duration {
	in.contact.mu.Lock()
	defer in.contact.mu.Unlock()
	return min(in.contact.silence(), time.Since(in.raft.LastContact()))
}

// currentLeader names the leader that this node follows, if any.
func (in *instance) currentLeader() (name string, ok bool) {
	name = in.leader()
	return name, name != "" && in.raft.State() == raft.Follower
}

// silentLeader names the leader that we follow if it has been silent for an election timeout.
func (in *instance) silentLeader() (name string, silent bool) {
	name, ok := in.currentLeader()
	return name, ok && in.sinceLeaderContact() >= in.group.timers.election
}

// watchHeartbeats starts a pre-vote when the leader's heartbeat is overdue. All followers miss the same
// heartbeat, so they take turns, to avoid a split vote.
func (in *instance) watchHeartbeats() {
	t := in.group.timers
	for {
		select {
		case <-in.contact.timer.C:
		case <-in.ctx.Done():
			return
		}
		if in.contact.nextStep() {
			continue
		}
		leader, ok := in.currentLeader()
		if !ok {
			continue
		}
		turn := t.overdue + time.Duration(max(in.rankAfter(leader), 0))*t.stagger
		if early := turn - in.sinceLeaderContact(); early > 0 {
			in.contact.timer.Reset(early)
		} else {
			in.expireTimer()
		}
	}
}
