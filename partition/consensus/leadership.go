package consensus

import "github.com/hashicorp/raft"

// Leader returns the node that this replica believes to lead, or "" if it
// knows none. The channel closes at the next change, and also when Lead starts
// or its Term ends here. This node is named a little before Lead starts.
func (g *Group) Leader() (node string, changed <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.leader, g.changed.Next()
}

// refresh brings the group's view of who leads up to date with raft's, and
// ends a Term that is over.
func (g *Group) refresh() {
	g.mu.Lock()
	defer g.mu.Unlock()
	in := g.instance.Load()
	if in == nil {
		return
	}
	var leader string
	var won uint64
	if in.ctx.Err() == nil && !in.log.stalled() {
		leader = in.leader()
		if leader == g.config.Self && in.raft.State() == raft.Leader {
			won = in.raft.CurrentTerm()
		}
	}
	if t := g.term.Load(); t != nil && t.number != won {
		t.end()
	}
	if leader != g.leader || won != g.leaderTerm || g.ctx.Err() != nil {
		g.changed.Notify()
	}
	if leader == g.config.Self && g.lastLeader != "" && g.lastLeader != leader {
		g.config.Logger.Info("took over as leader", "from", g.lastLeader, "term", won)
	}
	if leader != "" {
		g.lastLeader = leader
	}
	if term := g.raftTerm.Load(); leader != "" && leader != g.leader && term != g.ledTerm {
		g.elections, g.ledTerm = g.elections+1, term
	}
	g.leader, g.leaderTerm = leader, won
}

// leadTerms runs Lead for one Term after another.
func (g *Group) leadTerms() {
	for serial := uint64(1); ; serial++ {
		var t *Term
		err := g.changed.Await(g.ctx, func() bool {
			t = g.beginTerm(serial)
			return t != nil
		})
		if err != nil {
			return
		}
		if t.Barrier(t.ctx) == nil {
			t.compareClocks() // a majority has just answered
			t.leading.Store(true)
			g.changed.Notify()
			if g.config.Lead != nil {
				g.config.Lead(t.ctx, t)
			}
		}
		<-t.ctx.Done()
	}
}

// beginTerm returns a new Term if this node leads and is not handing over.
func (g *Group) beginTerm(serial uint64) *Term {
	g.mu.Lock()
	defer g.mu.Unlock()
	in := g.instance.Load()
	if g.leaderTerm == 0 || g.transferring || in.ctx.Err() != nil {
		return nil
	}
	t := newTerm(in, g.leaderTerm, serial)
	g.term.Store(t)
	return t
}

// Leading returns this node's Term, or nil unless it leads and has committed the Term's first barrier.
func (g *Group) Leading() *Term {
	if t := g.term.Load(); t != nil && t.leading.Load() && t.ctx.Err() == nil {
		return t
	}
	return nil
}

// leads reports whether this node still leads in the given Raft term.
func (g *Group) leads(term uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.leaderTerm == term
}
