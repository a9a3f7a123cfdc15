package state

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// A snapshot is a version byte and then frames, each a varint length and its
// bytes. The first holds all but the long lists. Those follow in frames of up
// to frameItems items, each list ended by an empty frame: every queue's ready
// records, the schedule, every outbox, every destination's duplicate keys.
// From version 2 on, a last frame holds the tagged sections. Equal states give equal bytes.
const frameItems = 1024

// Snapshot is the state at one moment. Taking it does not copy the backlog.
type Snapshot struct {
	version  format.Version
	head     []byte
	sections []byte
	headRefs []Ref
	ready    []ordered[Record]
	schedule ordered[scheduled]
	outboxes []ordered[OutboxEntry]
	keys     []iter.Seq[remembered]
}

// Snapshot captures the state. Entries may be applied while the result is in use.
func (s *State) Snapshot() *Snapshot {
	w := headWriter{}
	w.state(s)
	snap := &Snapshot{
		version: max(s.entryVersion, format.V2), head: w.data, headRefs: w.refs, schedule: s.schedule.freeze(),
		sections: codec.AppendSections(nil, sections, s),
	}
	for _, q := range sorted(s.queues) {
		snap.ready = append(snap.ready, q.ready.freeze())
	}
	for _, box := range sortedBy(s.outboxes, compareRoutes) {
		snap.outboxes = append(snap.outboxes, box.letters.freeze())
	}
	for _, p := range sortedBy(s.policies, compareDestinations) {
		snap.keys = append(snap.keys, p.keys.freeze())
	}
	return snap
}

// Refs returns all that EachRef yields.
func (snap *Snapshot) Refs() []Ref { return slices.Collect(snap.EachRef) }

// EachRef yields every part of the log that the snapshot points into, in no order and with repeats.
func (snap *Snapshot) EachRef(yield func(Ref) bool) {
	for _, ref := range snap.headRefs {
		if !yield(ref) {
			return
		}
	}
	for i := range snap.ready {
		for _, b := range snap.ready[i].blocks {
			for n := range b.items {
				if !yield(b.items[n].Body) {
					return
				}
			}
		}
	}
	for m := range snap.schedule.all() {
		if !yield(m.record.Body) {
			return
		}
	}
	for i := range snap.outboxes {
		for d := range snap.outboxes[i].all() {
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
	writeFrame(w, snap.head)
	var frame []byte
	for i := range snap.ready {
		frame = writeRecords(w, &snap.ready[i], frame[:0])
	}
	writeItems(w, snap.schedule.all(), scheduled.append)
	for i := range snap.outboxes {
		writeItems(w, snap.outboxes[i].all(), OutboxEntry.append)
	}
	for i := range snap.keys {
		writeItems(w, snap.keys[i], remembered.append)
	}
	writeFrame(w, snap.sections)
	return w.Flush()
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

func writeItems[T any](w *bufio.Writer, items iter.Seq[T], appendOne func(T, []byte) []byte) {
	var frame []byte
	n := 0
	for item := range items {
		frame = appendOne(item, frame)
		if n++; n%frameItems == 0 {
			writeFrame(w, frame)
			frame = frame[:0]
		}
	}
	if len(frame) > 0 {
		writeFrame(w, frame)
	}
	writeFrame(w, nil)
}

// writeRecords is writeItems without the copies and indirect calls, which take
// most of a backlog's time. It returns the buffer that it was given.
func writeRecords(w *bufio.Writer, records *ordered[Record], frame []byte) []byte {
	n := 0
	for _, b := range records.blocks {
		for i := range b.items {
			frame = appendRecord(frame, &b.items[i])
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
	return frame
}

func (ref Ref) append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, ref.Index), uint64(ref.Offset)), uint64(ref.Length))
}

func compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Length, b.Length))
}

func (r Record) append(dst []byte) []byte { return appendRecord(dst, &r) }

// appendRecord makes room once, since a snapshot has millions.
func appendRecord(dst []byte, r *Record) []byte {
	const longest = 3 + 8 + 7*binary.MaxVarintLen64
	start := len(dst)
	dst = slices.Grow(dst, longest)
	p := (*[longest]byte)(dst[start : start+longest])
	put := func(n int, v uint64) int {
		for ; v >= 0x80; n, v = n+1, v>>7 {
			p[n] = byte(v) | 0x80
		}
		p[n] = byte(v)
		return n + 1
	}
	p[0] = byte(r.SortKey.Level())
	n := put(put(put(put(1, r.SortKey.Serial()), r.Body.Index), uint64(r.Body.Offset)), uint64(r.Body.Length))
	binary.BigEndian.PutUint64(p[n:], r.Fingerprint)
	n = put(put(put(n+8, uint64(r.Expires<<1^r.Expires>>63)), uint64(r.Group)), uint64(r.Deliveries))
	p[n], p[n+1] = r.Failures, r.flags
	return dst[:start+n+2]
}

func (m scheduled) append(dst []byte) []byte {
	return m.record.append(codec.AppendUint(codec.AppendInt(dst, m.due), uint64(m.queue)))
}

func (d OutboxEntry) append(dst []byte) []byte {
	dst = d.Record.append(d.Origin.append(codec.AppendInt(append(codec.AppendUint(dst, d.Position), byte(d.Reason)), d.At)))
	return codec.AppendInt(codec.AppendUint(dst, uint64(d.Job)), d.Due)
}

func (d digest) append(dst []byte) []byte {
	return codec.AppendWord(codec.AppendWord(dst, d.high), d.low)
}

func (k remembered) append(dst []byte) []byte {
	return codec.AppendInt(k.digest.append(dst), k.at)
}

func (k stagedKey) append(dst []byte) []byte {
	dst = codec.AppendCount(codec.AppendCount(k.keys.configured.append(appendDestination(dst, k.destination)), k.first), k.copies)
	return k.keys.given.append(dst)
}
