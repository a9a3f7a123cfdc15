package state

import (
	"encoding/binary"

	"github.com/quoratemq/quorate/fsm/codec"
)

// An outline is an entry less the message bytes that applying it did not read.
// It is a version byte, the entry's size, and then pieces with their lengths,
// each followed by the length of a gap.
const outlineVersion = 1

const (
	// flagBytes is how much of a stored message tells whether it is transient or packed.
	flagBytes = 2
	// maxOutlined is above the size of any entry.
	maxOutlined = 16 << 20
)

// unread is a message, or a part of one, in the entry that was applied last.
type unread struct {
	offset, length uint32
	extent         readExtent
}

// readExtent says how much of its start may have been read all the same.
type readExtent uint8

const (
	readNothing readExtent = iota
	readFlags
	readHead // with the size that a packed body states
)

func (s *State) noteUnread(ref Ref, extent readExtent) {
	s.unread = append(s.unread, unread{offset: ref.Offset, length: ref.Length, extent: extent})
}

// AppendSummary appends the outline of entry, which must be the one that was applied last.
func (x *Bodies) AppendSummary(dst, entry []byte) []byte {
	s := (*State)(x)
	dst = codec.AppendCount(append(dst, outlineVersion), len(entry))
	done := 0
	for _, u := range s.unread {
		start, end := int(u.offset), int(u.offset+u.length)
		if start += s.lengthRead(entry[start:end], u.extent); start < end {
			dst = codec.AppendCount(codec.AppendBytes(dst, entry[done:start]), end-start)
			done = end
		}
	}
	return codec.AppendCount(codec.AppendBytes(dst, entry[done:]), 0)
}

func (s *State) lengthRead(stored []byte, extent readExtent) int {
	switch extent {
	case readNothing:
		return 0
	case readFlags:
		return flagBytes
	}
	err := s.scratch.Decode(stored)
	head := len(stored) - len(s.scratch.Body)
	s.scratch.Body = nil // or it would pin an entry
	switch {
	case err != nil:
		return len(stored)
	case s.scratch.Packed:
		return head + binary.MaxVarintLen64 + 1
	}
	return head
}

// ExpandSummary returns an entry that has the effect of the outlined one, in the
// state to which that was applied. It reports false for an outline that it cannot read.
func ExpandSummary(outline []byte) ([]byte, bool) {
	r := codec.NewReader(outline)
	version, size := r.Byte(), r.Uint()
	if version != outlineVersion || size > maxOutlined {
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
