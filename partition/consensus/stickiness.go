package consensus

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Leader stickiness means that a follower refuses every candidate while it believes in a leader. hashicorp/raft
// checks that belief only when a random timer fires, up to two election timeouts apart. So an election must
// wait until the timers of a majority have fired, and if the last of those nodes has too short a log, as long
// again. Here stickiness ends exactly one election timeout after the last contact (see voting.go), and
// watchHeartbeats fires the timer soon after.

// leaderContact records the last heartbeat. Raft's own LastContact lags while its main loop waits for a slow disk.
type leaderContact struct {
	mu      sync.Mutex
	last    time.Time
	overdue *time.Timer
}

func newLeaderContact() *leaderContact {
	h := &leaderContact{overdue: time.NewTimer(time.Hour)}
	h.overdue.Stop()
	return h
}

func (h *leaderContact) note(timeout time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last = time.Now()
	h.overdue.Reset(timeout)
}

// sinceLeaderContact returns the time since the last heartbeat or append.
func (in *instance) sinceLeaderContact() time.Duration {
	in.contact.mu.Lock()
	defer in.contact.mu.Unlock()
	return min(time.Since(in.contact.last), time.Since(in.raft.LastContact()))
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
		case <-in.contact.overdue.C:
		case <-in.ctx.Done():
			return
		}
		leader, ok := in.currentLeader()
		if !ok {
			continue
		}
		turn := t.overdue + time.Duration(max(in.rankAfter(leader), 0))*t.stagger
		if early := turn - in.sinceLeaderContact(); early > 0 {
			in.contact.overdue.Reset(early)
		} else {
			in.expireTimer()
		}
	}
}
