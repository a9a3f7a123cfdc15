package state

import (
	"encoding/binary"

	"github.com/quoratemq/quorate/fsm/codec"
)

// A summary is an entry without the message bytes that applying it did not read, so a restart can replay it without
// reading the bodies. It is a version byte, the entry's size, and then pieces with their lengths, each followed by the
// length of a gap.
const summaryVersion = 1

const (
	// flagBytes is how much of a stored message tells whether it is transient or packed.
	flagBytes = 2
	// maxEntrySize is above the size of any entry.
	maxEntrySize = 16 << 20
)

// unread is a message, or a part of one, in the entry that was applied last.
type unread struct {
	offset, length uint32
	extent         readExtent
}

// readExtent says how much of a message's start may have been read all the same.
type readExtent uint8

const (
	readNothing readExtent = iota
	readFlags
	readHeaders // with the size that a packed body states
)

func (bs *Bodies) noteUnread(ref Ref, extent readExtent) {
	bs.unread = append(bs.unread, unread{offset: ref.Offset, length: ref.Length, extent: extent})
}

// AppendSummary appends the summary of entry, which must be the one that was applied last.
func (bs *Bodies) AppendSummary(dst, entry []byte) []byte {
	dst = codec.AppendCount(append(dst, summaryVersion), len(entry))
	done := 0
	for _, u := range bs.unread {
		start, end := int(u.offset), int(u.offset+u.length)
		if start += bs.lengthRead(entry[start:end], u.extent); start < end {
			dst = codec.AppendCount(codec.AppendBytes(dst, entry[done:start]), end-start)
			done = end
		}
	}
	return codec.AppendCount(codec.AppendBytes(dst, entry[done:]), 0)
}

func (bs *Bodies) lengthRead(stored []byte, extent readExtent) int {
	switch extent {
	case readNothing:
		return 0
	case readFlags:
		return flagBytes
	}
	err := bs.scratch.Decode(stored)
	head := len(stored) - len(bs.scratch.Body)
	bs.scratch.Body = nil // so that the entry can be freed
	switch {
	case err != nil:
		return len(stored)
	case bs.scratch.Packed:
		return head + binary.MaxVarintLen64 + 1
	}
	return head
}

// ExpandSummary returns an entry that has the same effect as the summarized one, on the state to which that was
// applied. It reports false for a summary that it cannot read.
func ExpandSummary(summary []byte) ([]byte, bool) {
	r := codec.NewReader(summary)
	version, size := r.Byte(), r.Uint()
	if version != summaryVersion || size > maxEntrySize {
		return nil, false
	}
	entry, done := make([]byte, size), uint64(0)
	for r.Len() > 0 {
		piece, gap := r.Bytes(), uint64(r.Uint32())
		if done+uint64(len(piece))+gap > size {
			return nil, false
		}
		done += uint64(copy(entry[done:], piece)) + gap
	}
	return entry, r.Err() == nil && done == size
}
