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
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxNameSize bounds a client ID and a subscription's name, in bytes.
const maxNameSize = 1024

var deadMessageQueue = message.Destination{Kind: message.Queue, Name: state.DeadMessageQueue}

func checkDestination(d message.Destination) error {
	if err := d.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	// Such a name is a policy's, so an operator could neither configure nor delete the queue.
	if d.Kind == message.Queue && !d.Temporary() && strings.ContainsAny(d.Name, "*>") {
		return fmt.Errorf("%w: queue name %q has a wildcard, which only topics take", ErrInvalid, d.Name)
	}
	if strings.HasPrefix(d.Name, message.SystemPrefix) && d != deadMessageQueue {
		return fmt.Errorf("%w: %q, and names under %q are the broker's", ErrNoDestination, d, message.SystemPrefix)
	}
	return nil
}

func checkSelector(text string) error {
	if _, err := selector.Compile(text); err != nil {
		return selectorError{err}
	}
	return nil
}

// selectorError matches ErrBadSelector without repeating it: the compiler's error begins with the same words.
type selectorError struct{ error }

func (e selectorError) Unwrap() []error { return []error{ErrBadSelector, e.error} }

func checkName(what, name string) error {
	if len(name) > maxNameSize || !utf8.ValidString(name) {
		return fmt.Errorf("%w: %s must be text of at most %d bytes", ErrInvalid, what, maxNameSize)
	}
	return nil
}

// opening says what a destination is opened for.
type opening struct {
	// needs is the rights that the user must have; with none, any will do.
	needs settings.Rights
	// create makes the destination if it is missing, and that is allowed.
	create bool
	// afresh distrusts what this node knows of it.
	afresh bool
}

// open finds a destination and the partitions that serve it: all that can hold a topic for a
// wildcard, and else one. A user without the right learns nothing of what exists.
func (c *Connection) open(ctx context.Context, d message.Destination, o opening) (place, []uint32, error) {
	node := c.broker.cluster
	d = c.scoped(d)
	if err := checkDestination(d); err != nil {
		return place{}, nil, err
	}
	rights, err := c.authorize(place{name: d}, o.needs)
	switch {
	case err != nil:
		return place{}, nil, err
	case d.Temporary():
		return place{name: d}, []uint32{node.Home(d.Name)}, nil
	case d.Wildcard():
		// This takes the pattern's settings to the partitions.
		if _, err := node.Open(ctx, d, false); err != nil {
			return place{}, nil, fmt.Errorf("%w: looking up %q: %w", ErrUnavailable, d, err)
		}
		return place{name: d}, node.InitialPartitions(), nil
	}
	find, mayCreate := node.Open, rights&settings.Create != 0
	if o.afresh {
		find = node.Reopen
	}
	record, err := find(ctx, d, o.create && mayCreate)
	switch missing := errors.Is(err, cluster.ErrNoDestination); {
	case missing && o.create && !node.Catalog().AutoCreate():
		return place{}, nil, fmt.Errorf("%w, and auto_create is off", about(d.String(), ErrNoDestination))
	case missing && o.create && !mayCreate:
		return place{}, nil, fmt.Errorf("%w: %q does not exist, and the roles of user %q have no right to create it",
			ErrForbidden, d, c.options.Identity.Name)
	case missing:
		return place{}, nil, about(d.String(), ErrNoDestination)
	case errors.Is(err, cluster.ErrTooManyDestinations):
		return place{}, nil, fmt.Errorf("%w: %w", ErrFull, err)
	case err != nil:
		return place{}, nil, fmt.Errorf("%w: looking up %q: %w", ErrUnavailable, d, err)
	case record.Name == deadMessageQueue && o.needs&settings.Write != 0 && !c.options.Identity.Internal:
		return place{}, nil, fmt.Errorf("%w: only the broker sends to %q", ErrForbidden, record.Name)
	}
	// The look-up may have brought a newer catalog than the one by which the name was judged.
	at := place{name: record.Name, record: record}
	_, err = c.authorize(at, o.needs)
	return at, []uint32{record.Partition}, err
}

// authorize is require, by the latest catalog, for a caller without the lock. It returns all the user's rights there.
func (c *Connection) authorize(p place, wanted settings.Rights) (settings.Rights, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.review(); c.over {
		return 0, context.Cause(c.alive)
	}
	return c.rightsOn(p), c.require(p, wanted)
}

// CreateDestination creates a destination unless it exists. A temporary one
// belongs to this connection, and outlives its socket by at least 30 seconds.
func (c *Connection) CreateDestination(ctx context.Context, d message.Destination) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkNewTemporary(d); err != nil {
		return err
	}
	at, partitions, err := c.open(ctx, d, opening{create: true})
	if err != nil || !d.Temporary() {
		return err
	}
	c.mu.Lock()
	full := len(c.temporaries) >= maxTemporaries
	c.mu.Unlock()
	if full {
		return tooMany("temporary destinations", maxTemporaries)
	}
	if err := c.call(ctx, &state.CreateTemporary{Target: state.Target{Destination: at.name}}, partitions...); err != nil {
		return about(d.String(), err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.temporaries[at.name] = true
	return nil
}

// DestroyDestination deletes one of this connection's temporary destinations.
func (c *Connection) DestroyDestination(ctx context.Context, d message.Destination) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if !d.Temporary() {
		return fmt.Errorf("%w: a client may delete only temporary destinations, not %q", ErrForbidden, d)
	}
	at, partitions, err := c.open(ctx, d, opening{})
	if err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.temporaries, at.name)
	c.mu.Unlock()
	return about(d.String(), c.call(ctx, &state.DestroyTemporary{Target: state.Target{Destination: at.name}}, partitions...))
}

// VerifyDestination checks that d and a selector can be used. With auto_create, an ordinary destination need not exist yet.
func (c *Connection) VerifyDestination(ctx context.Context, d message.Destination, selector string) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := errors.Join(checkDestination(d), checkSelector(selector)); err != nil {
		return err
	}
	if d.Temporary() {
		meant, err := c.resolveTemporary(ctx, d)
		if err != nil {
			return err
		}
		return c.probe(ctx, meant, c.broker.cluster.Home(d.Name))
	}
	_, err := c.authorize(place{name: d}, 0)
	if err == nil && !c.broker.cluster.Catalog().AutoCreate() {
		_, _, err = c.open(ctx, d, opening{})
	}
	return err
}

// probe checks that d exists, and returns only after the connection's earlier commands to its partition.
func (c *Connection) probe(ctx context.Context, d message.Destination, partition uint32) error {
	return about(d.String(), c.call(ctx, &state.Probe{Target: state.Target{Destination: d}}, partition))
}

// SetClientID takes an ID that no other connection in the cluster has, unless
// all that have it share it. An empty ID gives the old one up. A leading ${u} gets the user's name.
func (c *Connection) SetClientID(ctx context.Context, id string, shared bool) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := checkName("a client ID", id); err != nil {
		return err
	}
	id, err := c.completeClientID(id)
	if err != nil {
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
