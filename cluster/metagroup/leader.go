package metagroup

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
)

// Leader changes the metadata during one term. It is safe for concurrent use.
type Leader struct {
	term  *consensus.Term
	cache *metacache.Cache
	read  func(look func(*meta.State)) error

	amending sync.Mutex   // held while a change of the layout is proposed
	editing  sync.RWMutex // held while a change of the catalog is proposed
}

// Lead runs for as long as this node leads the metadata group. The first leader records the bootstrap decision.
func (g *Group) Lead(ctx context.Context, term *consensus.Term) {
	recorded := false
	if g.Read(func(s *meta.State) { recorded = s.ClusterID() != "" }) != nil {
		return
	}
	if !recorded && term.Propose(ctx, meta.Encode(meta.RecordBootstrap{Bootstrap: *g.cache.Bootstrap()})) != nil {
		return
	}
	if g.Read(func(s *meta.State) { g.cache.Applied(s, true) }) != nil {
		return
	}
	l := &Leader{term: term, cache: g.cache, read: g.Read}
	g.leader.Store(l)
	defer g.leader.Store(nil)
	g.whileLeading(ctx, l)
	<-ctx.Done()
}

// Leader returns nil unless this node leads.
func (g *Group) Leader() *Leader { return g.leader.Load() }

// Handle serves a method while this node leads the metadata group.
func Handle[Q any](g *Group, e *rpc.Endpoint, method rpc.MetadataMethod[Q], h func(context.Context, *Leader, Q) error) {
	method.Handle(e, func(ctx context.Context, q Q) error {
		l := g.Leader()
		if l == nil {
			return consensus.ErrNotLeader
		}
		err := h(ctx, l, q)
		if g.Leader() != l {
			return consensus.ErrNotLeader // the replica may have been closed meanwhile, and its state emptied
		}
		return cmp.Or(err, g.err())
	})
}

// Barrier commits an empty entry. That proves that this node still leads, and has applied all earlier entries.
func (l *Leader) Barrier(ctx context.Context) error { return l.term.Barrier(ctx) }

// Create commits the creation of a destination if allowed says so. Creations run side by side,
// so that they share commits. The caller sees in the catalog whether the destination exists.
func (l *Leader) Create(ctx context.Context, c meta.CreateDestination, allowed func() bool) error {
	if _, err := l.Decode(meta.Encode(c)); err != nil {
		return err
	}
	l.editing.RLock()
	defer l.editing.RUnlock()
	return l.change(ctx, c, allowed)
}

// Edit commits a change of the catalog. It runs alone, so that a dry run tells exactly what the command will do.
func (l *Leader) Edit(ctx context.Context, c meta.Command) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	return l.change(ctx, c, func() bool { return true })
}

// change commits a command if it is allowed and changes something. Before it answers
// without a commit, a barrier proves that the state on which it decides is current.
func (l *Leader) change(ctx context.Context, c meta.Command, allowed func() bool) error {
	if changes, _ := l.try(c); !changes || !allowed() {
		if err := l.Barrier(ctx); err != nil || !allowed() {
			return err
		}
	}
	if changes, err := l.try(c); !changes {
		return err
	}
	return l.commit(ctx, c)
}

// Decode decodes a command, and refuses one that some member could not decode.
func (l *Leader) Decode(encoded []byte) (meta.Command, error) {
	c, err := meta.DecodeUnder(encoded, l.cache.Layout().Format())
	if err != nil {
		return nil, rpc.Refuse("%v", err)
	}
	return c, nil
}

// try is a dry run of a command on the applied state.
func (l *Leader) try(c meta.Command) (changes bool, refusal error) {
	if err := l.read(func(s *meta.State) { changes, refusal = s.Try(c) }); err != nil {
		return false, err
	}
	return changes && refusal == nil, refusal
}

// commit proposes a command and waits until it is applied. Only the end of the term cuts it short,
// because an entry left in flight could make the next dry run wrong, or overtake the next amendment.
func (l *Leader) commit(ctx context.Context, c meta.Command) error {
	data := meta.Encode(c)
	if _, err := l.Decode(data); err != nil {
		return err
	}
	return l.term.Propose(context.WithoutCancel(ctx), data)
}

var errLayoutChanged = errors.New("the layout has changed meanwhile")

// Amend commits a change of the layout, unless the layout has changed since a.Basis.
func (l *Leader) Amend(ctx context.Context, a meta.Amend) error {
	l.amending.Lock()
	defer l.amending.Unlock()
	if l.cache.Layout().Version != a.Basis {
		return errLayoutChanged
	}
	if err := l.commit(ctx, a); err != nil {
		return err
	}
	return l.read(func(*meta.State) {})
}

// Decide commits the amendment that decision makes from the current layout. It asks again if another amendment came first.
func (l *Leader) Decide(ctx context.Context, decision func(*meta.Layout) (meta.Amend, error)) error {
	for {
		if err := l.Barrier(ctx); err != nil {
			return err
		}
		layout := l.cache.Layout()
		a, err := decision(layout)
		if err != nil || a.Empty() {
			return err
		}
		a.Basis = layout.Version
		if err := l.Amend(ctx, a); !errors.Is(err, errLayoutChanged) {
			return err
		}
	}
}
