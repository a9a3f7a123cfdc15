package state

import (
	"bufio"
	"crypto/sha256"
	"io"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// A snapshot is a version byte and then frames, each a varint length and its
// bytes. The first holds all but the long lists. Those follow in frames of up
// to frameItems items, each list ended by an empty frame: every queue's ready
// records, the schedule, every outbox, every destination's duplicate keys.
// From version 2 on, a frame with the tagged sections follows, and then a list for each settlement. Equal states give equal bytes.
const frameItems = 1024

// Snapshot is the state at one moment. Taking it does not copy the backlog.
type Snapshot struct {
	version     format.Version
	head        []byte
	gaps        []headGap
	sections    []byte
	headRefs    []Ref
	ready       []ordered.Set[Record]
	schedule    ordered.Set[queuedRecord]
	outboxes    []outbox // of which only the entries and their numbering count
	settlements []settlement
	keys        []iter.Seq[[]dedup.Entry]
}

// Snapshot captures the state. Entries may be applied while the result is in use.
func (s *State) Snapshot() *Snapshot {
	head := headCoder{Coder: new(codec.Coder), s: s}
	head.state()
	snap := &Snapshot{
		version: max(s.env.version, format.V2), head: head.Out, gaps: head.gaps, headRefs: head.refs, schedule: s.store.schedule.Freeze(),
		sections: codec.Append(nil, codec.Sections(sections, s)), ready: make([]ordered.Set[Record], len(head.queues)),
	}
	for i, q := range head.queues {
		snap.ready[i] = q.ready.Freeze()
		for _, st := range q.settlements {
			snap.settlements = append(snap.settlements, settlement{deliveries: st.deliveries.Freeze(), acks: st.acks})
		}
	}
	for _, box := range sortedBy(s.Outboxes.byRoute, compareRoutes) {
		snap.outboxes = append(snap.outboxes, outbox{entries: box.entries.Freeze(), withdrawn: box.withdrawn})
	}
	for _, p := range sortedBy(s.Policies.byDestination, message.Destination.Compare) {
		snap.keys = append(snap.keys, p.keys.Freeze())
	}
	return snap
}

// EachRef yields every part of the log that the snapshot points into, in no order and with repeats.
func (snap *Snapshot) EachRef(yield func(Ref) bool) {
	for _, ref := range snap.headRefs {
		if !yield(ref) {
			return
		}
	}
	held := slices.Clone(snap.settlements)
	for _, gap := range snap.gaps {
		held = append(held, gap.settlement)
	}
	for i := range held {
		for r := range held[i].records() {
			if !yield(r.Body) {
				return
			}
		}
	}
	for i := range snap.ready {
		for records := range snap.ready[i].Blocks() {
			for n := range records {
				if !yield(records[n].Body) {
					return
				}
			}
		}
	}
	for m := range snap.schedule.All() {
		if !yield(m.record.Body) {
			return
		}
	}
	for i := range snap.outboxes {
		for d := range snap.outboxes[i].entries.All() {
			if !yield(d.Record.Body) {
				return
			}
		}
	}
}

// Write writes the snapshot for Restore.
func (snap *Snapshot) Write(out io.Writer) error {
	// A bufio.Writer's first error sticks, so Flush reports it.
	w := bufio.NewWriter(out)
	_ = w.WriteByte(byte(snap.version))
	writeFrame(w, snap.wholeHead())
	var frame []byte
	for i := range snap.ready {
		frame = writeList(w, frame, snap.ready[i].Blocks(), (*Record).append)
	}
	frame = writeList(w, frame, snap.schedule.Blocks(), (*queuedRecord).append)
	for i := range snap.outboxes {
		frame = writeList(w, frame, oneByOne(snap.outboxes[i].from(0)), (*OutboxEntry).append)
	}
	for i := range snap.keys {
		frame = writeList(w, frame, snap.keys[i], (*dedup.Entry).Append)
	}
	writeFrame(w, snap.sections)
	for i := range snap.settlements {
		frame = writeList(w, frame, oneByOne(snap.settlements[i].records()), (*Record).append)
	}
	return w.Flush()
}

// headGap is the items of a list in the first frame that a client can make long: a consumer's deliveries, or a
// transaction's sends or acknowledgements. They are encoded when the snapshot is written, while nobody waits.
type headGap struct {
	at int // in the head
	settlement
}

func (snap *Snapshot) wholeHead() (head []byte) {
	copied := 0
	for _, gap := range snap.gaps {
		head, copied = append(head, snap.head[copied:gap.at]...), gap.at
		for u := range gap.deliveries.All() {
			head = codec.AppendInt(u.Record.append(u.Append(head)), u.At)
		}
		for i := range gap.acks {
			head = gap.acks[i].append(head)
		}
	}
	return append(head, snap.head[copied:]...)
}

// oneByOne turns items into blocks of one, each valid until the next.
func oneByOne[T any](items iter.Seq[T]) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		block := make([]T, 1)
		for block[0] = range items {
			if !yield(block) {
				return
			}
		}
	}
}

// DistinctRefs returns what EachRef yields, in the log's order and without repeats.
func (snap *Snapshot) DistinctRefs() []Ref {
	return slices.Compact(slices.SortedFunc(snap.EachRef, compareRefs))
}

// Digest is equal on two replicas exactly when their states are.
func (snap *Snapshot) Digest() [sha256.Size]byte {
	hash := sha256.New()
	_ = snap.Write(hash) // a hash never fails
	return [sha256.Size]byte(hash.Sum(nil))
}

func writeFrame(w *bufio.Writer, frame []byte) {
	_, _ = w.Write(codec.AppendCount(w.AvailableBuffer(), len(frame)))
	_, _ = w.Write(frame)
}

// writeList writes the items of one long list. It takes them in blocks and by pointer, because copies would take most
// of the time for a large backlog. frame is a buffer to use again, and so is the result.
func writeList[T any](w *bufio.Writer, frame []byte, blocks iter.Seq[[]T], appendOne func(*T, []byte) []byte) []byte {
	n := 0
	for items := range blocks {
		for i := range items {
			frame = appendOne(&items[i], frame)
			if n++; n%frameItems == 0 {
				writeFrame(w, frame)
				frame = frame[:0]
			}
		}
	}
	if len(frame) > 0 {
		writeFrame(w, frame)
	}
	writeFrame(w, nil)
	return frame[:0]
}
