package session

import (
	"context"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// temporaries knows a connection's temporary destinations, and what it means by such a name.
//
// The cluster keeps a temporary destination under a name that includes its user's; see
// message.Destination.ScopedTo. Its own connection knows it by the name that it chose, and
// all others get the scoped one in a reply-to. Guest is alone in its cluster, so it needs no scope.
type temporaries struct {
	pipe   *pipeline
	access *access
	// own has the scoped names of those that this epoch created.
	own map[message.Destination]bool
	// lastReplyTo is the last reply-to that had to be looked up, so that a run of sends does that once.
	lastReplyTo struct{ given, meant message.Destination }
}

// unscope gives a message the names by which this connection knows its own destinations.
func (all *temporaries) unscope(m *message.Message) {
	if len(all.own) == 0 {
		return
	}
	for _, d := range [...]*message.Destination{&m.Destination, &m.ReplyTo} {
		if name, user := d.Unscoped(); user != "" && all.own[*d] {
			*d = name
		}
	}
}

// known returns the destination that a sender means, and whether that can be told without asking a partition.
func (all *temporaries) known(d message.Destination) (_ message.Destination, ok bool) {
	own := all.access.scoped(d)
	return own, own == d || all.own[own]
}

// resolve returns the destination that a sender means. An unscoped name is the user's own
// if it has such a destination. Else it is that of the only user who has had the name lately.
func (all *temporaries) resolve(ctx context.Context, d message.Destination) (own message.Destination, _ error) {
	p := all.pipe
	results, err := p.run(ctx, func() (_ calls, _ error) {
		var ok bool
		if own, ok = all.known(d); ok {
			return nil, nil
		}
		home := p.node.Cluster.Home(d.Name)
		return p.start(p.start(nil, probeOf(own), home), probeOf(d), home), nil
	})
	if len(results) > 0 && results[0].Status != state.OK && len(results[1].Data) > 0 {
		return d.ScopedTo(string(results[1].Data)), nil
	}
	return own, err
}

// resolveReplyTo is resolve for a reply-to, which may be another connection's, and so another user's.
// If it returns a step, the caller takes that and asks again.
func (all *temporaries) resolveReplyTo(d message.Destination) (message.Destination, unlockedStep) {
	if meant, ok := all.known(d); ok {
		return meant, nil
	} else if all.lastReplyTo.given == d {
		return all.lastReplyTo.meant, nil
	}
	return d, func(ctx context.Context) error {
		meant, err := all.resolve(ctx, d) // an error has ended the connection
		all.pipe.locked(func() { all.lastReplyTo.given, all.lastReplyTo.meant = d, meant })
		return err
	}
}
