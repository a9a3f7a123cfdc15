package partition

import (
	"bytes"
	"errors"
	"sync"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/storage"
)

// This file makes a Stream's deliveries. The stream keeps no list of them, only a cursor for each consumer that has
// some. Each batch takes them from the state, under the same hold of the mutex in which it takes all results. So:
//
//   - A node that reads slowly costs the leader one cursor for each consumer.
//   - A node that has asked to return messages can discard deliveries until it has that command's result.
//     Those that follow the result were made after the command.
//   - An event that must follow all of a consumer's deliveries belongs at the end of takeTurn, as the PositionEvent does.

const (
	// BatchBytes is where a batch takes no further turn.
	BatchBytes = 512 << 10
	// EventBytes is what a delivery counts there besides its new bytes.
	EventBytes = 128
	// entryBytes is added for each change of log entry, which may mean a read from the disk.
	entryBytes = 8 << 10
	// turnBytes is where one consumer's turn ends.
	turnBytes = 64 << 10
	// A repeated body that is not Shared is still copied for each consumer, which counts as this share of its size.
	repeatShare = 16
	// maxUnread is how many times BatchBytes may be on their way to a node.
	maxUnread = 8

	// pinnedEntries is how many log entries a batch may keep in memory. It copies the bodies that are in further ones.
	pinnedEntries = 4
	// batchUnpacked bounds what a node unpacks when a batch arrives. It fetches the rest when it needs them.
	batchUnpacked = 8 << 20
)

// cursor is where a consumer's unsent deliveries begin.
type cursor struct {
	sent    uint64 // the number of the last delivery that the node has been sent
	cold    bool   // its queue has more messages than it may keep in memory
	drained uint64 // the drain to answer after them, or zero
}

// unsentDeliveries has the consumers that have deliveries to be sent, in the order of their turns.
// The partition's mutex guards it.
type unsentDeliveries struct {
	cursors map[uint64]cursor
	// A consumer is busy once it has needed more than one turn. The busy ones share half of each batch, or all that
	// is left, so a consumer with one message does not wait for a turn of each of them.
	fresh, busy fifo.Queue[uint64]
}

// add reports false, and does nothing, if the consumer has a cursor.
func (u *unsentDeliveries) add(consumer uint64, c cursor) bool {
	if _, has := u.cursors[consumer]; has {
		return false
	}
	u.cursors[consumer] = c
	u.fresh.Push(consumer)
	return true
}

// deliveryBatch is what a Stream knows of the batch that it is making, or has just returned.
type deliveryBatch struct {
	// first has the event in which each body first appears. It is used only if there are several consumers.
	first    map[state.Ref]int
	several  bool
	lastCold uint64          // the entry that the latest cold body was in
	decoded  message.Message // is used again for each packed message

	mu     sync.Mutex // guards the rest, for close
	memory *memory.Holder
	closed bool
}

// count says how much memory the batch takes. It does not wait for it: a batch is small, and results would wait too.
func (b *deliveryBatch) count(size int) {
	if size == 0 && b.memory.Held() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.memory.Release(b.memory.Held()); !b.closed {
		b.memory.Force(size)
	}
}

func (b *deliveryBatch) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.memory.Release(b.memory.Held())
}

// takeDeliveries gives consumers turns until the batch is full. It needs the partition's mutex.
func (s *Stream) takeDeliveries(events []Event) []Event {
	u := &s.unsent
	clear(s.batch.first)
	s.batch.several = len(u.cursors) > 1
	for fresh, busy := 0, 0; len(u.cursors) > 0 && fresh+busy < BatchBytes; {
		turns, spent := &u.fresh, &fresh
		if u.fresh.Len() == 0 || u.busy.Len() > 0 && fresh >= BatchBytes/2 {
			turns, spent = &u.busy, &busy
		}
		var cost int
		events, cost = s.takeTurn(events, turns.Pop())
		*spent += cost
	}
	if len(events) == 0 && len(u.cursors) > 0 { // none of those consumers had anything left
		watch.Wake(s.ready)
	}
	return events
}

