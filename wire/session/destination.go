package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxNameSize bounds a client ID and a subscription's name, in bytes.
const maxNameSize = 1024

var deadMessageQueue = message.Destination{Kind: message.Queue, Name: state.DeadMessageQueue}

func checkDestination(d message.Destination) error {
	if err := d.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if strings.HasPrefix(d.Name, message.SystemPrefix) && d != deadMessageQueue {
		return fmt.Errorf("%w: %q, and names under %q are the broker's", ErrNoDestination, d, message.SystemPrefix)
	}
	return nil
}

func checkSelector(text string) error {
	if _, err := selector.Compile(text); err != nil {
		return fmt.Errorf("%w: %w", ErrBadSelector, err)
	}
	return nil
}

func checkName(what, name string) error {
	if len(name) > maxNameSize || !utf8.ValidString(name) {
		return fmt.Errorf("%w: %s must be text of at most %d bytes", ErrInvalid, what, maxNameSize)
	}
	return nil
}

// locate returns the partitions that serve d: all that can hold a topic for a wildcard, and else one.
func (c *Connection) locate(ctx context.Context, d message.Destination, create bool) ([]uint32, error) {
	node := c.broker.cluster
	if err := checkDestination(d); err != nil {
		return nil, err
	}
	switch {
	case d.Temporary():
		return []uint32{node.Home(d.Name)}, nil
	case d.Wildcard():
		return node.FoundingPartitions(), nil
	}
	partition, err := node.Locate(ctx, d, create)
	switch {
	case errors.Is(err, cluster.ErrNoDestination):
		return nil, about(d.String(), ErrNoDestination)
	case errors.Is(err, cluster.ErrTooManyDestinations):
		return nil, fmt.Errorf("%w: %w", ErrFull, err)
	case err != nil:
		return nil, fmt.Errorf("%w: looking up %q: %w", ErrUnavailable, d, err)
	}
	return []uint32{partition}, nil
}

// CreateDestination creates a destination unless it exists. A temporary one
// belongs to this connection, and outlives its socket by at least 30 seconds.
func (c *Connection) CreateDestination(ctx context.Context, d message.Destination) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	partitions, err := c.locate(ctx, d, true)
	if err != nil || !d.Temporary() {
		return err
	}
	return about(d.String(), c.call(ctx, &state.CreateTemporary{Target: state.Target{Destination: d}}, partitions...))
}

// DestroyDestination deletes one of this connection's temporary destinations.
func (c *Connection) DestroyDestination(ctx context.Context, d message.Destination) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if !d.Temporary() {
		return fmt.Errorf("%w: a client may delete only temporary destinations, not %q", ErrForbidden, d)
	}
	partitions, err := c.locate(ctx, d, false)
	if err != nil {
		return err
	}
	return about(d.String(), c.call(ctx, &state.DestroyTemporary{Target: state.Target{Destination: d}}, partitions...))
}

// VerifyDestination checks that d and a selector can be used. An ordinary destination need not exist yet.
func (c *Connection) VerifyDestination(ctx context.Context, d message.Destination, selector string) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := errors.Join(checkDestination(d), checkSelector(selector)); err != nil || !d.Temporary() {
		return err
	}
	return c.probe(ctx, d, c.broker.cluster.Home(d.Name))
}

// probe checks that d exists, and returns only after the connection's earlier commands to its partition.
func (c *Connection) probe(ctx context.Context, d message.Destination, partition uint32) error {
	return about(d.String(), c.call(ctx, &state.Probe{Target: state.Target{Destination: d}}, partition))
}

// SetClientID takes an ID that no other connection in the cluster has, unless
// all that have it share it. An empty ID gives the old one up.
func (c *Connection) SetClientID(ctx context.Context, id string, shared bool) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkName("a client ID", id); err != nil {
		return err
	}
	const prefix = "client:"
	c.mu.Lock()
	unchanged := c.clientID == id
	c.mu.Unlock()
	if unchanged {
		return nil
	}
	if id != "" {
		if err := c.call(ctx, &state.Claim{Name: prefix + id, Shared: shared}, c.broker.cluster.Home(id)); err != nil {
			return fmt.Errorf("client ID %w", about(id, err))
		}
	}
	c.mu.Lock()
	old := c.clientID
	c.clientID = id
	c.mu.Unlock()
	if old == "" {
		return nil
	}
	return c.call(ctx, &state.Release{Name: prefix + old}, c.broker.cluster.Home(old))
}
