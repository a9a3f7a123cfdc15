package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
)

const snapshotVersion = 1

// Snapshot returns the encoding of the whole state.
func (s *State) Snapshot() []byte {
	dst := codec.AppendString([]byte{snapshotVersion}, s.clusterID)
	if s.layout == nil {
		return dst
	}
	return AppendPlacements(s.layout.Append(dst), s.created)
}

// Restore returns the state that a snapshot describes. It does not alias data.
func Restore(data []byte) (*State, error) {
	r := codec.NewReader(data)
	if version := r.Byte(); version != snapshotVersion {
		r.Fail(fmt.Sprintf("unknown version %d", version))
	}
	s := New()
	if s.clusterID = r.Text(); s.clusterID != "" {
		s.layout = ReadLayout(r)
		for _, p := range ReadPlacements(r) {
			if _, repeated := s.destinations[p.Destination]; repeated || p.Partition == MetadataGroup || int(p.Partition) >= len(s.layout.Groups) {
				r.Fail("misplaced destination")
			}
			s.place(p.Destination, p.Partition)
		}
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
