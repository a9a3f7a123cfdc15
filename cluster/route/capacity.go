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
func (lane *Channel) AwaitCapacity(need state.CheckCapacity, ready func()) (cancel func()) {
	l := lane.session
	l.mu.Lock()
	defer l.mu.Unlock()
	if lane.over {
		return func() {}
	}
	l.lastHandle++
	w := partition.CapacityWait{ID: l.lastHandle, CheckCapacity: need}
	l.waits[w.ID], l.unsentWaits = capacityWait{w, ready}, append(l.unsentWaits, w)
	l.wakeSender()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if _, open := l.waits[w.ID]; open {
			delete(l.waits, w.ID)
			w.Cancel = true
			l.unsentWaits = append(l.unsentWaits, w)
			l.wakeSender()
		}
	}
}

func (l *Session) announceCapacity(id uint64) {
	l.mu.Lock()
	w, open := l.waits[id]
	delete(l.waits, id)
	l.mu.Unlock()
	if open {
		w.ready()
	}
}
