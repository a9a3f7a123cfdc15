package cluster

import (
	"context"
	"errors"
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
	defer m.metadataTerm.Store(nil)
	controlling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.node.ctx, cancel)()
	select {
	case <-m.node.formed:
		m.control(controlling, term)
	case <-controlling.Done():
	}
	<-ctx.Done()
}

// serveAsLeader carries out a request that only the metadata leader can. What
// is already in the state is committed and final; any other answer follows a
// commit in this term, so that a deposed leader cannot give it.
func (m *member) serveAsLeader(ctx context.Context, q request) (p reply) {
	term := m.metadataTerm.Load()
	if term == nil {
		return reply{outcome: notLeader}
	}
	var err error
	switch q.kind {
	case awaitNews:
		p = m.serveNews(ctx, q)
	case confirmLayout:
		err = term.Barrier(ctx)
	case describeNode:
		err = m.decide(ctx, term, func(l *meta.Layout) (meta.Amend, error) { return describe(l, q.member), nil })
	case obeyOrder:
		err = m.decide(ctx, term, func(l *meta.Layout) (meta.Amend, error) { return m.obey(ctx, l, q.order) })
	default:
		p.placements, err = m.serveDestinations(ctx, term, q)
	}
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		p = reply{outcome: refused, reason: refusal.Reason}
		if refusal.NotFound {
			p.outcome = notFound
		}
	} else if errors.Is(err, errors.ErrUnsupported) {
		p = reply{outcome: unsupported}
	} else if err != nil {
		p = reply{outcome: notLeader}
	}
	return p
}

func (m *member) serveDestinations(ctx context.Context, term *consensus.Term, q request) (found []meta.Placement, err error) {
	var full bool
	limit := m.node.config.destinations
	look := func(s *meta.State) {
		if partition, ok := s.Locate(q.destination); ok {
			found = []meta.Placement{{Destination: q.destination, Partition: partition}}
		}
		full = s.DestinationCount() >= int(limit)
	}
	switch err = m.catalog.read(look); {
	case err != nil || found != nil:
	case q.kind == createDestination && !full:
		err = term.Propose(ctx, meta.CreateDestination{Destination: q.destination, Limit: limit, Partition: q.partition}.Encode())
	default:
		err = term.Barrier(ctx)
	}
	if q.kind == listDestinations {
		look = func(s *meta.State) { found = s.Placements(q.destination.Kind) }
	}
	if err == nil {
		err = m.catalog.read(look)
	}
	// A replica that has been closed meanwhile may have an empty state.
	if err == nil && m.metadataTerm.Load() != term {
		err = consensus.ErrNotLeader
	}
	return found, err
}

// describe records what a node says of itself, and keeps its duty.
func describe(l *meta.Layout, n meta.Member) meta.Amend {
	known, _ := l.Member(n.ID)
	if n.Duty = known.Duty; n == known || l.HasRemoved(n.ID) {
		return meta.Amend{}
	}
	return meta.Amend{Members: []meta.Member{n}}
}

// decide commits what a function makes of the current layout, and asks it again if another amendment came first.
func (m *member) decide(ctx context.Context, term *consensus.Term, decision func(*meta.Layout) (meta.Amend, error)) error {
	for {
		if err := term.Barrier(ctx); err != nil {
			return err
		}
		l := m.layout()
		a, err := decision(l)
		if err != nil || a.Empty() {
			return err
		}
		a.Basis = l.Version
		if err := m.amend(ctx, term, a); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

var errOvertaken = errors.New("the layout has changed meanwhile")

// amend returns nil once the amendment has taken effect.
func (m *member) amend(ctx context.Context, term *consensus.Term, a meta.Amend) error {
	m.amending.Lock()
	defer m.amending.Unlock()
	if m.layout().Version != a.Basis {
		return errOvertaken
	}
	// Only the end of the term may cut this short. An entry left in flight could overtake the next.
	if err := term.Propose(context.WithoutCancel(ctx), a.Encode()); err != nil {
		return err
	}
	return m.catalog.read(func(*meta.State) {})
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
	for sleep(ctx, time.Second) {
		r := m.replica(metadataGroup)
		if r == nil {
			continue
		}
		var last uint64 // the index of the last snapshot
		if snapshots, err := r.store.Snapshots.List(); err == nil && len(snapshots) > 0 {
			last = snapshots[0].Index
		}
		applied := r.group.Status().Applied
		logged, size := m.catalog.growth()
		if applied <= last || logged+int64(applied-last)*entryOverhead < max(size, m.node.config.snapshotBytes) {
			continue
		}
		if err := r.group.Snapshot(ctx, trailingEntries); err != nil {
			m.logger.Debug("metadata snapshot put off", "error", err)
		}
	}
}
