package session

import (
	"math"

	"github.com/quoratemq/quorate/fsm/message"
)

// Tag names a delivery. Numbers rise from 1 and are unique in a connection, with one exception: a message that
// comes to the same receiver again after its ack_timeout keeps its tag, so that settling either copy settles it.
// Under a Credit.Window each copy takes a place in the window, and needs a settlement of its own.
type Tag struct {
	Receiver *Receiver
	Number   uint64
}

// delivery returns nil if the tag names nothing, or something that is settled.
func (t Tag) delivery() *delivery {
	if t.Receiver == nil {
		return nil
	}
	return t.Receiver.unsettled.get(t.Number)
}

// Find appends the tag of an unsettled delivery for each message ID, for protocols that settle by ID. Number is zero
// where there is none. IDs need not be unique: the oldest delivery is found first, and a repeated ID finds the next.
// Deliveries that an open transaction has settled are left out, unless inTransactions is set, and then they come first.
func (r *Receiver) Find(tags []Tag, ids []message.ID, inTransactions bool) []Tag {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	u, start := &r.unsettled, len(tags)
	for range ids {
		tags = append(tags, Tag{Receiver: r})
	}
	added := tags[start:]
	if !inTransactions || u.count == u.awaited {
		u.byID.find(u.list, awaited, ids, func(i int, d *delivery) { added[i].Number = d.tag })
		return tags
	}
	new(idIndex).find(u.list, inTransaction, ids, func(i int, d *delivery) { added[i].Number = d.tag })
	var missing []message.ID
	var indexes []int
	for i, tag := range added {
		if tag.Number == 0 {
			missing, indexes = append(missing, ids[i]), append(indexes, i)
		}
	}
	u.byID.find(u.list, awaited, missing, func(i int, d *delivery) { added[indexes[i]].Number = d.tag })
	return tags
}

// Awaits reports whether the client has yet to settle a delivery.
func (r *Receiver) Awaits(number uint64) bool {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	d := r.unsettled.get(number)
	return d != nil && d.stage == awaited
}

// Awaited returns the deliveries that the client has yet to settle, oldest first.
func (r *Receiver) Awaited() []Tag {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	return r.unsettled.appendAwaited(nil, math.MaxUint64)
}
