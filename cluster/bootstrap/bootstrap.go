// Package bootstrap finds a fresh node its cluster: it joins the one that it
// meets, or founds one with other fresh nodes.
//
// Raft's bootstrap checks nothing between nodes, so the founders are agreed
// first, by two-phase commit:
//
//  1. Each fresh node surveys its seeds and every node that it hears of. It
//     joins any formed cluster that answers.
//  2. When enough fresh nodes answer, the one with the lowest ID proposes a
//     founding record, under a new random cluster ID, to all of them.
//  3. Each stores a pledge, and takes no other proposal while it holds one.
//  4. With every pledge in hand the proposer stores the decision. That write
//     founds the cluster.
//  5. A pledge ends only when the node meets that cluster, or when the proposer,
//     asked after the pledge was made, neither proposes it nor has decided it.
//
// Two proposals that share a node therefore cannot both be decided. No node
// proposes while as many seeds are silent as it takes to found a cluster, so
// nodes that all appear in one list of seeds cannot make disjoint proposals.
package bootstrap

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
)

const (
	firstPause  = 20 * time.Millisecond
	maxPause    = 500 * time.Millisecond
	maxContacts = 256
)

// Config describes a Former.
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
	// have lost its disk. It waits so long for that cluster's Invite before it founds one.
	InvitationWait time.Duration
}

// Bootstrapper is one node's part in forming a cluster. It keeps answering other
// nodes once this one has a cluster. Its methods are safe for concurrent use.
type Bootstrapper struct {
	config Config
	wake   chan struct{}

	mu       sync.Mutex
	state    State
	contacts map[string]gossip.Member // by ID
	seedless bool                     // no seed leads to another node
	err      error                    // of Save; the stored state is then unknown
}

// New returns a Former. The port's Formation channel must be handed to Serve.
func New(c Config) *Bootstrapper {
	f := &Bootstrapper{config: c, wake: make(chan struct{}, 1), state: c.State, contacts: make(map[string]gossip.Member)}
	f.seedless = c.InvitationWait > 0
	f.learn(c.State.Peers...)
	return f
}

// Run returns the node's state once it is formed and saved. It fails only when
// ctx ends or Save does.
func (f *Bootstrapper) Run(ctx context.Context) (State, error) {
	if err := f.awaitInvitation(ctx); err != nil {
		return State{}, err
	}
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		if state, err := f.current(); err != nil || state.Formed() {
			return state, err
		}
		reason := f.round(ctx)
		if state, err := f.current(); err != nil || state.Formed() {
			return state, err
		}
		if reason != "" && ctx.Err() == nil {
			f.config.Waiting(reason)
		}
		select {
		case <-ctx.Done():
			return State{}, ctx.Err()
		case <-f.wake:
		case <-time.After(pause):
		}
	}
}

func (f *Bootstrapper) awaitInvitation(ctx context.Context) error {
	if f.config.InvitationWait == 0 {
		return nil
	}
	f.config.Waiting("it has no data, and waits a few seconds in case a cluster is looking for a node at its address")
	for timeout := time.After(f.config.InvitationWait); ; {
		if state, err := f.current(); err != nil || state.Formed() {
			return err
		}
		select {
		case <-f.wake:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Invite shows this node's cluster to the fresh node at an address. A node that
// has no seed but itself has no other way to find it after losing its disk.
func (f *Bootstrapper) Invite(ctx context.Context, address string) {
	_, _ = f.exchange(ctx, address, surveyTimeout)
}

// Serve answers an inbound connection of the Formation channel until it ends.
func (f *Bootstrapper) Serve(conn net.Conn) {
	transport.ServeCalls(conn, func(request []byte) ([]byte, error) {
		v, err := decodeView(request)
		if err != nil {
			return nil, err
		}
		f.receive(v)
		return f.view()
	})
}

func (f *Bootstrapper) receive(v view) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state.Formed() || v.from.ID == f.config.Self.ID {
		return
	}
	if v.Formed() {
		// A cluster that merely remembers this address has no claim on the node.
		if f.seedless || f.state.about(v.Bootstrap.ClusterID) {
			f.adopt(v)
		}
		return
	}
	f.learn(v.from)
	f.learn(v.Peers...)
	if v.Phase == Proposing && f.state.Phase == Fresh && v.Settings == f.config.Settings {
		f.save(State{Phase: Pledged, Bootstrap: v.Bootstrap, Proposer: v.from.ID})
	}
}

// adopt joins the formed cluster that v shows, unless a pledge to another
// stands. The caller holds mu.
func (f *Bootstrapper) adopt(v view) {
	pledged := f.state.Phase == Pledged
	if f.state.Formed() || pledged && !f.state.about(v.Bootstrap.ClusterID) {
		return
	}
	f.learn(v.from)
	f.learn(v.Peers...)
	next := State{Phase: Member, Bootstrap: v.Bootstrap}
	// A founder without its pledge runs on an old copy of its data directory. It
	// may have voted since, so it must not start its groups afresh.
	if pledged && v.Bootstrap.Includes(f.config.Self.ID) {
		next.Phase = Decided
	}
	f.save(next)
	f.nudge()
}

// learn notes nodes to survey. The caller holds mu.
func (f *Bootstrapper) learn(members ...gossip.Member) {
	for _, m := range members {
		old, known := f.contacts[m.ID]
		if m.ID != f.config.Self.ID && (known && m.Boot > old.Boot || !known && len(f.contacts) < maxContacts) {
			f.contacts[m.ID] = m
			f.nudge()
		}
	}
}

// peers lists the contacts. The caller holds mu.
func (f *Bootstrapper) peers() []gossip.Member {
	peers := make([]gossip.Member, 0, len(f.contacts))
	for _, m := range f.contacts {
		peers = append(peers, m)
	}
	return peers
}

// save moves to the next state once it is durable. The caller holds mu.
func (f *Bootstrapper) save(next State) {
	if f.err != nil {
		return
	}
	if next.Peers == nil {
		next.Peers = f.peers()
	}
	if f.err = f.config.Save(next); f.err == nil {
		f.state = next
	}
}

func (f *Bootstrapper) nudge() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *Bootstrapper) current() (State, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state, f.err
}

// view fails after a failed save, since a decision may have reached the disk.
func (f *Bootstrapper) view() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := view{from: f.config.Self, Settings: f.config.Settings, State: f.state}
	if !v.Formed() {
		v.Peers = f.peers()
	}
	return v.encode(), f.err
}

var errClone = errors.New("it has this node's ID, so one data directory is a copy of the other")

// exchange shows this node's view to the node at an address and returns that one's.
func (f *Bootstrapper) exchange(ctx context.Context, address string, timeout time.Duration) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := f.view()
	if err != nil {
		return view{}, err
	}
	reply, err := f.config.Port.Call(ctx, transport.Target{Address: address}, transport.Bootstrap, request)
	if err != nil {
		return view{}, err
	}
	v, err := decodeView(reply)
	if err == nil && v.from.ID == f.config.Self.ID && v.from != f.config.Self {
		err = errClone
	}
	return v, err
}
