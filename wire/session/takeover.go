package session

import (
	"context"
	"errors"
	"time"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// resetWait is how long a connection has to end after a probe. A host that has forgotten it answers with a reset.
	resetWait = 250 * time.Millisecond
	// holderTimeout is how long a node may take to vouch for a connection. One whose process has gone refuses at once.
	holderTimeout = 5 * time.Second
)

var isAliveMethod = rpc.Method[uint64, bool]{Name: "session.is-alive", SkipCatalog: true}

// TakeClientID is SetClientID, without sharing, for a client that reconnects and cannot name its old connection. If
// a connection of the same user has taken the ID and is no longer alive, that one is ended in every partition.
func (c *Connection) TakeClientID(ctx context.Context, id string) error {
	return setClientID(ctx, c, id, func(ctx context.Context, name string, home uint32) error {
		claim := &state.SoleClaim{Name: name, User: c.options.Identity.Name}
		results, err := c.pipe.callEach(ctx, claim, home)
		if err != nil {
			return err
		}
		holder, sameUser := results[0].Holder()
		if !sameUser {
			return firstRefusal(results, nil)
		}
		if alive, err := c.pipe.node.isAlive(ctx, holder); err != nil {
			return err
		} else if alive {
			return firstRefusal(results, nil)
		}
		// The connection's own commands follow these, so it need not wait for a partition that it does not use.
		c.pipe.locked(func() {
			for _, partition := range c.pipe.node.Cluster.Partitions() {
				c.pipe.submit(partition, &holder.Fence, nil)
			}
		})
		return c.pipe.call(ctx, claim, home)
	})
}

// holderIsAlive asks the node of a connection. If that does not answer, the connection counts as dead. That is safe
// even if it is wrong, since the connection is then fenced.
func (b *Broker) holderIsAlive(ctx context.Context, holder state.Holder) (bool, error) {
	if c := b.find(holder.Connection); c != nil {
		return survivesProbe(ctx, c), nil
	} else if b.node.Peers == nil {
		return true, nil
	}
	asking, cancel := context.WithTimeout(ctx, holderTimeout)
	defer cancel()
	alive, err := isAliveMethod.Call(asking, b.node.Peers, holder.Node, holder.Connection)
	if ctx.Err() != nil || errors.Is(err, rpc.ErrClosed) {
		return false, errors.Join(ErrUnavailable, err)
	}
	return alive, nil
}

func (b *Broker) serveIsAlive(ctx context.Context, id uint64) (bool, error) {
	c := b.find(id)
	return c != nil && survivesProbe(ctx, c), nil
}

func (b *Broker) find(id uint64) *Connection {
	for _, c := range b.snapshot() {
		if c.ID() == id {
			return c
		}
	}
	return nil
}

// survivesProbe writes to the client, and reports whether the connection survives that.
func survivesProbe(ctx context.Context, c *Connection) bool {
	if c.client.Probe != nil {
		_ = c.pipe.ifAlive(func() error { c.client.Probe(); return nil })
	}
	select {
	case <-c.pipe.alive.Done():
	case <-ctx.Done():
	case <-time.After(resetWait):
	}
	return c.pipe.err() == nil
}
