package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxNameSize bounds a client ID and a subscription's name, in bytes.
const maxNameSize = 1024

var deadMessageQueue = settings.DeadMessageQueue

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
	_, err := selector.Compile(text)
	if syntax, ok := errors.AsType[*selector.SyntaxError](err); ok {
		return fmt.Errorf("%w at position %d: %s", ErrBadSelector, syntax.Position, syntax.Reason)
	}
	return err
}

func checkName(what, name string) error {
	if len(name) > maxNameSize || !utf8.ValidString(name) {
		return fmt.Errorf("%w: %s must be text of at most %d bytes", ErrInvalid, what, maxNameSize)
	}
	return nil
}

// CreateDestination creates a destination unless it exists. A temporary one
// belongs to this connection, and outlives its socket by at least 30 seconds.
func (c *Connection) CreateDestination(ctx context.Context, d message.Destination) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if _, user := d.Unscoped(); user != "" {
		return fmt.Errorf("%w: only the broker ends a temporary destination's name with a user's, as in %q", ErrForbidden, d)
	}
	t, err := c.access.open(ctx, d, purpose{create: true})
	if err != nil || !d.Temporary() {
		return err
	}
	cost := temporaryCost + len(t.name.Name)
	if err := c.pipe.ifAlive(func() error {
		if len(c.temporaries.own) >= maxTemporaries {
			return tooMany("temporary destinations", maxTemporaries)
		}
		return c.pipe.footprint.add("temporary destination", cost)
	}); err != nil {
		return err
	}
	err = c.pipe.call(ctx, &state.CreateTemporary{Target: state.Target{Destination: t.name}}, t.partition)
	c.pipe.locked(func() {
		if err != nil || c.temporaries.own[t.name] {
			c.pipe.footprint.remove(cost)
		} else {
			c.temporaries.own[t.name] = true
		}
	})
	return about(d.String(), err)
}

// DestroyDestination deletes one of this connection's temporary destinations.
func (c *Connection) DestroyDestination(ctx context.Context, d message.Destination) error {
	if !d.Temporary() {
		return fmt.Errorf("%w: a client may delete only temporary destinations, not %q", ErrForbidden, d)
	}
	t, err := c.access.open(ctx, d, purpose{})
	if err != nil {
		return err
	}
	c.pipe.locked(func() {
		if c.temporaries.own[t.name] {
			delete(c.temporaries.own, t.name)
			c.pipe.footprint.remove(temporaryCost + len(t.name.Name))
		}
	})
	return about(d.String(), c.pipe.call(ctx, &state.DestroyTemporary{Target: state.Target{Destination: t.name}}, t.partition))
}

// VerifyDestination checks that d and a selector can be used. With auto_create, an ordinary destination need not exist yet.
func (c *Connection) VerifyDestination(ctx context.Context, d message.Destination, selector string) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := errors.Join(checkDestination(d), checkSelector(selector)); err != nil {
		return err
	}
	if d.Temporary() {
		meant, err := c.temporaries.resolve(ctx, d)
		if err != nil {
			return err
		}
		return c.pipe.probe(ctx, target{name: meant, partition: c.pipe.node.Cluster.Home(d.Name)})
	}
	_, err := c.access.authorize(target{name: d}, 0)
	if err == nil && !c.pipe.node.Cluster.Catalog().AutoCreate() {
		_, err = c.access.open(ctx, d, purpose{})
	}
	return err
}

// BodyLimit returns the largest body that d takes, so that a front end can refuse a larger one unread.
func (c *Connection) BodyLimit(d message.Destination) int {
	if d.Wildcard() {
		return message.MaxBodySize
	}
	return int(c.pipe.node.Cluster.Catalog().SettingsOf(d).MaxMessageSize)
}
