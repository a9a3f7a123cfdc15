package route

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// SubmitLater is Submit for a command that is not worth a round of its own. It goes
// just ahead of the lane's next command, or alone once it has waited for linger.
func (lane *Channel) SubmitLater(c state.Command, linger time.Duration, done func(state.Result)) {
	l := lane.session
	l.mu.Lock()
	defer l.mu.Unlock()
	if lane.over {
		return
	}
	timer := time.AfterFunc(linger, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		lane.release()
	})
	lane.later = append(lane.later, lingering{command{data: lane.Encode(c), done: done}, timer})
}

// lingering is a command that waits for company.
type lingering struct {
	command
	timer *time.Timer
}

// release queues the lingering commands. The link's mutex must be held.
func (lane *Channel) release() {
	for _, c := range lane.later {
		if c.timer.Stop(); !lane.over {
			lane.enqueue(c.command)
		}
	}
	lane.later = nil
}
