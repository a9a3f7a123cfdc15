package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
)

// MaxDestinations bounds the queues and topics of a cluster, temporary ones aside.
const MaxDestinations = 100_000

var (
	// ErrNoDestination means that the destination did not exist at some moment during the call.
	ErrNoDestination = errors.New("no such destination")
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

// Locate returns the partition that holds d, which never changes. With create it
// first gives a new destination to the partition of the pool that has the fewest.
//
// A destination that this node has seen costs a map lookup. Any other is asked of
// the metadata leader, through elections, until ctx ends or the node closes; after
// those two errors it may or may not have been created. A temporary destination
// is not recorded: it is at Home(d.Name). A wildcard is refused.
func (n *Node) Locate(ctx context.Context, d message.Destination, create bool) (partition uint32, err error) {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return 0, err
	}
	if partition, ok := m.catalog.locate(d); ok {
		return partition, nil
	}
	switch err := d.Validate(); {
	case err != nil:
		return 0, err
	case d.Wildcard():
		return 0, fmt.Errorf("%s is a wildcard, which no one partition holds", d)
	case d.Temporary():
		return m.founding.Home(d.Name), nil
	}
	q := request{kind: findDestination, destination: d}
	if create {
		q.kind = createDestination
	}
	p, err := m.askLeader(ctx, q)
	switch {
	case err != nil:
		return 0, fmt.Errorf("look up %s: %w", d, err)
	case len(p.placements) == 0 && create:
		return 0, fmt.Errorf("cannot create %s: %w (the limit is %d)", d, ErrTooManyDestinations, n.config.destinations)
	case len(p.placements) == 0:
		return 0, fmt.Errorf("%s: %w", d, ErrNoDestination)
	}
	m.catalog.remember(p.placements[0])
	return p.placements[0].Partition, nil
}

// Destinations returns, in order of name, all destinations of a kind that were
// created before the call. It waits for the metadata leader as Locate does, and
// makes Locate local for each of them.
func (n *Node) Destinations(ctx context.Context, kind message.DestinationKind) ([]message.Destination, error) {
	if kind != message.Queue && kind != message.Topic {
		return nil, fmt.Errorf("cannot list destinations of kind %d", kind)
	}
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, err
	}
	p, err := m.askLeader(ctx, request{kind: listDestinations, destination: message.Destination{Kind: kind}})
	if err != nil {
		return nil, fmt.Errorf("list destinations: %w", err)
	}
	m.catalog.remember(p.placements...)
	return convert(p.placements, func(p meta.Placement) message.Destination { return p.Destination }), nil
}

// CurrentPartitions is Partitions with all that were created before the call.
// It waits for the metadata leader as Locate does.
func (n *Node) CurrentPartitions(ctx context.Context) ([]uint32, error) {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := m.askLeader(ctx, request{kind: confirmLayout}); err != nil {
		return nil, fmt.Errorf("list partitions: %w", err)
	}
	return n.Partitions(), nil
}

// register tells the metadata leader what this node is now.
func (m *member) register(ctx context.Context) {
	n := m.node
	self := meta.Member{Node: meta.Node{ID: n.ID(), Name: n.Name()}, Address: n.Address(), Zone: n.config.Zone, Priority: int64(n.config.Priority)}
	if _, err := m.askLeader(ctx, request{kind: describeNode, member: self}); err != nil && ctx.Err() == nil {
		m.logger.Warn("cannot record this node in the metadata", "error", err)
	}
}

// askLeader repeats a request until the metadata leader has carried it out.
func (m *member) askLeader(caller context.Context, q request) (reply, error) {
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
			return p, nil
		case p.outcome == refused || p.outcome == notFound:
			return reply{}, &RefusedError{Reason: p.reason, NotFound: p.outcome == notFound}
		case p.outcome == unsupported:
			return reply{}, fmt.Errorf("the metadata leader, %s, does not know this request", m.nameOf(node))
		}
		sleep(ctx, pause)
		pause = min(2*pause, maxRetryPause)
	}
	if caller.Err() == nil {
		return reply{}, ErrClosed
	}
	return reply{}, fmt.Errorf("no answer from a metadata leader: %w", caller.Err())
}

// likelyLeader returns the node to ask after the one that failed, if any. A
// node whose own replica cannot say tries the voters in turn, and then some
// other node, whose layout may name voters that this one has not heard of.
func (m *member) likelyLeader(failed string) string {
	if r := m.replica(metadataGroup); r != nil {
		if leader, _ := r.group.Leader(); leader != "" {
			return meta.ParseSeat(leader).Node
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
