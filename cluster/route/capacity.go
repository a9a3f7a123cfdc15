package route

import (
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// capacityWait is a wait that no leader has answered yet.
type capacityWait struct {
	partition.CapacityWait
	ready func()
}

// AwaitCapacity calls ready once the leader says that a full destination can take what was asked for.
// That reserves nothing: only a command's result is certain. ready must not block. The caller must
// cancel a wait that it no longer needs; a call of ready that is under way may still arrive.
func (ch *Channel) AwaitCapacity(need state.CheckCapacity, ready func()) (cancel func()) {
	s := ch.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if ch.closed {
		return func() {}
	}
	s.lastHandle++
	w := partition.CapacityWait{ID: s.lastHandle, CheckCapacity: need}
	s.waits[w.ID], s.unsentWaits = capacityWait{w, ready}, append(s.unsentWaits, w)
	s.wakeSender()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if _, open := s.waits[w.ID]; open {
			delete(s.waits, w.ID)
			w.Cancel = true
			s.unsentWaits = append(s.unsentWaits, w)
			s.wakeSender()
		}
	}
}

func (s *Session) announceCapacity(id uint64) {
	s.mu.Lock()
	w, open := s.waits[id]
	delete(s.waits, id)
	s.mu.Unlock()
	if open {
		w.ready()
	}
}
