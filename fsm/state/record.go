package state

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// Ref locates bytes inside a Raft entry. It is the same on every replica.
type Ref struct {
	Index          uint64
	Offset, Length uint32
}

// position orders the bodies in the log. No entry is as long as maxEntrySize.
func (ref Ref) position() uint64 { return ref.Index*maxEntrySize + uint64(ref.Offset) }

func (ref *Ref) code(f *codec.Coder) { f.Fields(&ref.Index, &ref.Offset, &ref.Length) }

func compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Length, b.Length))
}

// SortKey is a message's position in its queue: lower leaves first. Its top four bits are the priority level, and the
// rest is a serial that is unique in the partition.
type SortKey uint64

const (
	// Priorities is the number of JMS priorities.
	Priorities = 10

	levelShift = 60
)

func sortKeyOf(priority uint8, serial uint64) SortKey {
	return SortKey(uint64(Priorities-1-priority)<<levelShift | serial)
}

// LevelStart returns the lowest SortKey of a priority level. Level 0 is the highest priority.
func LevelStart(level int) SortKey { return SortKey(level) << levelShift }

// Level returns the priority level.
func (p SortKey) Level() int { return int(p >> levelShift) }

// Serial returns the order of arrival, whatever the priority.
func (p SortKey) Serial() uint64  { return uint64(p) & (1<<levelShift - 1) }
func (p SortKey) priority() uint8 { return uint8(Priorities - 1 - p.Level()) }

// OrderKey implements ordered.Item.
func (p SortKey) OrderKey() ordered.Key { return ordered.Key{Minor: uint64(p)} }

// Record is all that the state knows of a message in one queue. It holds no
// pointer, so the garbage collector never scans a backlog.
type Record struct {
	SortKey SortKey
	// Body is the stored message, or its first part if it is chunked.
	Body Ref
	// Fingerprint stands in for the message ID when an acknowledgement comes late.
	Fingerprint uint64
	// Expires is in epoch milliseconds; zero means never.
	Expires int64
	// Group is a hash of JMSXGroupID; zero means none.
	Group uint32
	// Deliveries counts the times that an application may have seen the message.
	Deliveries uint16
	// Failures counts the deliveries that ended in Failed, up to 255.
	Failures uint8
	flags    uint8
}

const (
	// flagChunked marks a record whose further parts are in Bodies.chunked.
	flagChunked = 1 << iota
	// flagReturned marks a record that has an entry in its queue's returned index.
	flagReturned
	// flagTransient marks a message that is not persistent.
	flagTransient
	// flagNoted marks a record whose topic is in Bodies.topicNotes.
	flagNoted
)

// Transient reports whether the message is not persistent.
func (r Record) Transient() bool { return r.flags&flagTransient != 0 }

// OrderKey implements ordered.Item.
func (r Record) OrderKey() ordered.Key { return r.SortKey.OrderKey() }

// append grows dst once and not for each field, since a snapshot has millions of records.
func (r *Record) append(dst []byte) []byte {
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

func readRecord(r *codec.Reader) Record {
	level, serial := int(r.Byte()), r.Uint()
	if level >= Priorities || serial >= 1<<levelShift {
		r.Fail("bad sort key")
	}
	return Record{
		SortKey: LevelStart(level) + SortKey(serial), Body: Ref{Index: r.Uint(), Offset: r.Uint32(), Length: r.Uint32()},
		Fingerprint: r.Word(), Expires: r.Int(),
		Group: r.Uint32(), Deliveries: uint16(r.Uint()), Failures: r.Byte(), flags: r.Byte(),
	}
}

// queuedRecord is a record that is kept outside its queue's ready list: in the schedule, or in a transaction.
type queuedRecord struct {
	due    int64
	queue  QueueID
	record Record
}

func (m queuedRecord) OrderKey() ordered.Key {
	return ordered.Key{Major: uint64(m.due), Minor: uint64(m.record.SortKey)}
}

func (m *queuedRecord) append(dst []byte) []byte {
	return m.record.append(codec.AppendUint(codec.AppendInt(dst, m.due), uint64(m.queue)))
}

func readQueuedRecord(r *codec.Reader) queuedRecord {
	return queuedRecord{due: r.Int(), queue: QueueID(r.Uint()), record: readRecord(r)}
}
