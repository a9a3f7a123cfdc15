package gossip

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/samber/lo/parallel"
	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	firstRejoinPause = 50 * time.Millisecond
	maxRejoinPause   = 2 * time.Second
	maxJoins         = 16 // at once
)

// rejoin keeps contacting the seeds and members that are not seen alive.
// memberlist never probes a node that it has declared dead, so without this a
// long network partition would not heal.
func (g *Gossip) rejoin(ctx context.Context) {
	failures := make(map[string]string) // the last refusal logged for each address
	pauses := clock.Backoff(firstRejoinPause, maxRejoinPause)
	for {
		var round errgroup.Group
		round.SetLimit(maxJoins)
		for _, address := range g.missing() {
			round.Go(func() error { g.join(ctx, address); return nil })
		}
		_ = round.Wait()
		refusals := g.network.takeRefusals()
		g.refusals.Store(&refusals)
		for address, refused := range refusals {
			if refused.Refusal == transport.Unavailable {
				if g.config.Invite != nil {
					g.config.Invite(ctx, address)
				}
			} else if failures[address] != refused.Reason {
				failures[address] = refused.Reason
				g.config.Logger.Warn("cannot gossip with a node", "address", address, "reason", refused.Reason)
			}
		}
		if !watch.Wait(ctx, clock.Next(pauses.NextBackOff())) {
			return
		}
	}
}

// Incompatibility says why nodes that are running cannot work with this one's release, or is empty.
func (g *Gossip) Incompatibility() string {
	if refusals := g.refusals.Load(); refusals != nil {
		for _, address := range slices.Sorted(maps.Keys(*refusals)) {
			if refused := (*refusals)[address]; refused.Refusal == transport.WrongVersion {
				return address + ": " + refused.Reason
			}
		}
	}
	return ""
}

// missing returns the addresses of seeds and members where no node is seen alive.
func (g *Gossip) missing() []string {
	members, _ := g.Members()
	all := lo.Union(g.config.Seeds, lo.Map(members, func(m Member, _ int) string { return m.Address }))
	return lo.Without(all, g.aliveAt(g.config.Self.Address)...)
}

// aliveAt returns the addresses of the other nodes that are seen alive, and this node's own.
func (g *Gossip) aliveAt(own string) []string {
	members, _ := g.Members()
	return append(lo.FilterMap(members, func(m Member, _ int) (string, bool) { return m.Address, m.Alive }), own)
}

// join exchanges state with each node behind a host:port that is not seen
// alive. Names are resolved here because memberlist's resolver cannot be cancelled.
func (g *Gossip) join(ctx context.Context, address string) {
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	resolved, err := transport.Resolve(ctx, address)
	if err != nil {
		g.config.Logger.Debug("cannot resolve a node's address", "address", address, "error", err)
	}
	unseen := lo.Without(resolved, g.aliveAt(g.config.Packets.String())...)
	parallel.ForEach(unseen, func(address string, _ int) { _, _ = g.list.Join([]string{address}) })
}
