package route

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// Many producers that each wait for a confirmation come back one by one, while the leader waits
// for them all. A request for every few would only take time from them, on both nodes. So a
// link to another node holds its next request until most of them are back.
const (
	// A rally follows an answer to leastRally sends or more, of less than rallyBytes together.
	leastRally = 16
	rallyBytes = 256 << 10
	// It waits for fewer sends than the leader does.
	fullRally    = 96
	longestRally = 2 * time.Millisecond
	// After so many in a row that ran out of time, the next restRallies are left out.
	rallyStrikes, restRallies = 3, 64
)

// rally is the state of that wait. The link's mutex guards it.
type rally struct {
	awaited int // sends; zero outside a rally
	room    int // bytes
	timer   *time.Timer

	strikes, rest int
}

// beginRally follows the answer to some commands.
func (l *Session) beginRally(answered []command) {
	// Senders that wait for no answer went on during the commit, and waiting would only delay them.
	if l.leader == l.config.Node || len(answered) < leastRally || l.waiting.Len()+l.unanswered.Len() > len(answered)/8 {
		return
	}
	sends, size := 0, 0
	for _, c := range answered {
		switch size += len(c.data); c.urgency {
		case state.HintSend:
			sends++
		case state.HintNone:
			return
		case state.HintBatchAck:
		}
	}
	if sends < leastRally || size >= rallyBytes {
		return
	}
	r := &l.rally
	if r.rest > 0 {
		r.rest--
		return
	}
	if r.awaited, r.room = min(sends*3/4, fullRally), rallyBytes; r.timer != nil {
		r.timer.Reset(longestRally)
		return
	}
	r.timer = time.AfterFunc(longestRally, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if r.strikes++; r.strikes >= rallyStrikes {
			r.rest = restRallies
		}
		l.endRally()
	})
}

// joinRally notes a command that has been queued.
func (l *Session) joinRally(c command) {
	r := &l.rally
	if r.awaited == 0 {
		return
	}
	switch r.room -= len(c.data); {
	case c.urgency == state.HintNone, r.room <= 0:
		l.endRally()
	case c.urgency == state.HintSend && r.awaited == 1:
		r.strikes = 0
		l.endRally()
	case c.urgency == state.HintSend:
		r.awaited--
	}
}

func (l *Session) endRally() {
	if r := &l.rally; r.awaited > 0 {
		r.awaited = 0
		r.timer.Stop()
		l.wakeSender()
	}
}
