// Package bootstrap finds a cluster for a fresh node, which is one that has none. The node
// joins a cluster that it meets, or creates one with other fresh nodes.
//
// Raft's bootstrap checks nothing between nodes, so the nodes first agree on
// the initial members, by two-phase commit:
//
//  1. Each fresh node polls its seeds and every node that it hears of. It
//     joins any formed cluster that answers.
//  2. When enough fresh nodes answer, the one with the lowest ID proposes a
//     meta.Bootstrap, under a new random cluster ID, to all of them.
//  3. Each stores a promise, and accepts no other proposal while it holds one.
//  4. When all have promised, the proposer stores the decision. That write
//     creates the cluster.
//  5. A promise ends only when the node meets that cluster, or when the proposer,
//     asked after the promise was made, neither proposes it nor has decided it.
//
// Invariants:
//   - Two proposals that share a node cannot both be decided.
//   - No node proposes while enough seeds are silent to create a cluster of their own. So
//     nodes that all appear in one list of seeds cannot make disjoint proposals.
package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	firstPause  = 20 * time.Millisecond
	maxPause    = 500 * time.Millisecond
	maxContacts = 256

	awaitingInvitation = "it has no data, and waits a few seconds in case a cluster is looking for a node at its address"
)

// Config describes a Bootstrapper.
type Config struct {
	Port  *transport.Port
	Self  gossip.Member
	Seeds []string
	Settings
	// State is what Save was last given, or the zero State.
	State State
	// Save makes a state durable. Calls do not overlap, and none follows one
	// with a formed state.
	Save func(State) error
	// Waiting is told, in a sentence, why Run has not returned yet.
	Waiting func(reason string)
	// InvitationWait is for a fresh node without seeds, which may be the first node of a cluster and
	// have lost its disk. It waits this long for that cluster's Invite before it creates one.
	InvitationWait time.Duration
}

// Bootstrapper is one node's part in forming a cluster. It keeps answering other
// nodes once this one has a cluster. Its methods are safe for concurrent use.
type Bootstrapper struct {
	config Config
	wake   chan struct{} // makes Run begin its next round at once

	mu       sync.Mutex
	state    State
	contacts map[string]gossip.Member // by ID
	seedless bool                     // no seed leads to another node
	err      error                    // of Save; the stored state is then unknown
}

// New returns a Bootstrapper. The port's Bootstrap service must be handed to Serve.
func New(c Config) *Bootstrapper {
	b := &Bootstrapper{config: c, wake: make(chan struct{}, 1), state: c.State, contacts: make(map[string]gossip.Member)}
	b.seedless = c.InvitationWait > 0
	b.learn(c.State.Peers...)
	return b
}

// Run returns the node's state once it is formed and saved. It fails only when
// ctx ends or Save does.
func (b *Bootstrapper) Run(ctx context.Context) (State, error) {
	pauses, uninvitedAt := clock.Backoff(firstPause, maxPause), time.Now().Add(b.config.InvitationWait)
	for {
		if state, err := b.current(); err != nil || state.Formed() {
			return state, err
		}
		reason, pause := awaitingInvitation, time.Until(uninvitedAt)
		if pause <= 0 {
			reason, pause = b.round(ctx), pauses.NextBackOff()
		}
		if state, err := b.current(); err != nil || state.Formed() {
			return state, err
		}
		if reason != "" && ctx.Err() == nil {
			b.config.Waiting(reason)
		}
		select {
		case <-ctx.Done():
			return State{}, ctx.Err()
		case <-b.wake:
		case <-time.After(pause):
		}
	}
}

// Invite shows this node's cluster to the fresh node at an address. A node that
// has no seed but itself has no other way to find it after losing its disk.
func (b *Bootstrapper) Invite(ctx context.Context, address string) {
	_, _ = b.exchange(ctx, address, pollTimeout)
}

// Serve answers an inbound connection of the Bootstrap service until it ends.
func (b *Bootstrapper) Serve(conn net.Conn) {
	transport.ServeCalls(conn, func(request []byte) ([]byte, error) {
		v, err := decodeView(request)
		if err != nil {
			return nil, err
		}
		b.receive(v)
		return b.view()
	})
}

// receive acts on the view that another node has sent.
func (b *Bootstrapper) receive(v view) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state.Formed() || v.From.ID == b.config.Self.ID {
		return
	}
	if v.Formed() {
		// A node that has seeds does not join a cluster only because that remembers its address.
		if b.seedless || b.state.about(v.Bootstrap.ClusterID) {
			b.adopt(v)
		}
		return
	}
	b.learn(v.From)
	b.learn(v.Peers...)
	if v.Phase == Proposing && b.state.Phase == Fresh && v.Settings == b.config.Settings {
		b.save(State{Phase: Promised, Bootstrap: v.Bootstrap, Proposer: v.From.ID})
	}
}

// adopt joins the formed cluster that v shows, unless the node has promised to join
// another. The caller holds mu.
func (b *Bootstrapper) adopt(v view) {
	promised := b.state.Phase == Promised
	if b.state.Formed() || promised && !b.state.about(v.Bootstrap.ClusterID) {
		return
	}
	b.learn(v.From)
	b.learn(v.Peers...)
	next := State{Phase: Member, Bootstrap: v.Bootstrap}
	// An initial member that has no promise stored runs on an old copy of its data directory. It
	// may have voted since, so it must not start its groups afresh.
	if promised && v.Bootstrap.Includes(b.config.Self.ID) {
		next.Phase = Decided
	}
	b.save(next)
	watch.Wake(b.wake)
}

// learn notes nodes to poll. The caller holds mu.
func (b *Bootstrapper) learn(members ...gossip.Member) {
	for _, m := range members {
		old, known := b.contacts[m.ID]
		if m.ID != b.config.Self.ID && (known && m.Boot > old.Boot || !known && len(b.contacts) < maxContacts) {
			b.contacts[m.ID] = m
			watch.Wake(b.wake)
		}
	}
}

// save moves to the next state once it is durable. The caller holds mu.
func (b *Bootstrapper) save(next State) {
	if b.err != nil {
		return
	}
	if next.Peers == nil {
		next.Peers = slices.Collect(maps.Values(b.contacts))
	}
	if b.err = b.config.Save(next); b.err == nil {
		b.state = next
	}
}

func (b *Bootstrapper) current() (State, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state, b.err
}

// view encodes this node's view. It fails after a failed save, because a decision may have reached the disk.
func (b *Bootstrapper) view() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	v := view{From: b.config.Self, Settings: b.config.Settings, State: b.state}
	if !v.Formed() {
		v.Peers = slices.Collect(maps.Values(b.contacts))
	}
	data, err := transport.Encoding.Marshal(v)
	return data, cmp.Or(b.err, err)
}

var errClone = errors.New("it has this node's ID, so one data directory is a copy of the other")

// exchange shows this node's view to the node at an address and returns that one's.
func (b *Bootstrapper) exchange(ctx context.Context, address string, timeout time.Duration) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := b.view()
	if err != nil {
		return view{}, err
	}
	reply, err := b.config.Port.Call(ctx, transport.Target{Address: address}, transport.Bootstrap, request)
	if err != nil {
		return view{}, err
	}
	v, err := decodeView(reply)
	if err == nil && v.From.ID == b.config.Self.ID && v.From != b.config.Self {
		err = errClone
	}
	return v, err
}
