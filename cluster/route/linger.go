package route

import (
	"time"

	"github.com/quoratemq/quorate/partition/groupcommit"
)

// While a session lingers its sender is not woken, so the commands that arrive share one request.
// groupcommit.RequestLinger decides when. The session's mutex must be held for both methods.

// startLinger follows the answer to a batch of commands.
func (s *Session) startLinger(answered groupcommit.Batch) {
	if s.leader == s.config.Node || !s.linger.Answered(answered, s.waiting.Len()+s.unanswered.Len()) {
		return
	}
	if s.lingerTimer != nil {
		s.lingerTimer.Reset(groupcommit.MaxRequestLinger)
		return
	}
	s.lingerTimer = time.AfterFunc(groupcommit.MaxRequestLinger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.linger.TimedOut()
		s.endLinger()
	})
}

func (s *Session) endLinger() {
	if s.linger.Active() {
		s.linger.Stop()
		s.lingerTimer.Stop()
		s.wakeSender()
	}
}
