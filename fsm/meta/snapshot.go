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
	return s.catalog.AppendSince(s.layout.Append(dst), 0)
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
		if s.catalog = s.catalog.ReadNews(r); !s.catalog.Known() {
			r.Fail("a cluster without a catalog")
		}
		for d := range s.catalog.ChangedSince(0) {
			if !s.layout.hasPartition(d.Partition) || d.Retirement != nil && int(d.Retirement.Partition) >= len(s.layout.Groups) {
				r.Fail("misplaced destination")
			}
		}
	}
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	return s, nil
}
