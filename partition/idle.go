package partition

import (
	"maps"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// idleInterval is how often idle queues are looked for, and so how late idle_timeout may be.
const idleInterval = 500 * time.Millisecond

// releaseIdle trims the cache and enforces idle_timeout. Every replica releases its own cache, and the leader sheds transient messages.
func (p *Partition) releaseIdle() {
	// The last use of each idle queue that has been dealt with.
	released, emptied := map[state.QueueID]int64{}, map[state.QueueID]int64{}
	for {
		select {
		case <-p.alive.Done():
			return
		case <-clock.Next(idleInterval):
		}
		p.mu.Lock()
		idle := maps.Collect(p.state.Queues.Idle(clock.Wall(time.Now()).UnixMilli()))
		_, live := p.state.Usage()
		p.mu.Unlock()
		// Consumed messages would fill the memory of a node with many partitions. The live ones are mostly the newest.
		p.config.Store.TrimCache(2 * live)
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
	var entries []uint64
	note := func(b body) {
		if n := len(entries); n == 0 || entries[n-1] != b.first.Index {
			entries = append(entries, b.first.Index)
		}
		for _, part := range b.rest {
			entries = append(entries, part.Index)
		}
	}
	scheduled := stretch{more: true}
	for from, more := state.SortKey(0), true; (more || scheduled.more) && p.alive.Err() == nil; entries = entries[:0] {
		p.mu.Lock()
		// The ready ones may be millions, and are not copied.
		seen := 0
		for r := range p.state.Queues.Ready(id, from) {
			note(p.bodyOf(r))
			if from, seen = r.SortKey+1, seen+1; seen == MaxPageItems {
				break
			}
		}
		if more = seen == MaxPageItems; scheduled.more {
			scheduled = p.stretch(id, state.PhaseScheduled, scheduled.next, MaxPageItems)
			for _, m := range scheduled.messages {
				note(m.body)
			}
		}
		p.mu.Unlock()
		for _, index := range entries {
			p.config.Store.Evict(index)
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
	s := JobStep{Action: shed, From: Bookmark{Queue: id}}
	for s.From.Queue == id {
		step, due := sweeper{p: p, JobStep: s}, false
		err := p.leading(func(l *Leader) {
			if due = p.state.Queues.Sheds(id, l.term.Wall(time.Now()).UnixMilli()); due {
				step.locate([]state.QueueID{id})
			}
		})
		if err != nil || !due {
			return false
		}
		swept, err := step.take(p.alive, id)
		if err != nil {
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
