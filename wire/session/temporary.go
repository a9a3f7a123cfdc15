package session

import (
	"context"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// The cluster keeps a temporary destination under a name that includes its user's; see
// message.Destination.ScopedTo. Its own connection knows it by the name that it chose, and
// all others get the scoped one in a reply-to. Guest is alone in its cluster, so it needs no scope.

// scoped takes an unscoped temporary name as the user's own. It leaves any other alone.
func (c *Connection) scoped(d message.Destination) message.Destination {
	if id := &c.options.Identity; d.Temporary() && !id.Guest && !id.Internal {
		if _, user := d.Unscoped(); user == "" {
			return d.ScopedTo(id.Name)
		}
	}
	return d
}

// unscope gives a message the names by which this connection knows its own destinations. The lock must be held.
func (c *Connection) unscope(m *message.Message) {
	if len(c.temporaries) == 0 {
		return
	}
	for _, d := range [...]*message.Destination{&m.Destination, &m.ReplyTo} {
		if name, user := d.Unscoped(); user != "" && c.temporaries[*d] {
			*d = name
		}
	}
}

// resolveTemporary returns the destination that a sender means. An unscoped name is the user's
// own if it has such a destination. Else it is that of the only user who has had the name lately.
func (c *Connection) resolveTemporary(ctx context.Context, d message.Destination) (message.Destination, error) {
	own := c.scoped(d)
	c.mu.Lock()
	if own == d || c.temporaries[own] {
		c.mu.Unlock()
		return own, nil
	}
	var pending answers
	for _, name := range [...]message.Destination{own, d} {
		pending = c.start(pending, c.broker.cluster.Home(d.Name), &state.Probe{Target: state.Target{Destination: name}})
	}
	c.mu.Unlock()
	results, err := c.await(ctx, pending)
	if err == nil && results[0].Status != state.OK && len(results[1].Data) > 0 {
		return d.ScopedTo(string(results[1].Data)), nil
	}
	return own, err
}

// resolveReplyTo is resolveTemporary for a reply-to, which may be another connection's, and so another
// user's. The lock must be held. It lets go of it only to look up such a name, once for a run of sends.
func (c *Connection) resolveReplyTo(d message.Destination) message.Destination {
	if own := c.scoped(d); own == d || c.temporaries[own] {
		return own
	}
	if c.replyTo.given == d {
		return c.replyTo.meant
	}
	ctx, cancel := bounded(c.alive)
	defer cancel()
	c.mu.Unlock()
	meant, err := c.resolveTemporary(ctx, d)
	c.mu.Lock()
	if err == nil { // else it counts as the user's own, which sends no reply to a stranger
		c.replyTo.given, c.replyTo.meant = d, meant
	}
	return meant
}

func checkNewTemporary(d message.Destination) error {
	if _, user := d.Unscoped(); user != "" {
		return fmt.Errorf("%w: only the broker ends a temporary destination's name with a user's, as in %q", ErrForbidden, d)
	}
	return nil
}
