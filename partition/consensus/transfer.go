package consensus

import (
	"context"
	"fmt"
)

// Transfer makes node the leader, and returns nil only once it is known to have
// won. The node must be a voter that can catch up within an election timeout;
// otherwise the error is ErrNotCaughtUp and the Term goes on. Proposals under
// way finish first. Later ones wait, and get ErrNotLeader when the Term ends.
//
// From that point ctx is ignored, so Lead may pass its own, and the call takes
// a few election timeouts at most. If it fails and this node still leads, Lead
// runs again.
func (g *Group) Transfer(ctx context.Context, node string) error {
	if err := g.handover.lock(ctx); err != nil {
		return err
	}
	defer g.handover.unlock()
	t := g.Leading()
	switch {
	case t == nil:
		return ErrNotLeader
	case node == g.config.Self:
		return nil
	case !t.instance.isVoter(node):
		return fmt.Errorf("transfer the lead to %s: it is not a voter", node)
	}
	// Nothing is paused until the node has shown that it keeps up.
	err := t.confirmCaughtUp(ctx, node)
	if err == nil {
		err = g.handOver(ctx, t, node)
	}
	if err == nil {
		err = g.confirmWinner(node)
	}
	if err != nil {
		return fmt.Errorf("transfer the lead to %s: %w", node, err)
	}
	return nil
}

// handOver drains the Term, ends it, and sends node TimeoutNow. It returns nil once this node no longer leads.
// Raft's own leadership transfer does the same, but can leave the group refusing every entry for good.
func (g *Group) handOver(ctx context.Context, t *Term, node string) error {
	ctx, cancel := context.WithTimeout(ctx, g.timers.control)
	defer cancel()
	if err := t.drain(ctx); err != nil {
		return err
	}
	defer t.resume()
	if err := t.awaitMatch(ctx, node); err != nil {
		return err
	}

	g.setTransferring(true)
	defer g.setTransferring(false)
	t.end()
	g.changed.Notify()

	if err := t.instance.transport.sendTimeoutNow(node, t.number); err != nil {
		return err
	}
	election, cancelElection := context.WithTimeout(g.ctx, g.timers.control)
	defer cancelElection()
	if g.changed.Await(election, func() bool { return !g.leads(t.number) }) != nil {
		return fmt.Errorf("%w: it has not started an election", ErrUnknown)
	}
	return nil
}

func (g *Group) setTransferring(transferring bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.transferring = transferring
	if !transferring {
		g.changed.Notify()
	}
}

func (g *Group) confirmWinner(node string) error {
	ctx, cancel := context.WithTimeout(g.ctx, 2*g.timers.control)
	defer cancel()
	var winner string
	err := g.changed.Await(ctx, func() bool {
		winner, _ = g.Leader()
		return winner != ""
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w: nobody has won the election", ErrUnknown)
	case winner != node:
		return fmt.Errorf("%s won the election", winner)
	}
	return nil
}

// transferBeforeClose hands the lead to the voter that is furthest ahead, so that the group need not wait for
// an election timeout. If it fails, an ordinary election follows.
func (g *Group) transferBeforeClose() {
	ctx, cancel := context.WithTimeout(g.ctx, g.timers.control)
	defer cancel()
	if g.handover.lock(ctx) != nil {
		return
	}
	defer g.handover.unlock()
	t := g.Leading()
	if t == nil {
		return
	}
	var best Peer
	for _, p := range g.Status().Peers {
		if p.Voter && p.Reachable && p.Match >= best.Match {
			best = p
		}
	}
	if best.Node == "" {
		return
	}
	if err := g.handOver(ctx, t, best.Node); err != nil {
		g.config.Logger.Debug("closing without a successor", "peer", best.Node, "error", err)
	}
}

// confirmCaughtUp commits a new entry and waits until node has stored it. Heartbeats and an old match index do
// not show that its disk still works.
func (t *Term) confirmCaughtUp(ctx context.Context, node string) error {
	if err := t.Barrier(ctx); err != nil {
		return err
	}
	return t.awaitMatch(ctx, node)
}

// awaitMatch waits briefly for node to hold all that the log holds now.
func (t *Term) awaitMatch(ctx context.Context, node string) error {
	in := t.instance
	p, last := in.transport.peer(node), in.raft.LastIndex()
	limit, cancel := context.WithTimeout(ctx, in.group.timers.election)
	defer cancel()
	err := p.changed.Await(limit, func() bool { return p.status(t.number).Match >= last })
	switch {
	case t.ctx.Err() != nil:
		return ErrNotLeader
	case err != nil:
		return because(ctx, ErrNotCaughtUp)
	}
	return nil
}
