package cluster

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
)

// leadMetadata runs for as long as this node leads the metadata group.
func (m *member) leadMetadata(ctx context.Context, term *consensus.Term) {
	founded := false
	if m.catalog.read(func(s *meta.State) { founded = s.ClusterID() != "" }) != nil {
		return
	}
	if !founded && term.Propose(ctx, meta.Found{Founding: *m.founding}.Encode()) != nil {
		return
	}
	m.metadataTerm.Store(term)
	<-ctx.Done()
	m.metadataTerm.Store(nil)
}

// serveAsLeader carries out a request that only the metadata leader can. What
// is already in the state is committed and final; any other answer follows a
// commit in this term, so that a deposed leader cannot give it.
func (m *member) serveAsLeader(ctx context.Context, q request) reply {
	term := m.metadataTerm.Load()
	if term == nil {
		return reply{outcome: notLeader}
	}
	var (
		found   []meta.Placement
		settled bool
		full    bool
	)
	look := func(s *meta.State) {
		if q.kind == addNode {
			known, _ := s.Node(q.node.ID)
			settled = known == q.node
		} else if partition, ok := s.Locate(q.destination); ok {
			found, settled = []meta.Placement{{Destination: q.destination, Partition: partition}}, true
		}
		full = s.DestinationCount() >= int(m.node.config.destinations)
	}
	err := m.catalog.read(look)
	switch {
	case err != nil || settled:
	case q.kind == addNode:
		err = term.Propose(ctx, meta.AddNode{Node: q.node}.Encode())
	case q.kind == createDestination && !full:
		err = term.Propose(ctx, meta.CreateDestination{Destination: q.destination, Limit: m.node.config.destinations}.Encode())
	default:
		err = term.Barrier(ctx)
	}
	if q.kind == listDestinations {
		look = func(s *meta.State) { found = s.Placements(q.destination.Kind) }
	}
	if err != nil || m.catalog.read(look) != nil {
		return reply{outcome: notLeader}
	}
	return reply{outcome: served, placements: found}
}

const (
	// entryOverhead is about what the log spends on an entry besides its data.
	// Barriers have no data, and lookups of missing destinations make many.
	entryOverhead   = 128
	trailingEntries = 256
)

// compactMetadata takes a snapshot whenever the log has grown by more than the
// last one's size, so that snapshots cost no more than the writes between them.
func (m *member) compactMetadata(ctx context.Context) {
	r := m.replicas[metadataGroup]
	if r == nil {
		return
	}
	var last uint64 // the index of the last snapshot
	if snapshots, err := r.store.Snapshots.List(); err == nil && len(snapshots) > 0 {
		last = snapshots[0].Index
	}
	for sleep(ctx, time.Second) {
		applied := r.group.Status().Applied
		logged, size := m.catalog.growth()
		if applied <= last || logged+int64(applied-last)*entryOverhead < max(size, m.node.config.snapshotBytes) {
			continue
		}
		if err := r.group.Snapshot(ctx, trailingEntries); err != nil {
			m.logger.Debug("metadata snapshot put off", "error", err)
		} else {
			last = applied
		}
	}
}
