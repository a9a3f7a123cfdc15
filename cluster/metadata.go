package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
)

// leadMetadata runs for as long as this node leads the metadata group.
func (m *member) leadMetadata(ctx context.Context, term *consensus.Term) {
	founded := false
	if m.machine.read(func(s *meta.State) { founded = s.ClusterID() != "" }) != nil {
		return
	}
	if !founded && term.Propose(ctx, meta.RecordBootstrap{Founding: *m.founding}.Encode()) != nil {
		return
	}
	if m.machine.read(func(s *meta.State) { m.node.catalog.take(s.Catalog()) }) != nil {
		return
	}
	m.metadataTerm.Store(term)
	defer m.metadataTerm.Store(nil)
	controlling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.node.ctx, cancel)()
	select {
	case <-m.node.formed:
		var retiring sync.WaitGroup
		retiring.Go(func() { m.retire(controlling, term) })
		m.control(controlling, term)
		retiring.Wait()
	case <-controlling.Done():
	}
	<-ctx.Done()
}

// serveAsLeader carries out a request that only the metadata leader can. What
// is already in the state is committed; any other answer follows a commit in
// this term, so that a deposed leader cannot give it. The answer proper is the
// news that go with the reply.
func (m *member) serveAsLeader(ctx context.Context, q request) reply {
	term := m.metadataTerm.Load()
	if term == nil {
		return reply{outcome: notLeader}
	}
	var err error
	switch q.kind {
	case awaitNews:
		m.awaitNews(ctx, q)
	case describeNode:
		err = m.decide(ctx, term, func(l *meta.Layout) (meta.Amend, error) { return describe(l, q.member) })
	case obeyOrder:
		err = m.decide(ctx, term, func(l *meta.Layout) (meta.Amend, error) { return m.obey(ctx, l, q.order) })
	case createDestination, autoCreate:
		err = m.create(ctx, term, q)
	case editCatalog:
		err = m.edit(ctx, term, q.payload)
	default:
		err = term.Barrier(ctx)
	}
	// A replica that has been closed meanwhile may have an empty state.
	if m.metadataTerm.Load() != term {
		err = consensus.ErrNotLeader
	}
	if err == nil {
		err = m.machine.read(func(*meta.State) {})
	}
	return replyOf(nil, err)
}

// create runs beside other creations, which share their commits. The caller
// finds out from the news whether the destination exists.
func (m *member) create(ctx context.Context, term *consensus.Term, q request) error {
	m.editing.RLock()
	defer m.editing.RUnlock()
	c := meta.CreateDestination{Destination: q.destination, Limit: m.node.config.destinations}
	allowed := func() bool { return q.kind == createDestination || m.node.Catalog().AutoCreate() }
	if changes, _ := m.try(c); !changes || !allowed() {
		if err := term.Barrier(ctx); err != nil || !allowed() {
			return err
		}
	}
	return m.propose(ctx, term, c)
}

// edit runs alone, so that its trial is sure to foretell what the command does.
func (m *member) edit(ctx context.Context, term *consensus.Term, encoded []byte) error {
	c, err := meta.Vet(encoded, m.layout().Format())
	if err != nil {
		return &RefusedError{Reason: err.Error()}
	}
	m.editing.Lock()
	defer m.editing.Unlock()
	if changes, _ := m.try(c); !changes {
		if err := term.Barrier(ctx); err != nil {
			return err
		}
	}
	return m.propose(ctx, term, c)
}

func (m *member) try(c meta.Command) (changes bool, refusal error) {
	if err := m.machine.read(func(s *meta.State) { changes, refusal = s.Try(c) }); err != nil {
		return false, err
	}
	if r, ok := errors.AsType[*meta.RefusedError](refusal); ok {
		return false, &RefusedError{Reason: r.Reason, NotFound: r.NotFound}
	}
	return changes, nil
}

// propose commits a command unless it would change nothing.
func (m *member) propose(ctx context.Context, term *consensus.Term, c meta.Command) error {
	if changes, err := m.try(c); !changes {
		return err
	}
	return m.commitCommand(ctx, term, c)
}

// commitCommand proposes a command if every member can apply it. Only the end of the term cuts
// it short, since an entry left in flight could falsify the next trial or overtake the next amendment.
func (m *member) commitCommand(ctx context.Context, term *consensus.Term, c meta.Command) error {
	data := c.Encode()
	if _, err := meta.Vet(data, m.layout().Format()); err != nil {
		return &RefusedError{Reason: err.Error()}
	}
	return term.Propose(context.WithoutCancel(ctx), data)
}

// describe records what a node says of itself, and keeps its duty.
func describe(l *meta.Layout, n meta.Member) (meta.Amend, error) {
	if l.Outgrew(n) {
		return meta.Amend{}, &RefusedError{Reason: fmt.Sprintf("the cluster has version %d, and the release of %s supports only up to %d", l.ClusterVersion, n.Name, n.Supports)}
	}
	known, _ := l.Member(n.ID)
	if n.State = known.State; n == known || l.HasRemoved(n.ID) {
		return meta.Amend{}, nil
	}
	return meta.Amend{Members: []meta.Member{n}}, nil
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
	if err := m.commitCommand(ctx, term, a); err != nil {
		return err
	}
	return m.machine.read(func(*meta.State) {})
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
	for awaitBeat(ctx, time.Second) {
		r := m.replica(metadataGroup)
		if r == nil {
			continue
		}
		var last uint64 // the index of the last snapshot
		if snapshots, err := r.store.Snapshots.List(); err == nil && len(snapshots) > 0 {
			last = snapshots[0].Index
		}
		applied := r.group.Status().Applied
		logged, size := m.machine.growth()
		if applied <= last || logged+int64(applied-last)*entryOverhead < max(size, m.node.config.snapshotBytes) {
			continue
		}
		if err := r.group.Snapshot(ctx, trailingEntries); err != nil {
			m.logger.Debug("metadata snapshot put off", "error", err)
		}
	}
}
