package session

import (
	"context"
	"slices"

	"github.com/quoratemq/quorate/fsm/state"
)

// maxWastedBytes bounds what a transaction writes to the log in attempts that find a destination full.
const maxWastedBytes = 64 << 20

// awaitRoom holds a transaction back, for a bounded time, while a destination that blocks
// has no room for its sends. To see room is not to have it, since every waiting producer sees
// the same. So the sends go ahead of the commit, which reserves it, and again if they lose.
func (c *Connection) awaitRoom(ctx context.Context, find func() *transaction) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.review()
	tx := find()
	if tx == nil || tx.ahead != nil {
		return
	}
	var partitions []uint32
	for _, load := range tx.loads {
		if load.blocks() {
			partitions = append(partitions, load.partition)
		}
	}
	if len(partitions) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.broker.config.roomTimeout)
	defer cancel()
	tx.ahead = map[uint32]int{}
	serial := tx.serial
	wanted := func() bool { return tx.ahead != nil && tx.serial == serial && tx.doomed == nil && !c.over }
	// In order, or two transactions could each hold the room that the other waits for.
	slices.Sort(partitions)
	for _, partition := range slices.Compact(partitions) {
		// First if other sends wait, so as not to overtake them, or if there will be only one attempt.
		if wanted() && (len(c.lobbies) > 0 || !tx.canWaitFor(partition)) {
			c.queueUp(ctx, tx, partition)
		}
		for wasted := 0; wanted() && ctx.Err() == nil && wasted < maxWastedBytes && tx.canWaitFor(partition); {
			if full := c.sendAhead(ctx, tx, partition); !full || !wanted() {
				break
			}
			// The partition has doomed its share, so this only drops that.
			c.submit(partition, &state.Prepare{Serial: serial, Coordinator: partition}, nil)
			delete(tx.ahead, partition)
			wasted += sizeOf(tx.sends[partition])
			c.queueUp(ctx, tx, partition)
		}
	}
}

// canWaitFor reports whether waiting cures any want of room in a partition.
func (tx *transaction) canWaitFor(partition uint32) bool {
	for _, l := range tx.loads {
		depth, bytes := uint64(l.settings.MaxDepth), uint64(l.settings.MaxBytes)
		hopeless := depth > 0 && l.messages > depth || bytes > 0 && l.bytes > bytes
		if l.partition == partition && (hopeless || l.rejects()) {
			return false
		}
	}
	return true
}

// sendAhead submits a transaction's sends to a partition, and reports whether one found its destination full.
func (c *Connection) sendAhead(ctx context.Context, tx *transaction, partition uint32) (full bool) {
	commands, answered := tx.sends[partition], make(chan struct{}, 1)
	unanswered, refused := len(commands), false
	tx.ahead[partition] = len(commands)
	count := func(r state.Result) {
		refused = refused || r.Status == state.Full
		if unanswered--; unanswered == 0 {
			notify(answered)
		}
	}
	for i := range commands {
		c.submitEncoded(c.lanes[partition], count, commands[i:i+1]...)
	}
	c.waitUnlocked(ctx, answered)
	return refused
}

// queueUp waits in the lobbies of a transaction's destinations in a partition, until each has had room.
func (c *Connection) queueUp(ctx context.Context, tx *transaction, partition uint32) {
	waiters, answered := map[*waiter]*lobby{}, make(chan struct{}, 1)
	for _, load := range tx.loads {
		if load.partition != partition || !load.blocks() {
			continue
		}
		w := &waiter{messages: load.messages, bytes: load.bytes}
		w.done = func(error) {
			delete(waiters, w)
			notify(answered)
		}
		waiters[w] = c.joinLobby(&load.target, w)
	}
	for len(waiters) > 0 && ctx.Err() == nil && !c.over {
		c.waitUnlocked(ctx, answered)
	}
	for w, l := range waiters {
		l.held = slices.DeleteFunc(l.held, func(other *waiter) bool { return other == w })
		c.attend(l)
	}
}

func (c *Connection) waitUnlocked(ctx context.Context, wake <-chan struct{}) {
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-wake:
	case <-ctx.Done():
	case <-c.alive.Done():
	}
}

// recall frees the room that a transaction has reserved. A partition lets go only of prepared work.
func (c *Connection) recall(tx *transaction) {
	for partition := range tx.ahead {
		c.submit(partition, &state.Prepare{Serial: tx.serial, Coordinator: partition}, nil)
		c.submit(partition, &state.Finish{Tx: c.txID(tx.serial), Acks: state.Interrupted}, nil)
	}
}
