package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quoratemq/quorate/cluster/forward"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/partition/clock"
)

// MaxDestinations bounds the queues and topics of a cluster, temporary ones aside.
const MaxDestinations = 100_000

var (
	// ErrNoDestination means that the destination did not exist at some moment during the call.
	ErrNoDestination = forward.ErrNoDestination
	// ErrTooManyDestinations refuses a new destination beyond MaxDestinations.
	ErrTooManyDestinations = errors.New("too many destinations")
)

const (
	maxLookups = 64
	// An attempt that gets no answer is given longer each time.
	firstAttemptTimeout = time.Second
	maxAttemptTimeout   = 16 * time.Second
	firstRetryPause     = 5 * time.Millisecond
	maxRetryPause       = 200 * time.Millisecond
)

// Open returns a destination for a client to use, once its partition has its
// settings. It follows aliases, so the caller goes on with the result's Name.
// With create it makes a missing one, unless auto_create is off.
//
// One that this node has seen needs no metadata group. Any other is asked of its
// leader, through elections, until ctx ends or the node closes; after those two
// errors it may or may not have been created. A temporary destination is not
// recorded: it is at Home(d.Name). A wildcard is in all InitialPartitions, and
// its Partition is zero.
func (n *Node) Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error) {
	switch {
	case !create:
		return n.open(ctx, name, confirm)
	case name == settings.DeadMessageQueue:
		return n.open(ctx, name, createDestination)
	}
	return n.open(ctx, name, autoCreate)
}

// Reopen is Open after a partition has said that the destination is gone. It
// asks the metadata leader, and waits for a move or a deletion to end.
func (n *Node) Reopen(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error) {
	if _, err := n.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("look up %s: %w", name, err)
	}
	if _, err := n.member.awaitRetirement(ctx, name); err != nil {
		return nil, err
	}
	return n.Open(ctx, name, create)
}

// Locate is Open for the broker's own sends, which auto_create does not bind. A wildcard is refused.
func (n *Node) Locate(ctx context.Context, name message.Destination, create bool) (partition uint32, err error) {
	ifMissing := confirm
	if create {
		ifMissing = createDestination
	}
	if name.Wildcard() {
		return 0, fmt.Errorf("%s is a wildcard, which no one partition holds", name)
	}
	d, err := n.open(ctx, name, ifMissing)
	if err != nil {
		return 0, err
	}
	return d.Partition, nil
}

func (n *Node) open(ctx context.Context, name message.Destination, ifMissing requestKind) (*meta.Destination, error) {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, err
	}
	c := n.Catalog()
	d := c.Lookup(name)
	if d == nil {
		switch err := name.Validate(); {
		case err != nil:
			return nil, err
		case name.Temporary():
			return &meta.Destination{Name: name, Partition: m.founding.Home(name.Name), Settings: c.SettingsOf(name), Plain: true}, nil
		case name.Wildcard():
			d = &meta.Destination{Name: name, Settings: c.SettingsOf(name), Version: c.Revision()}
		default:
			if d, err = m.lookUp(ctx, request{kind: ifMissing, destination: name}); err != nil {
				return nil, err
			}
		}
	}
	if err := m.prepare(ctx, d); err != nil {
		return nil, fmt.Errorf("the settings of %s have not reached it: %w", d.Name, err)
	}
	// Asking the partition may have brought a newer catalog. One in memory keeps no tombstones, so only this shows a move.
	if now := n.Catalog().Lookup(name); !name.Wildcard() && (now == nil || now.Partition != d.Partition) {
		return n.open(ctx, name, ifMissing)
	}
	return d, nil
}

// lookUp asks the metadata leader for a destination, or to create it.
func (m *member) lookUp(ctx context.Context, q request) (*meta.Destination, error) {
	err := m.askLeader(ctx, q)
	c, limit := m.node.Catalog(), m.node.config.destinations
	_, refused := errors.AsType[*RefusedError](err)
	switch d := c.Lookup(q.destination); {
	case d != nil:
		return d, nil
	case err != nil && !refused:
		return nil, fmt.Errorf("look up %s: %w", q.destination, err)
	case q.kind == autoCreate && !c.AutoCreate():
		return nil, fmt.Errorf("%s: %w, and auto_create is off", q.destination, ErrNoDestination)
	case q.kind != confirm && c.Count() >= int(limit):
		return nil, fmt.Errorf("cannot create %s: %w (the limit is %d)", q.destination, ErrTooManyDestinations, limit)
	case refused:
		return nil, err
	}
	return nil, fmt.Errorf("%s: %w", q.destination, ErrNoDestination)
}

// register tells the metadata leader what this node is now.
func (m *member) register(ctx context.Context) {
	n := m.node
	self := meta.Member{Node: meta.Node{ID: n.ID(), Name: n.Name()}, Address: n.Address(), Zone: n.config.Zone, Priority: int64(n.config.Priority)}
	self.Supports = format.Latest
	err := m.askLeader(ctx, request{kind: describeNode, member: self})
	if _, tooOld := errors.AsType[*RefusedError](err); tooOld {
		n.fail(err) // the version rose after its handshakes
	} else if err != nil && ctx.Err() == nil {
		m.logger.Warn("cannot record this node in the metadata", "error", err)
	}
}

// askLeader repeats a request until the metadata leader has carried it out.
func (m *member) askLeader(caller context.Context, q request) error {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(m.node.ctx, cancel)()
	select {
	case m.lookups <- struct{}{}:
		defer func() { <-m.lookups }()
	case <-ctx.Done():
	}
	timeout, pause := firstAttemptTimeout, firstRetryPause
	for node := m.likelyLeader(""); ctx.Err() == nil; node = m.likelyLeader(node) {
		attempt, done := context.WithTimeout(ctx, timeout)
		p, err := m.call(attempt, node, q)
		if attempt.Err() != nil {
			timeout = min(2*timeout, maxAttemptTimeout)
		}
		done()
		switch {
		case err != nil:
		case p.outcome == served:
			m.metadataHint.Store(&node)
			return nil
		case p.outcome != notLeader:
			return p.err("the metadata leader, " + m.nameOf(node) + ",")
		}
		clock.Sleep(ctx, pause)
		pause = min(2*pause, maxRetryPause)
	}
	if caller.Err() == nil {
		return ErrClosed
	}
	return fmt.Errorf("no answer from a metadata leader: %w", caller.Err())
}

// likelyLeader returns the node to ask after the one that failed, if any. A
// node whose own replica cannot say tries the voters in turn, and then some
// other node, whose layout may name voters that this one has not heard of.
func (m *member) likelyLeader(failed string) string {
	if r := m.replica(metadataGroup); r != nil {
		if leader, _ := r.group.Leader(); leader != "" {
			return meta.ParseReplicaID(leader).Node
		}
	}
	if hint := m.metadataHint.Load(); hint != nil && failed == "" {
		return *hint
	}
	voters := m.layout().Groups[metadataGroup].Nodes()
	peers, _ := m.gossip.Members()
	var others []string
	for _, p := range peers {
		if p.Alive && !slices.Contains(voters, p.ID) {
			others = append(others, p.ID)
		}
	}
	if len(others) > 0 {
		voters = append(voters, others[rand.IntN(len(others))])
	}
	if len(voters) == 0 {
		return m.node.ID()
	}
	return voters[(slices.Index(voters, failed)+1)%len(voters)]
}
