package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Snapshot returns the encoding of the whole state, in the cluster's version.
func (s *State) Snapshot() []byte {
	if s.layout == nil {
		return codec.AppendString([]byte{byte(format.V2)}, s.clusterID)
	}
	version := s.layout.Format()
	return s.catalog.AppendSince(s.layout.Append(codec.AppendString([]byte{byte(version)}, s.clusterID), version), 0)
}

// Restore returns the state that a snapshot describes. It does not alias data.
func Restore(data []byte) (*State, error) {
	r := codec.NewReader(data)
	r.ReadVersion()
	s := New()
	if s.clusterID = r.Text(); s.clusterID != "" {
		s.layout = ReadLayout(r)
		if s.catalog = s.catalog.ReadDelta(r); !s.catalog.Known() {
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
