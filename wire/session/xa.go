package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// maxBranchTime ends before a coordinator forgets that it timed out the
// XID's earlier branches, after which a later one could commit alone.
const maxBranchTime = ResendWindow

// StartXA starts or joins an XA transaction. Each start needs an EndXA, except
// one that only resumes what was suspended without a word to the broker.
func (c *Connection) StartXA(xid XID, resume bool) (int64, error) {
	if err := xid.check(); err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return 0, context.Cause(c.alive)
	}
	tx := c.branches[xid]
	if tx == nil {
		var err error
		if tx, err = c.addTransaction(true); err != nil {
			return 0, err
		}
		tx.xid, c.branches[xid] = xid, tx
		if resume && c.options.Resumed {
			tx.doom(errors.New("its suspended work may have been lost with an earlier connection"))
		}
	}
	if !resume || tx.starts == 0 {
		tx.starts++
	}
	return tx.id, nil
}

// XID returns the XID of an XA transaction that has been started and not ended.
func (c *Connection) XID(transaction int64) (XID, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tx := c.transactions[transaction]; tx != nil && tx.session == nil {
		return tx.xid, true
	}
	return "", false
}

// EndXA writes this connection's work to its partitions and records it under
// the XID, so that the remaining steps may come through any node.
func (c *Connection) EndXA(ctx context.Context, xid XID, failed bool) error {
	if !failed {
		c.awaitRoom(ctx, func() *transaction { return c.branches[xid] })
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := xid.check(); err != nil {
		return err
	}
	enlist := &state.Enlist{XID: c.stored(xid), RollbackOnly: failed}
	var doomed error
	var votes answers
	c.mu.Lock()
	switch tx := c.branches[xid]; {
	case c.over:
		c.mu.Unlock()
		return context.Cause(c.alive)
	case tx == nil && !c.options.Resumed:
		c.mu.Unlock()
		return fmt.Errorf("%w: it was not started on this connection, or has ended", ErrNoTransaction)
	case tx == nil:
		// Its other branches must not commit without this one.
		enlist.Serial = uint64(c.newSerial(true))
		doomed = fmt.Errorf("%w: its work was lost with an earlier connection", ErrRolledBack)
	default:
		if time.Since(tx.began) > maxBranchTime {
			tx.doom(fmt.Errorf("it was at work for more than %v", maxBranchTime))
		}
		if enlist.Serial, doomed = tx.serial, tx.doomed; failed || doomed != nil {
			c.discardWork(tx)
		}
		enlist.Participants = c.hand(tx)
		votes = c.prepare(enlist.Serial, c.coordinator(xid), enlist.Participants)
		tx.serial = uint64(c.newSerial(true))
		if tx.starts--; tx.starts == 0 {
			c.removeTransaction(tx)
		}
	}
	c.mu.Unlock()

	if doomed == nil {
		doomed = c.awaitPrepared(ctx, enlist.Serial, enlist.Participants, votes)
	}
	enlist.RollbackOnly = failed || doomed != nil
	if err := c.call(ctx, enlist, c.coordinator(xid)); err != nil {
		c.abort(enlist.Serial, enlist.Participants)
		return err
	}
	return doomed
}

// step takes one step at the coordinator, and finishes the branches if that decided the outcome.
func (c *Connection) step(ctx context.Context, xid XID, step state.Step) (Outcome, error) {
	if err := xid.check(); err != nil {
		return 0, err
	}
	c.mu.Lock()
	tx := c.branches[xid]
	c.mu.Unlock()
	if tx != nil {
		if step != state.StepRollback && step != state.StepVerify {
			return 0, fmt.Errorf("%w: the XA transaction has not been ended", ErrInvalid)
		}
		if err := c.EndXA(ctx, xid, true); errors.Is(err, ErrUnknown) {
			return 0, err
		}
		c.mu.Lock()
		if c.branches[xid] == tx {
			c.rollBack(tx)
		}
		c.mu.Unlock()
	}
	coordinator, r, err := c.conclude(ctx, xid, step)
	if err != nil {
		return 0, err
	}
	switch r.Status {
	case state.InDoubt:
		return Prepared, nil
	case state.OK:
		c.finish(ctx, coordinator, r.Branches(), state.Consumed)
		return Committed, nil
	case state.RolledBack:
		acks := state.Interrupted
		if step == state.StepRollback {
			acks = state.Failed
		}
		c.finish(ctx, coordinator, r.Branches(), acks)
		return RolledBack, nil
	case state.OutOfOrder:
		return 0, fmt.Errorf("%w: the XA transaction has not been prepared", ErrInvalid)
	default:
		return 0, refusal(r.Status)
	}
}

// advance is step for a caller that wants the transaction to commit.
func (c *Connection) advance(ctx context.Context, xid XID, step state.Step) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	outcome, err := c.step(ctx, xid, step)
	if outcome == RolledBack {
		return ErrRolledBack
	}
	return err
}

// PrepareXA promises that the transaction can commit, until its manager decides.
// Before a one-phase commit it only checks: no manager would come back for that one.
func (c *Connection) PrepareXA(ctx context.Context, xid XID, onePhase bool) error {
	if onePhase {
		return c.advance(ctx, xid, state.StepCheck)
	}
	return c.advance(ctx, xid, state.StepPrepare)
}

// CommitXA commits an XA transaction. Repeating it within ten minutes gives the same answer.
func (c *Connection) CommitXA(ctx context.Context, xid XID, onePhase bool) error {
	if onePhase {
		return c.advance(ctx, xid, state.StepCommitOnePhase)
	}
	return c.advance(ctx, xid, state.StepCommit)
}

// RollbackXA rolls an XA transaction back, and returns once what it consumed is in its queues again.
func (c *Connection) RollbackXA(ctx context.Context, xid XID) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	outcome, err := c.step(ctx, xid, state.StepRollback)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, con := range c.consumers {
		if con.heldBack != nil && con.xid == xid {
			con.stopWaiting()
			// A later message may have slipped in before the leader heard that the consumer waits.
			c.flush(con)
		}
	}
	if outcome == Committed {
		return fmt.Errorf("%w: the XA transaction has committed", ErrInvalid)
	}
	return err
}

// VerifyXA finds out what became of an XA transaction. One that is not prepared is rolled back.
func (c *Connection) VerifyXA(ctx context.Context, xid XID) (Outcome, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	return c.step(ctx, xid, state.StepVerify)
}
