package recovery

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// Loss counts the messages of one queue or subscription whose stored bytes are gone.
type Loss struct {
	// Name and Topic are as in state.QueueStats.
	Name, Topic string
	// Target, unless it is zero, is where they were going. They had left the queue, and waited in an outbox.
	Target   message.Destination
	Messages int
}

func lossAt(a state.Address, target message.Destination, messages int) Loss {
	if a.Destination.Kind == message.Topic {
		return Loss{Name: a.Subscription, Topic: a.Destination.Name, Target: target, Messages: messages}
	}
	return Loss{Name: a.Destination.Name, Target: target, Messages: messages}
}

// Losses finds the messages that need a part of the log for which lost is true. Those in unfinished transactions count
// for their queue.
func Losses(s *state.State, lost func(state.Ref) bool) (losses []Loss) {
	hit := func(r state.Record) bool { return lost(r.Body) || slices.ContainsFunc(s.Bodies.Parts(r), lost) }
	counts := map[state.QueueID]int{}
	s.EachRecord(func(id state.QueueID, r state.Record) {
		if hit(r) {
			counts[id]++
		}
	})
	for _, id := range slices.Sorted(maps.Keys(counts)) {
		losses = append(losses, lossAt(s.Queues.Address(id), message.Destination{}, counts[id]))
	}
	rows := map[Loss]int{} // the index in losses for each origin and target
	for _, backlog := range s.Outboxes.Backlogs() {
		for entry := range s.Outboxes.Entries(backlog.Route, 0) {
			if row := lossAt(entry.Origin, backlog.Destination, 0); hit(entry.Record) {
				if _, listed := rows[row]; !listed {
					rows[row], losses = len(losses), append(losses, row)
				}
				losses[rows[row]].Messages++
			}
		}
	}
	return losses
}
