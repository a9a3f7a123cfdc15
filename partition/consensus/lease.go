package consensus

import (
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

// A leader steps down when a majority has not answered for an election timeout. hashicorp/raft judges that by the
// clock alone, so a leader whose process was stalled blames its followers before it has read their answers. And
// they would have stayed with it for half an election timeout more.
//
// The length of raft's lease cannot exceed its election timeout, and the check has no hook. But it logs each silent
// voter before it looks at the next. So the logger holds it there, until the other voters have answered.

// leaseSteps is how often in an election timeout extendLease looks for answers.
const leaseSteps = 50

// extendLease waits for a majority that does not need the voter overdue, which raft has counted as silent already.
// It counts steps and not time, because the process may stall again. It runs on raft's main loop.
func (in *instance) extendLease(overdue string) {
	g := in.group
	term := g.raftTerm.Load()
	if g.instance.Load() != in || time.Since(in.leaseLapsed) < g.timers.election {
		return
	}
	step := g.timers.election / leaseSteps
	for range (g.timers.overdue - g.timers.election) / step {
		if in.majorityAnswered(overdue) || in.deposedIn.Load() == term || !clock.Sleep(in.ctx, step) {
			return
		}
	}
	in.leaseLapsed = time.Now()
}

// majorityAnswered reports whether raft would find its lease intact without the given voter.
func (in *instance) majorityAnswered(without string) bool {
	voters, _ := in.members()
	answered := 0
	for _, node := range voters {
		if node == in.group.config.Self || node != without && in.transport.peer(node).holdsLease() {
			answered++
		}
	}
	return answered > len(voters)/2
}

// noteLease is called when raft offers a heartbeat, which shows that it has recorded the answer to the one before.
func (p *peer) noteLease() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := p.quiescence.heartbeatAt; !at.IsZero() {
		p.leasedAt = at
	}
}

func (p *peer) holdsLease() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.leasedAt) < p.instance.group.timers.election
}
