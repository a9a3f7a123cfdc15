package session

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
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

// awaited is delivery for one that the client has yet to settle.
func (t Tag) awaited() *delivery {
	if d := t.delivery(); d != nil && d.stage == awaited {
		return d
	}
	return nil
}

// Find appends the tag of an unsettled delivery for each message ID, for protocols that settle by ID. Number is zero
// where there is none. IDs need not be unique: the oldest delivery is found first, and a repeated ID finds the next.
// Deliveries that an open transaction has settled are left out, unless inTransactions is set.
func (r *Receiver) Find(tags []Tag, ids []message.ID, inTransactions bool) []Tag {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	start, latest := len(tags), awaited
	if inTransactions {
		latest = inTransaction
	}
	for range ids {
		tags = append(tags, Tag{Receiver: r})
	}
	r.unsettled.find(latest, ids, func(i int, d *delivery) { tags[start+i].Number = d.tag })
	return tags
}

// Awaits reports whether the client has yet to settle a delivery.
func (r *Receiver) Awaits(number uint64) bool {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	return Tag{r, number}.awaited() != nil
}

// Awaited returns the deliveries that the client has yet to settle, oldest first.
func (r *Receiver) Awaited() []Tag {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	return r.unsettled.appendAwaited(nil, math.MaxUint64)
}

// stage says how far a delivery has come. It only rises.
type stage uint8

const (
	awaited       stage = iota // the client has yet to settle it
	inTransaction              // an open transaction has settled it
	settled
)

// delivery is a message that the client has been sent.
type delivery struct {
	id       message.ID
	consumer *consumer
	number   uint64 // among the consumer's
	tag      uint64
	// order numbers the connection's deliveries as tag does, but is above it for one that has come again after a time-out.
	order     uint64
	size      uint32
	priority  uint8
	stage     stage
	repeat    bool // it has been delivered before
	suspicion state.Suspicion
	// timedOut says that it passed its ack_timeout, and its partition has taken it back.
	timedOut bool
	// extra says that it only stands for the answer to a second copy; see addExtra.
	extra bool
	clock *ackClock // nil until its session has a receiver with an ack_timeout
	// tx has accepted it, if set.
	tx *Transaction
}

func (d *delivery) receiver() *Receiver { return d.consumer.receiver }

func (d *delivery) isSettled() bool { return d.stage == settled }

// ended reports whether its partition no longer holds it for the client.
func (d *delivery) ended() bool { return d.stage == settled || d.timedOut }

// unsettled is a receiver's deliveries, which it finds by tag and by message ID.
type unsettled struct {
	footprint *footprint // counts them, unless it is nil
	// list is in the order of tags. Settled deliveries stay until they are the greater part.
	list []*delivery
	// No delivery before firstAwaited is awaited. next is where the last search by tag ended, since clients mostly settle in order.
	firstAwaited, next int
	byID               [settled]idIndex // one for each stage, which also has the deliveries of earlier stages
	// extras has, by the tag that the client was given, the deliveries from addExtra.
	extras map[uint64][]*delivery
	// count leaves out the settled ones. The other two count only those that are awaited.
	count, awaited, awaitedBytes int

	// These are for unseen. accepted has the latest accepted order of each priority.
	accepted     [state.Priorities]uint64
	lastAccepted *delivery // by a transaction

	// acceptedAt is when a topic's message was last accepted; see endIfStuck.
	acceptedAt time.Time
}

func (u *unsettled) add(d *delivery) {
	if u.footprint != nil {
		u.footprint.addRecord()
	}
	u.list = append(u.list, d)
	u.count, u.awaited, u.awaitedBytes = u.count+1, u.awaited+1, u.awaitedBytes+int(d.size)
}

// addExtra is for a delivery that has timed out and is sent again under its tag, to a client that answers every copy.
// The first answer settles the message. The extra takes the second, and until then it counts towards the window.
func (u *unsettled) addExtra(d *delivery, ownTag uint64) {
	extra := &delivery{id: d.id, consumer: d.consumer, number: d.number, tag: ownTag, order: ownTag, size: d.size, timedOut: true, extra: true}
	if u.extras == nil {
		u.extras = map[uint64][]*delivery{}
	}
	u.extras[d.tag] = append(u.extras[d.tag], extra)
	u.add(extra)
}

// get returns the delivery with a tag, or nil if that is unknown or settled.
func (u *unsettled) get(tag uint64) *delivery {
	i, found := u.next, u.next < len(u.list) && u.list[u.next].tag == tag
	if !found {
		i, found = slices.BinarySearchFunc(u.list, tag, func(d *delivery, tag uint64) int { return cmp.Compare(d.tag, tag) })
	}
	if found && u.list[i].stage != settled {
		u.next = i + 1
		return u.list[i]
	}
	for _, extra := range u.extras[tag] {
		if extra.stage != settled {
			return extra
		}
	}
	return nil
}

