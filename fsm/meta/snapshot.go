package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

const snapshotVersion = 1

// Snapshot returns the encoding of the whole state.
func (s *State) Snapshot() []byte {
	dst := codec.AppendString([]byte{snapshotVersion}, s.clusterID)
	dst = codec.AppendUint(dst, uint64(s.pool))
	dst = appendList(dst, s.Nodes(), appendNode)
	dst = appendList(dst, s.voters, codec.AppendString)
	dst = appendList(dst, s.partitions, appendPartition)
	return AppendPlacements(dst, append(s.Placements(message.Queue), s.Placements(message.Topic)...))
}

// Restore returns the state that a snapshot describes. It does not alias data.
func Restore(data []byte) (*State, error) {
	r := codec.NewReader(data)
	if version := r.Byte(); version != snapshotVersion {
		r.Fail(fmt.Sprintf("unknown version %d", version))
	}
	s := New()
	s.clusterID, s.pool = r.Text(), r.Uint32()
	for _, n := range readList(r, readNode) {
		s.nodes[n.ID] = n
	}
	s.voters = readList(r, (*codec.Reader).Text)
	s.partitions = readList(r, readPartition)
	known := make(map[uint32]bool)
	for _, p := range s.partitions {
		known[p.ID] = true
	}
	for _, p := range ReadPlacements(r) {
		if _, repeated := s.destinations[p.Destination]; repeated || !known[p.Partition] {
			r.Fail("misplaced destination")
		}
		s.place(p.Destination, p.Partition)
	}
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	return s, nil
}

// AppendPlacements appends the encoding of list.
func AppendPlacements(dst []byte, list []Placement) []byte {
	return appendList(dst, list, func(dst []byte, p Placement) []byte {
		return codec.AppendUint(AppendDestination(dst, p.Destination), uint64(p.Partition))
	})
}

// ReadPlacements reads what AppendPlacements wrote.
func ReadPlacements(r *codec.Reader) []Placement {
	return readList(r, func(r *codec.Reader) Placement { return Placement{ReadDestination(r), r.Uint32()} })
}
