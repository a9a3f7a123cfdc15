package partition

import (
	"context"
	"maps"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// releaseIdle enforces idle_timeout, as often as leases are looked at. Every
// replica releases its own cache, and the leader sheds transient messages.
func (p *Partition) releaseIdle() {
	ticker := time.NewTicker(p.config.SessionLease / leaseTicks)
	defer ticker.Stop()
	// The last use of each idle queue that has been dealt with.
	released, emptied := map[state.QueueID]int64{}, map[state.QueueID]int64{}
	for {
		select {
		case <-p.alive.Done():
			return
		case <-ticker.C:
		}
		p.mu.Lock()
		idle := maps.Collect(p.state.Idle(clock.Wall(time.Now()).UnixMilli()))
		p.mu.Unlock()
		for _, done := range []map[state.QueueID]int64{released, emptied} {
			maps.DeleteFunc(done, func(id state.QueueID, used int64) bool { return idle[id] != used })
		}
		for id, used := range idle {
			if _, done := released[id]; !done {
				p.release(id)
				released[id] = used
			}
			if _, done := emptied[id]; !done && p.shedTransient(id) {
				emptied[id] = used
			}
		}
	}
}

// release drops the entries that hold a queue's bodies from the cache, a page at a time.
func (p *Partition) release(id state.QueueID) {
	var last uint64
	for _, phase := range []state.Phase{state.PhaseReady, state.PhaseScheduled} {
		for s := (stretch{more: true}); s.more && p.alive.Err() == nil; {
			p.mu.Lock()
			s = p.stretch(id, phase, s.next, MaxPageItems)
			p.mu.Unlock()
			for _, m := range s.messages {
				if m.body.first.Index != last {
					last = m.body.first.Index
					p.config.Store.Evict(last)
				}
				p.evictRest(m.body)
			}
		}
	}
}

func (p *Partition) evictRest(b body) {
	for _, part := range b.rest {
		p.config.Store.Evict(part.Index)
	}
}

// shedTransient drops an idle queue's transient messages, if its settings say so and this replica leads.
// It reports whether it has.
func (p *Partition) shedTransient(id state.QueueID) bool {
	s := Sweep{Action: shed, From: Bookmark{Queue: id}}
	for s.From.Queue == id {
		step, due := sweeper{p: p, Sweep: s}, false
		err := p.leading(func(*Leader) {
			if due = p.state.Sheds(id, clock.Wall(time.Now()).UnixMilli()); due {
				step.locate([]state.QueueID{id})
			}
		})
		if err != nil || !due {
			return false
		}
		ctx, cancel := context.WithTimeout(p.alive, p.config.SessionLease)
		swept, err := step.take(ctx, id)
		if cancel(); err != nil {
			return false
		}
		s.From = swept.Next
	}
	return true
}

// cool keeps the reading of a queue that is beyond its max_in_memory from filling the cache.
// The latest entry stays, since the next message is likely to be in it.
func (s *Stream) cool(b body) {
	if s.leader.p.evictRest(b); b.first.Index != s.lastCold {
		s.leader.p.config.Store.Evict(s.lastCold)
		s.lastCold = b.first.Index
	}
}
