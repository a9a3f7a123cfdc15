package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// StripData returns a command without its message data, if it has any. A leader
// whose partition is short of disk logs this in the command's place. The send
// then ends in NoSpace on every replica and in its turn, so that numbering,
// transfers and transactions see it fail as they see any other refusal.
func StripData(command []byte) []byte {
	if command[0] != kindSend && command[0] != kindChunk {
		return command
	}
	handle, decoded, err := DecodeCommand(command)
	if err != nil {
		return command[:1] // just as malformed
	}
	if send, ok := decoded.(*Send); ok {
		send.NoSpace, send.Data = true, nil
		return AppendCommand(nil, handle, send)
	}
	return AppendCommand(nil, handle, new(Chunk))
}

// lacksData reports whether any of a message's chunks was refused.
func lacksData(parts []Ref) bool {
	return slices.ContainsFunc(parts, func(part Ref) bool { return part.Length == 0 })
}

// Usage counts the messages in all queues, subscriptions and outboxes. One that several hold counts for each.
func (s *State) Usage() (messages, bytes int64) {
	for _, q := range s.queues {
		messages, bytes = messages+int64(q.depth), bytes+int64(q.bytes)
	}
	for _, box := range s.outboxes {
		messages, bytes = messages+int64(box.letters.count), bytes+int64(box.bytes)
	}
	return messages, bytes
}

// LeastStored is a lower bound on the bytes of live bodies. Subscriptions may share theirs, so only the largest counts.
func (x *Queues) LeastStored() int64 {
	s := (*State)(x)
	var queued, subscribed uint64
	for _, q := range s.queues {
		if q.subscription == nil {
			queued += q.bytes
		} else {
			subscribed = max(subscribed, q.bytes)
		}
	}
	return int64(queued + subscribed)
}

// DuplicateKeys counts the keys that all destinations remember.
func (x *Policies) DuplicateKeys() (keys int64) {
	s := (*State)(x)
	for _, p := range s.policies {
		keys += int64(p.keys.count)
	}
	return keys
}

// Loss counts the messages of one queue or subscription whose stored bytes are gone.
type Loss struct {
	// Name and Topic are as in QueueStats.
	Name, Topic string
	// Target, unless it is zero, is where they were going. They had left the queue, and waited in an outbox.
	Target   message.Destination
	Messages int
}

// Losses finds the messages that need a part for which lost is true. Those in
// unfinished transactions count for their queue.
func (s *State) Losses(lost func(Ref) bool) []Loss {
	counts := map[QueueID]int{}
	hit := func(r Record) bool { return lost(r.Body) || slices.ContainsFunc(s.Bodies.Parts(r), lost) }
	check := func(queue QueueID, r Record) {
		if hit(r) {
			counts[queue]++
		}
	}
	for m := range s.schedule.all() {
		check(m.queue, m.record)
	}
	for _, tx := range s.unfinished() {
		for _, m := range slices.Concat(tx.sends, tx.acks) {
			check(m.queue, m.record)
		}
	}
	var losses []Loss
	for id, q := range sorted(s.queues) {
		for r := range q.ready.all() {
			check(id, r)
		}
		for _, c := range q.consumers {
			for h := range c.held.all() {
				check(id, h.Record)
			}
		}
		loss := Loss{Name: q.name, Messages: counts[id]}
		if q.subscription != nil {
			loss.Name, loss.Topic = q.subscription.Key, q.subscription.Topic
		}
		losses = append(losses, loss)
	}
	rows := map[Loss]int{} // where in losses each kind of letter is counted
	for route, box := range sortedBy(s.outboxes, compareRoutes) {
		for d := range box.letters.all() {
			if !hit(d.Record) {
				continue
			}
			row := Loss{Name: d.Origin.Destination.Name, Target: route.Destination}
			if d.Origin.Destination.Kind == message.Topic {
				row.Name, row.Topic = d.Origin.Subscription, row.Name
			}
			if _, listed := rows[row]; !listed {
				rows[row], losses = len(losses), append(losses, row)
			}
			losses[rows[row]].Messages++
		}
	}
	return slices.DeleteFunc(losses, func(l Loss) bool { return l.Messages == 0 })
}

// unfinished returns the open and the prepared transactions, in no order.
func (s *State) unfinished() (all []*transaction) {
	for _, tx := range s.prepared {
		all = append(all, tx)
	}
	for _, sess := range s.sessions {
		for _, conn := range sess.connections {
			for _, tx := range conn.open {
				all = append(all, tx)
			}
		}
	}
	return all
}
