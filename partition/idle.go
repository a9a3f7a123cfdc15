package partition

import (
	"maps"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
)

// idleInterval is how often idle queues are looked for, and so how late idle_timeout may be.
const idleInterval = 500 * time.Millisecond

// watchIdleQueues trims the cache and enforces idle_timeout. Each replica evicts an idle queue's messages from
// its own cache, and the leader discards the transient ones.
func (p *Partition) watchIdleQueues() {
	// These hold, for each idle queue that has been dealt with, the time of its last use.
	evicted, emptied := map[state.QueueID]int64{}, map[state.QueueID]int64{}
	for clock.SleepAligned(p.alive, idleInterval) {
		p.machine.mu.Lock()
		idle := maps.Collect(p.machine.state.Queues.Idle(clock.Wall(time.Now()).UnixMilli()))
		_, live := p.machine.state.Usage()
		p.machine.mu.Unlock()
		// Without trimming, consumed messages would fill the memory of a node with many partitions. The live messages
		// are mostly in the newest entries.
		if p.config.Memory.Tight(memory.Cache) {
			live = 0 // other replicas may need what this one has stopped using
		}
		p.config.Store.TrimCache(2 * live)
		for _, done := range []map[state.QueueID]int64{evicted, emptied} {
			maps.DeleteFunc(done, func(id state.QueueID, used int64) bool { return idle[id] != used })
		}
		for id, used := range idle {
			if _, done := evicted[id]; !done {
				p.evictQueue(id)
				evicted[id] = used
			}
			if _, done := emptied[id]; !done && p.shedTransient(id) {
				emptied[id] = used
			}
		}
	}
}

// evictQueue drops the entries that hold a queue's bodies from the cache, a page at a time.
func (p *Partition) evictQueue(id state.QueueID) {
	var entries []uint64
	note := func(b body) {
		if n := len(entries); n == 0 || entries[n-1] != b.first.Index {
			entries = append(entries, b.first.Index)
		}
		for _, part := range b.rest {
			entries = append(entries, part.Index)
		}
	}
	scheduled := messagePage{more: true}
	for from, more := state.SortKey(0), true; (more || scheduled.more) && p.alive.Err() == nil; entries = entries[:0] {
		p.machine.mu.Lock()
		// The ready ones may be millions, and are not copied.
		seen := 0
		for r := range p.machine.state.Queues.Ready(id, from) {
			note(bodyOf(p.machine.state, r))
			if from, seen = r.SortKey+1, seen+1; seen == MaxPageItems {
				break
			}
		}
		if more = seen == MaxPageItems; scheduled.more {
			scheduled = listPage(p.machine.state, id, state.PhaseScheduled, scheduled.next, MaxPageItems)
			for _, m := range scheduled.messages {
				note(m.body)
			}
		}
		p.machine.mu.Unlock()
		for _, index := range entries {
			p.config.Store.Evict(index)
		}
	}
}

// shedTransient drops an idle queue's transient messages, if its settings say so and this replica leads.
// It reports whether it has.
func (p *Partition) shedTransient(id state.QueueID) bool {
	for from := (Bookmark{Queue: id}); from.Queue == id; {
		step, due := jobRunner{m: p.machine, JobStep: JobStep{Action: shed, From: from}}, false
		err := p.machine.leading(func(l *Leader) {
			if due = p.machine.state.Queues.Sheds(id, l.term.Wall(time.Now()).UnixMilli()); due {
				step.locate([]state.QueueID{id})
			}
		})
		if err != nil || !due {
			return false
		}
		done, err := step.take(p.alive, id)
		if err != nil {
			return false
		}
		from = done.Next
	}
	return true
}
