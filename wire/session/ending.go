package session

import (
	"context"
	"fmt"

	"github.com/quoratemq/quorate/fsm/state"
)

// Close ends the connection at the client's request. It returns once all its
// sends are stored, its messages are back and its client ID is free. ErrFull
// means that it has ended without some sends, whose destination stayed full.
func (c *Connection) Close(ctx context.Context) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	refused := c.emptyLobbies(ctx, RequestTimeout/2)
	c.mu.Lock()
	if c.over {
		c.mu.Unlock()
		return context.Cause(c.alive)
	}
	for _, s := range c.sessions {
		c.endEarlyAck(s)
	}
	farewells := c.end(errClientLeft, true)
	c.mu.Unlock()
	for _, farewell := range farewells {
		var err error
		select {
		case err = <-farewell:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.client.Drop(err)
			return fmt.Errorf("%w: %w", ErrUnknown, err)
		}
	}
	return refused
}

// Abandon ends a connection whose client has gone without a word. One of the messages that it holds may be what killed it.
func (c *Connection) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.awaitWildcards(); c.over {
		return
	}
	c.settleAll(c.blameDeath())
	c.end(errClientLeft, false)
}

// Evict ends a connection that the broker closes for reasons of its own, which are no message's fault.
func (c *Connection) Evict() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.awaitWildcards()
	c.end(errClientLeft, false)
}

func (c *Connection) drop(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropLocked(cause)
}

func (c *Connection) dropLocked(cause error) {
	if !c.over {
		c.end(cause, false)
		c.client.Drop(cause)
	}
}

// end lets go of everything. Commands already submitted still take effect.
// Each channel reports when a partition has seen the connection off.
func (c *Connection) end(cause error, final bool) []chan error {
	if c.over {
		return nil
	}
	c.over = true
	c.cancel(fmt.Errorf("%w: %w", ErrUnknown, cause))
	c.broker.forget(c)
	c.account()
	c.abandonLobbies()
	c.abandonWildcards()
	for _, i := range c.isolations {
		i.timer.Stop()
	}
	for _, tx := range c.transactions {
		c.removeTransaction(tx)
	}
	for _, con := range c.consumers {
		con.stopWaiting()
		con.thread.stop()
		for _, l := range con.legs {
			l.lane.Mute(uint64(con.id))
			// Closed first, or the leader could hand the returned messages straight back.
			l.lane.Submit(&state.CloseConsumer{Consumer: uint64(con.id)}, nil)
			l.lane.Submit(l.returnUnwritten(), nil)
		}
	}
	var farewells []chan error
	for partition, lane := range c.lanes {
		farewell, orphaned := make(chan error, 1), lane.unanswered
		c.broker.memory.orphan(partition, orphaned)
		c.broker.leaving.Add(1)
		lane.Close(final, func(err error) {
			c.broker.memory.orphan(partition, -orphaned)
			farewell <- err
			c.broker.laneLeft()
		})
		farewells = append(farewells, farewell)
	}
	c.lanes, c.consumers, c.replaced, c.producers, c.sessions = nil, nil, nil, nil, nil
	c.starved, c.browsers, c.lingering = nil, nil, nil
	return farewells
}
