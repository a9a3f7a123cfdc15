package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// Outcome is what has become of a transaction.
type Outcome uint8

// The outcomes that can be known.
const (
	Prepared Outcome = iota + 1
	Committed
	RolledBack
)

// Commit commits a local transaction on all its destinations or on none. Asked
// about one from before a reconnect, it reports what became of that.
func (c *Connection) Commit(ctx context.Context, id int64) error {
	c.awaitRoom(ctx, func() *transaction { return c.transactions[id] })
	ctx, cancel := bounded(ctx)
	defer cancel()
	c.mu.Lock()
	tx := c.transactions[id]
	if tx == nil || tx.session == nil {
		c.mu.Unlock()
		outcome, err := c.Verify(ctx, id)
		if outcome == RolledBack {
			return fmt.Errorf("%w: it is not open on this connection", ErrRolledBack)
		}
		return err
	}
	if tx.doomed != nil {
		c.rollBack(tx)
		c.mu.Unlock()
		return tx.doomed
	}
	urgencies := tx.urgencies()
	participants := c.hand(tx)
	c.removeTransaction(tx)
	commit := state.Commit{Serial: tx.serial, Slot: uint64(tx.session.slot)}
	if len(participants) <= 1 {
		var pending answers
		for _, only := range participants {
			pending = c.start(pending, only, &commit)
		}
		c.mu.Unlock()
		results, err := c.await(ctx, pending)
		if err != nil {
			return err
		}
		return c.explain(firstRefusal(results), participants)
	}
	c.chooseCoordinator(commit.Serial, participants, urgencies)
	// Under the same lock, or a Verify could find the transaction neither open nor prepared.
	votes := c.prepare(commit.Serial, participants[0], participants)
	c.mu.Unlock()
	return c.commitAcross(ctx, commit, participants, urgencies, votes)
}

func (c *Connection) txID(serial uint64) state.TxID {
	return state.TxID{Connection: c.clusterID, Serial: serial}
}

// prepare asks every participant to shield its work. The lock must be held.
func (c *Connection) prepare(serial uint64, coordinator uint32, participants []uint32) (votes answers) {
	for _, partition := range participants {
		votes = c.start(votes, partition, &state.Prepare{Serial: serial, Coordinator: coordinator})
	}
	return votes
}

// awaitPrepared waits until every participant has prepared, or else rolls all the work back.
func (c *Connection) awaitPrepared(ctx context.Context, serial uint64, participants []uint32, votes answers) error {
	results, err := c.collect(ctx, votes)
	switch {
	case c.alive.Err() != nil:
		return context.Cause(c.alive)
	case err != nil:
		// Only this node could decide to commit, so giving up is a known outcome.
		err = fmt.Errorf("%w: %w", ErrRolledBack, err)
	default:
		err = c.explain(firstRefusal(results), participants)
	}
	if err != nil {
		c.abort(serial, participants)
	}
	return err
}

// explain names the disk as the cause of a rollback, if it filled after the transaction's sends were accepted.
func (c *Connection) explain(err error, participants []uint32) error {
	if !errors.Is(err, ErrRolledBack) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, partition := range participants {
		if lane := c.lanes[partition]; lane != nil && lane.NoSpace() {
			return fmt.Errorf("%w: %s", err, errNoSpace.Error())
		}
	}
	return err
}

// abort rolls back work that is certain not to commit. It does nothing on a
// connection that is over, where the outcome may be unknown.
func (c *Connection) abort(serial uint64, participants []uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, partition := range participants {
		c.submit(partition, &state.Finish{Tx: c.txID(serial), Acks: state.Interrupted}, nil)
	}
}

// finish tells participants of a decision. If that fails their leaders will ask, so there is no error.
func (c *Connection) finish(ctx context.Context, coordinator uint32, branches []state.Branch, acks state.Disposition) {
	var pending answers
	c.mu.Lock()
	for _, b := range branches {
		for _, partition := range b.Participants {
			pending = c.start(pending, partition, &state.Finish{Tx: b.Tx, Acks: acks})
		}
	}
	c.mu.Unlock()
	if results, err := c.collect(ctx, pending); err != nil || firstRefusal(results) != nil || acks != state.Consumed {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range branches {
		if len(b.Participants) > 0 {
			c.submit(coordinator, &state.Forget{Tx: b.Tx}, nil)
		}
	}
}

// Verify finds out what became of a local transaction whose commit was cut off
// by a reconnect. Every partition has fenced the old epoch before it answers, so
// RolledBack is final; and Committed comes only once all the work has taken effect.
func (c *Connection) Verify(ctx context.Context, id int64) (Outcome, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if id&serialXA != 0 {
		return 0, fmt.Errorf("%w: transaction %d is not a local one, and must be named by its XID", ErrInvalid, id)
	}
	c.Rollback(id)
	has := func(results []state.Result, status state.Status) bool {
		return slices.ContainsFunc(results, func(r state.Result) bool { return r.Status == status })
	}
	// The commit may have gone through a node that knows of more partitions than this one.
	partitions, err := c.broker.cluster.CurrentPartitions(ctx)
	if err != nil {
		c.drop(err)
		return 0, context.Cause(c.alive)
	}
	for {
		results, err := c.callEach(ctx, partitions, &state.Verify{Serial: uint64(id)})
		switch {
		case err != nil:
			return 0, err
		case has(results, state.InDoubt):
			if err := pause(ctx); err != nil {
				c.drop(err)
				return 0, context.Cause(c.alive)
			}
		case has(results, state.OK):
			return Committed, nil
		case id < serialAt(time.Now().Add(-ResendWindow)):
			return 0, ErrForgotten
		case !c.options.Resumed && id < c.firstSerial:
			// It was another connection's, which is not fenced and whose commits are not ours to see.
			return 0, ErrForgotten
		default:
			return RolledBack, nil
		}
	}
}