// advance moves a delivery on to a later stage, unless it is there already.
func (u *unsettled) advance(d *delivery, to stage) {
	if d.stage >= to {
		return
	}
	if d.stage == awaited {
		u.awaited, u.awaitedBytes = u.awaited-1, u.awaitedBytes-int(d.size)
	}
	if d.stage = to; to == settled {
		if u.count--; u.footprint != nil {
			u.footprint.removeRecord()
		}
	}
	if u.count == 0 || len(u.list) > 2*u.count+64 {
		u.list = slices.DeleteFunc(u.list, (*delivery).isSettled)
		u.firstAwaited, u.next, u.byID = 0, 0, [settled]idIndex{}
		maps.DeleteFunc(u.extras, func(tag uint64, _ []*delivery) bool { return u.get(tag) == nil })
	}
	if d.clock != nil {
		d.receiver().session.ackTimer.noteReached(d)
	}
}

// accept is advance for a delivery that the application has consumed.
func (u *unsettled) accept(d *delivery, to stage) {
	u.accepted[d.priority] = max(u.accepted[d.priority], d.order)
	if d.receiver().queue == "" {
		u.acceptedAt = time.Now()
	}
	if u.advance(d, to); to == inTransaction {
		u.lastAccepted = d
	}
}

// all returns the deliveries in the order of their tags.
func (u *unsettled) all() []*delivery {
	return slices.DeleteFunc(slices.Clone(u.list), (*delivery).isSettled)
}

// appendAwaited appends the tags of the awaited deliveries, up to a number.
func (u *unsettled) appendAwaited(tags []Tag, upTo uint64) []Tag {
	for u.firstAwaited < len(u.list) && u.list[u.firstAwaited].stage != awaited {
		u.firstAwaited++
	}
	for _, d := range u.list[u.firstAwaited:] {
		if d.tag > upTo {
			break
		} else if d.stage == awaited {
			tags = append(tags, Tag{d.receiver(), d.tag})
		}
	}
	return tags
}

// oldest returns the oldest awaited delivery of a message ID, or nil.
func (u *unsettled) oldest(id message.ID) (found *delivery) {
	u.find(awaited, []message.ID{id}, func(_ int, d *delivery) { found = d })
	return found
}

// unseen returns the deliveries that a closing receiver's application has not seen, and those of which that
// cannot be told. A client's buffer hands out the highest priority first, so its last message speaks only for some
// of the others. lazy says that the application may have seen a message without accepting it or naming it last.
func (u *unsettled) unseen(seen Seen, lazy bool) (unseen, uncertain []*delivery) {
	named := map[*delivery]bool{}
	var last *delivery
	for _, tag := range seen.Tags {
		last = u.get(tag.Number)
		named[last] = true
	}
	// After a rollback a client still names the message that it saw last, though
	// the copy that it holds by then is an unseen redelivery.
	if old := u.lastAccepted; !seen.Exact && last != nil && old != nil && old.stage == settled && old.id == last.id {
		named, last = nil, nil
	}
	for _, d := range u.all() {
		switch {
		case d.stage != awaited || named[d]:
		case seen.Exact:
			unseen = append(unseen, d)
		case d.order < u.accepted[d.priority]:
		case last == nil || d.order > last.order && d.priority <= last.priority:
			unseen = append(unseen, d)
		case d.order < last.order && d.priority >= last.priority:
		case lazy:
			uncertain = append(uncertain, d)
		default:
			unseen = append(unseen, d)
		}
	}
	return unseen, uncertain
}

// idIndex finds deliveries by message ID. Clients mostly
// ask in the order of delivery, so it indexes only those that a search has to pass.
type idIndex struct {
	// passed has each ID's deliveries, oldest first: clients choose IDs, so any number can have the same.
	passed map[message.ID][]*delivery
	// next is the first in the list that is not indexed.
	next int
}

// find calls found for each ID that has a delivery no further than the stage latest. An ID that is repeated gets the next oldest.
func (u *unsettled) find(latest stage, ids []message.ID, found func(i int, d *delivery)) {
	x, list := &u.byID[latest], u.list
	for x.next < len(list) && list[x.next].stage > latest {
		x.next++
	}
	rest, inOrder := list[x.next:], len(ids) <= len(list)-x.next
	for i := 0; inOrder && i < len(ids); i++ {
		inOrder = rest[i].id == ids[i] && rest[i].stage <= latest && len(x.passed[ids[i]]) == 0
	}
	if inOrder {
		for i := range ids {
			found(i, rest[i])
		}
		return
	}
	if x.passed == nil {
		x.passed = map[message.ID][]*delivery{}
	}
	used := map[message.ID]int{}
	for i, id := range ids {
		for n, done := used[id], false; !done; {
			switch same := x.passed[id]; {
			case n == len(same) && x.next == len(list):
				done = true
			case n == len(same):
				d := list[x.next]
				x.passed[d.id], x.next = append(x.passed[d.id], d), x.next+1
			case same[n].stage <= latest:
				used[id], done = n+1, true
				found(i, same[n])
			case n == 0:
				x.passed[id] = same[1:] // so that no later search passes it again
			default:
				n++
			}
		}
	}
}
