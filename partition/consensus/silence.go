package consensus

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Raft looks at its leader's silence only at random times, up to two election timeouts apart,
// and refuses every candidate until it has looked. So a majority must have looked, and if the
// last of them has too short a log, the others wait as long again. Here loyalty ends with the
// election timeout, and a follower is made to look soon after.

// hearing notes the heartbeats that were answered for raft, which a slow disk keeps from it.
type hearing struct {
	mu      sync.Mutex
	last    time.Time
	overdue *time.Timer
}

func newHearing() *hearing {
	h := &hearing{overdue: time.NewTimer(time.Hour)}
	h.overdue.Stop()
	return h
}

func (h *hearing) note(patience time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last = time.Now()
	h.overdue.Reset(patience)
}

// silence is how long it has been since a leader was heard.
func (in *instance) silence() time.Duration {
	in.hearing.mu.Lock()
	defer in.hearing.mu.Unlock()
	return min(time.Since(in.hearing.last), time.Since(in.raft.LastContact()))
}

// followed names the leader that we follow, if any.
func (in *instance) followed() (name string, ok bool) {
	name = in.leader()
	return name, name != "" && in.raft.State() == raft.Follower
}

// silentLeader names the leader that we follow if it has been silent for an election timeout.
func (in *instance) silentLeader() (name string, silent bool) {
	name, ok := in.followed()
	return name, ok && in.silence() >= in.group.timers.election
}

// watchSilence starts a pre-vote when the leader is overdue. Followers miss the
// same heartbeat, so they take turns.
func (in *instance) watchSilence() {
	t := in.group.timers
	for {
		select {
		case <-in.hearing.overdue.C:
		case <-in.ctx.Done():
			return
		}
		leader, ok := in.followed()
		if !ok {
			continue
		}
		turn := t.overdue + time.Duration(max(in.rankAfter(leader), 0))*t.stagger
		if early := turn - in.silence(); early > 0 {
			in.hearing.overdue.Reset(early)
		} else {
			in.expireTimer()
		}
	}
}
