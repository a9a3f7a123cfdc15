// Package meta is the state machine of the metadata group: the cluster's
// identity, its Layout of nodes and groups, and its Catalog of destinations,
// settings and users.
//
// It is pure. The same commands in the same order give the same state and the
// same snapshot bytes on every node. A destination leaves its partition only
// through a Retirement, and a partition never ceases to exist.
package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// State is the cluster's metadata. It is not safe for concurrent use, but a
// copy of it is independent, so a command can be tried on one.
type State struct {
	clusterID string
	layout    *Layout
	catalog   *Catalog
	// version1 is true only while such a command is applied.
	version1 bool
}

// New returns the state before any command.
func New() *State { return &State{catalog: new(Catalog)} }

// RefusedError is why a command had no effect. It is also sent between nodes, for any request.
type RefusedError struct {
	Reason   string
	NotFound bool // it names something that does not exist
}

func (r *RefusedError) Error() string { return r.Reason }

func refuse(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...)}
}

func missing(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...), NotFound: true}
}

// Apply carries out a committed command.
func (s *State) Apply(c Command) { _ = s.apply(c) } // its proposer learns of a refusal from Try

// Try reports whether a command would change the state, or returns its RefusedError.
func (s *State) Try(c Command) (changes bool, err error) {
	trial := *s
	err = trial.apply(c)
	return trial != *s, err
}

func (s *State) apply(c Command) error {
	switch c.(type) {
	case RecordBootstrap, version1:
	default:
		if s.layout == nil {
			return refuse("the cluster has not been bootstrapped")
		}
	}
	switch c.(type) {
	case Configure, Conclude, PutVariable:
		defer s.noteRemovedBridges(s.catalog, c)
	}
	return c.apply(s)
}

func (c RecordBootstrap) apply(s *State) error {
	if s.layout == nil {
		s.clusterID, s.layout, s.catalog = c.Bootstrap.ClusterID, c.Bootstrap.Layout(), s.catalog.draft()
	}
	return nil
}

func (c Amend) apply(s *State) error {
	s.layout = s.layout.With(c)
	return nil
}

// ClusterID is empty until RecordBootstrap has been applied.
func (s *State) ClusterID() string { return s.clusterID }

// Layout is nil until RecordBootstrap has been applied.
func (s *State) Layout() *Layout { return s.layout }

// Catalog is not Known until RecordBootstrap has been applied.
func (s *State) Catalog() *Catalog { return s.catalog }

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