// takeTurn appends a consumer's next deliveries, and returns how much of the batch they take.
func (s *Stream) takeTurn(events []Event, consumer uint64) (_ []Event, cost int) {
	st, key := s.leader.state, state.ConsumerKey{Session: s.session, ID: consumer}
	c := s.unsent.cursors[consumer]
	// The turn counts repeated bodies in full, so that the turns of a topic's subscribers end at the same message.
	turn, entry := 0, uint64(0)
	for h := range st.Consumers.Unacked(key, c.sent) {
		if turn >= turnBytes {
			s.unsent.cursors[consumer] = c
			s.unsent.busy.Push(consumer)
			return events, cost
		}
		first := h.Record.Body
		e := Event{
			Kind: DeliveryEvent, Consumer: consumer, Position: h.Position, Deliveries: uint32(h.Record.Deliveries), Suspicion: h.Record.Suspicion(),
			Body: BodyRef{First: first, Size: first.Length + uint32(bodyOf(st, h.Record).restSize()), Cold: c.cold},
		}
		size := int(first.Length)
		if first.Index != entry {
			size, entry = size+entryBytes, first.Index
		}
		turn += size + EventBytes
		if e.Repeats = s.batch.repeats(first, len(events)); e.Repeats > 0 {
			size = int(first.Length) / repeatShare
			if e.Body.Shared() {
				size = 0
			}
		}
		events, cost, c.sent = append(events, e), cost+size+EventBytes, h.Number
	}
	delete(s.unsent.cursors, consumer)
	// Deliveries that ended before they were sent would otherwise count against the consumer's credit.
	if view, ok := st.Consumers.View(key); ok && view.Delivered.Number > c.sent {
		events = append(events, Event{Kind: PositionEvent, Consumer: consumer, Position: view.Delivered})
	}
	if c.drained != 0 {
		events = append(events, Event{Kind: DrainedEvent, Consumer: consumer, Sequence: c.drained})
	}
	return events, max(cost, EventBytes)
}

// repeats returns Event.Repeats for the event at an index of the batch.
func (b *deliveryBatch) repeats(body state.Ref, index int) int {
	if !b.several {
		return 0
	}
	if first, seen := b.first[body]; seen {
		return index - first
	}
	b.first[body] = index
	return 0
}

// readBodies completes a batch's deliveries. It reads each body once, and of a large one only the first part.
func (s *Stream) readBodies(events []Event) error {
	size := 0
	for i := range events {
		if e := &events[i]; e.Repeats == 0 {
			size += int(e.Body.First.Length)
		}
	}
	s.batch.count(size)
	reader := s.leader.config.Store.Bodies()
	entry, entries, unpacked := uint64(0), 0, 0
	for i := range events {
		e := &events[i]
		if e.Kind != DeliveryEvent {
			continue
		} else if e.Repeats > 0 {
			same := &events[i-e.Repeats]
			e.Kind, e.Body, e.Data = same.Kind, same.Body, same.Data
			continue
		}
		data, err := s.leader.bodies.checked(reader.ReadBody(storage.Ref(e.Body.First)))
		if errors.Is(err, storage.ErrBodyGone) {
			e.Kind = PositionEvent // the delivery has ended since it was taken
			continue
		} else if err != nil {
			return err
		}
		if e.Body.First.Index != entry {
			entry, entries = e.Body.First.Index, entries+1
			s.evictCold(e.Body)
		}
		if message.Packed(data) {
			e.Body.Unpacked = s.batch.unpackedSize(data)
		}
		if e.Body.large() || e.Body.Unpacked >= sharedBytes && unpacked >= batchUnpacked {
			continue
		}
		if e.Data, unpacked = data, unpacked+int(e.Body.Unpacked); entries > pinnedEntries {
			e.Data = bytes.Clone(data)
		}
	}
	return nil
}

// unpackedSize returns BodyRef.Unpacked for a packed message's first part, or zero if it cannot be unpacked.
func (b *deliveryBatch) unpackedSize(first []byte) (size uint32) {
	if m := &b.decoded; m.Decode(first) == nil && m.PackedSize() <= message.MaxBodySize {
		size = uint32(len(first) - len(m.Body) + m.PackedSize())
	}
	b.decoded.Body = nil
	return size
}

// evictCold follows a read from a queue that is over its max_in_memory, so that such reads do not
// fill the cache. The latest entry stays, since the next message is likely to be in it.
func (s *Stream) evictCold(b BodyRef) {
	if b.Cold && b.First.Index != s.batch.lastCold {
		s.leader.config.Store.Evict(s.batch.lastCold)
		s.batch.lastCold = b.First.Index
	}
}
