package cluster

import (
	"context"
	"errors"
	"fmt"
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
// first gives a new destination to the partition that has the fewest.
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
	placements, err := m.askLeader(ctx, q)
	switch {
	case err != nil:
		return 0, fmt.Errorf("look up %s: %w", d, err)
	case len(placements) == 0 && create:
		return 0, fmt.Errorf("cannot create %s: %w (the limit is %d)", d, ErrTooManyDestinations, n.config.destinations)
	case len(placements) == 0:
		return 0, fmt.Errorf("%s: %w", d, ErrNoDestination)
	}
	m.catalog.remember(d, placements[0].Partition)
	return placements[0].Partition, nil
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
	placements, err := m.askLeader(ctx, request{kind: listDestinations, destination: message.Destination{Kind: kind}})
	if err != nil {
		return nil, fmt.Errorf("list destinations: %w", err)
	}
	list := make([]message.Destination, len(placements))
	for i, p := range placements {
		list[i] = p.Destination
		m.catalog.remember(p.Destination, p.Partition)
	}
	return list, nil
}

// register records a node that joined later, or the new name of a founder.
func (m *member) register(ctx context.Context) {
	self := meta.Node{ID: m.node.ID(), Name: m.node.Name()}
	if _, err := m.askLeader(ctx, request{kind: addNode, node: self}); err != nil && ctx.Err() == nil {
		m.logger.Warn("cannot record this node in the metadata", "error", err)
	}
}

// askLeader repeats a request until the metadata leader has carried it out.
func (m *member) askLeader(caller context.Context, q request) ([]meta.Placement, error) {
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
		reply, err := m.call(attempt, node, q)
		if attempt.Err() != nil {
			timeout = min(2*timeout, maxAttemptTimeout)
		}
		done()
		if err == nil && reply.outcome == served {
			m.metadataHint.Store(&node)
			return reply.placements, nil
		}
		if err == nil && reply.outcome == unsupported {
			return nil, fmt.Errorf("the metadata leader, %s, does not know this request", m.nameOf(node))
		}
		sleep(ctx, pause)
		pause = min(2*pause, maxRetryPause)
	}
	if caller.Err() == nil {
		return nil, ErrClosed
	}
	return nil, fmt.Errorf("no answer from a metadata leader: %w", caller.Err())
}

// likelyLeader returns the node to ask after the one that failed, if any. A
// node whose own replica cannot say tries the voters in turn.
func (m *member) likelyLeader(failed string) string {
	if r := m.replicas[metadataGroup]; r != nil {
		if leader, _ := r.group.Leader(); leader != "" {
			return leader
		}
		return m.node.ID() // which declines at no cost until there is one
	}
	if hint := m.metadataHint.Load(); hint != nil && failed == "" {
		return *hint
	}
	voters := m.founding.Voters
	return voters[(slices.Index(voters, failed)+1)%len(voters)]
}
