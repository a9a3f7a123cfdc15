package route

import (
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/state"
)

// pacing holds back a channel whose command the leader has postponed as too costly for now. Its commands wait here
// without numbers, so they delay no other channel. The session's mutex guards it.
//
// The commands that were numbered behind the postponed one come back too. When all are back, the channel submits a
// state.Resume and waits for the leader's pause. Then it lets a few commands go, and one more for each that succeeds.
// Meanwhile acknowledgements overtake its sends.
type pacing struct {
	// returned are the commands that have come back. While there are any, none of the channel's gets a number.
	returned []command
	held     fifo.Queue[command]
	// barriers counts the held commands that nothing may overtake.
	barriers int
	// released counts the commands that have left held and have no result yet, and window is the most of them.
	released, window int
	allowed          int         // the window after the pause
	pause            *time.Timer // nil once it is over
}

// Paced reports whether the channel's sends are being held back.
func (ch *Channel) Paced() bool { return ch.paced.Load() }

// PacedUntil returns the last time when a leader was holding the channel's sends back, or zero. That is now while it is.
func (ch *Channel) PacedUntil(now time.Time) time.Time {
	s := ch.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if ch.pacing != nil && s.leader != "" && !ch.closed {
		ch.pacedUntil = now
	}
	return ch.pacedUntil
}

// collecting reports whether the channel waits for its postponed commands to come back.
func (ch *Channel) collecting() bool { return ch.pacing != nil && len(ch.pacing.returned) > 0 }

// hold reports whether a command must wait behind the held ones. If so, it adds it to those.
func (p *pacing) hold(c command) bool {
	if c.precedence == state.Overtaking && p.barriers == 0 {
		return false
	}
	if p.held.Push(c); c.precedence != state.Yielding {
		p.barriers++
	}
	return true
}

// takeBack follows the result of each command of a channel that is paced, or that the result postpones.
// It reports whether the command is to be submitted again, in which case its callback must not run yet.
func (ch *Channel) takeBack(c command, r state.Result) (again bool) {
	s := ch.session
	if ch.pacing == nil {
		ch.pacing = new(pacing)
		ch.paced.Store(true)
	}
	p := ch.pacing
	if c.released {
		c.released, p.released, p.window = false, p.released-1, p.window+1
	}
	// A later command can only be Postponed or Fenced, and the latter must not be reported out of order.
	if again = r.Status == state.Postponed || ch.collecting(); !again {
		ch.release()
		return false
	}
	if !ch.collecting() {
		s.waiting.Extract(func(other *Channel) bool { return other == ch })
		ch.startPause(r.Postponement())
	}
	if p.returned = append(p.returned, c); ch.unanswered == ch.queue.Len() {
		ch.resume()
	}
	return true
}

func (ch *Channel) startPause(notice state.Postpone) {
	s, p := ch.session, ch.pacing
	if p.pause != nil {
		p.pause.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(notice.Pause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if p.pause == timer && !ch.closed {
			p.pause = nil
			ch.release()
		}
	})
	p.pause, p.allowed = timer, max(notice.Sends, 1)
}

// resume puts all the channel's commands back in their order, once none has a number.
func (ch *Channel) resume() {
	p := ch.pacing
	earlier := slices.Concat(p.returned, ch.queue.Items())
	p.returned, p.released, p.window = nil, 0, p.allowed
	ch.queue, ch.unanswered = fifo.Queue[command]{}, 0
	ch.push(command{data: ch.Encode(&state.Resume{})})
	var front pacing
	for _, c := range earlier {
		if c.released = false; !front.hold(c) {
			ch.push(c)
		}
	}
	p.held.Prepend(front.held.Items())
	p.barriers += front.barriers
	ch.release()
}

// release lets as many held commands go as the window allows, and ends the pacing when none is left.
func (ch *Channel) release() {
	p := ch.pacing
	if p.pause != nil || ch.collecting() {
		return
	}
	for ; p.held.Len() > 0 && p.released < p.window; p.released++ {
		c := p.held.Pop()
		if c.released = true; c.precedence != state.Yielding {
			p.barriers--
		}
		ch.push(c)
	}
	if p.released == 0 {
		ch.pacing, ch.pacedUntil = nil, time.Now()
		ch.paced.Store(false)
	}
}
