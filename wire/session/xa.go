package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// maxBranchTime ends before a coordinator forgets that it timed out the
// XID's earlier branches, after which a later one could commit alone.
const maxBranchTime = ResendWindow

// XID is an XA transaction's identity, in any form that is the same each time.
type XID string

const (
	maxXIDSize = 256
	// A stored XID starts with its user's name between two of these, which no
	// name can hold. So each user has XIDs of their own. Guest's are stored as they are.
	ownerMark = "\xff"
)

func (x XID) check() error {
	if len(x) == 0 || len(x) > maxXIDSize {
		return fmt.Errorf("%w: an XID has 1 to %d bytes", ErrInvalid, maxXIDSize)
	}
	return nil
}

// SplitXID takes apart an XID as partitions store it. The user is empty for the built-in guest.
func SplitXID(stored string) (user string, xid XID) {
	if rest, owned := strings.CutPrefix(stored, ownerMark); owned {
		if user, own, ok := strings.Cut(rest, ownerMark); ok {
			return user, XID(own)
		}
	}
	return "", XID(stored)
}

// stored returns the name under which partitions know one of a user's XIDs.
func (x XID) stored(owner string) string {
	if owner == "" {
		return string(x)
	}
	return ownerMark + owner + ownerMark + string(x)
}

// XA is a connection's part in XA transactions. Work between Start and End is a branch, which
// waits at this node. The coordinator is the partition that the XID hashes to, and it keeps the
// rest of the state, so the steps after End may come through any connection of any node.
type XA struct {
	pipe   *pipeline
	access *access
	open   *transactions
}

// Start starts or joins a branch. Each Start needs an End, except
// one that only resumes what the client suspended without telling the broker.
func (xa *XA) Start(xid XID, resume bool) (tx *Transaction, _ error) {
	if err := xid.check(); err != nil {
		return nil, err
	}
	err := xa.pipe.ifAlive(func() (err error) {
		if tx = xa.open.byXID[xid]; tx == nil {
			if tx, err = xa.open.begin(nil, xid); err != nil {
				return err
			}
			if resume && xa.pipe.connect.Resumed {
				tx.doom(errors.New("its suspended work may have been lost with an earlier connection"))
			}
		}
		if !resume || tx.starts == 0 {
			tx.starts++
		}
		return nil
	})
	return tx, err
}

// branch takes the lock, and returns the open branch of an XID, or nil.
func (xa *XA) branch(xid XID) *Transaction {
	xa.pipe.mu.Lock()
	defer xa.pipe.mu.Unlock()
	return xa.open.byXID[xid]
}

// End writes the branch's work to its partitions and records it at the coordinator. It waits for capacity as Commit does.
func (xa *XA) End(ctx context.Context, xid XID, failed bool) error {
	if err := xid.check(); err != nil {
		return err
	}
	if tx := xa.branch(xid); tx != nil && !failed {
		tx.reserve(ctx)
	}
	ctx, cancel := xa.pipe.bounded(ctx)
	defer cancel()
	p, stored := xa.pipe, xid.stored(xa.access.owner())
	c, coordinator := commit{pipe: p}, p.node.Cluster.Home(stored)
	var doomed error
	if err := p.ifAlive(func() error {
		switch tx := xa.open.byXID[xid]; {
		case tx == nil && !p.connect.Resumed:
			return fmt.Errorf("%w: it was not started on this connection, or has ended", ErrNoTransaction)
		case tx == nil:
			// Its other branches must not commit without this one.
			c.Serial, doomed = uint64(xa.open.serials.next(true)), fmt.Errorf("%w: its work was lost with an earlier connection", ErrRolledBack)
		default:
			if time.Since(tx.began) > maxBranchTime {
				tx.doom(fmt.Errorf("it was at work for more than %v", maxBranchTime))
			}
			if c.Serial, doomed = tx.serial, tx.doomed; failed || doomed != nil {
				tx.discardWork()
			}
			c.participants = tx.submitWork()
			c.votes = p.start(nil, &state.Prepare{Serial: c.Serial, Coordinator: coordinator}, c.participants...)
			tx.serial = uint64(xa.open.serials.next(true))
			if tx.starts--; tx.starts == 0 {
				tx.remove()
			}
		}
		return nil
	}); err != nil {
		return err
	}
	if doomed == nil {
		doomed = c.awaitPrepared(ctx)
	}
	enlist := &state.Enlist{XID: stored, Serial: c.Serial, Participants: c.participants, RollbackOnly: failed || doomed != nil}
	if err := p.call(ctx, enlist, coordinator); err != nil {
		p.locked(func() { p.abort(c.Serial, c.participants...) })
		return err
	}
	return doomed
}

// Prepare promises that the transaction can commit, until its manager decides.
// Before a one-phase commit it only checks: no manager would come back for that one.
func (xa *XA) Prepare(ctx context.Context, xid XID, onePhase bool) error {
	if onePhase {
		return unlessRolledBack(xa.step(ctx, xid, state.StepCheck))
	}
	return unlessRolledBack(xa.step(ctx, xid, state.StepPrepare))
}

// Commit commits a transaction. Repeating it within ten minutes gives the same answer.
func (xa *XA) Commit(ctx context.Context, xid XID, onePhase bool) error {
	if onePhase {
		return unlessRolledBack(xa.step(ctx, xid, state.StepCommitOnePhase))
	}
	return unlessRolledBack(xa.step(ctx, xid, state.StepCommit))
}

func unlessRolledBack(s TransactionState, err error) error {
	if s == RolledBack {
		return ErrRolledBack
	}
	return err
}

// Rollback rolls a transaction back, and returns once what it accepted is in its queues again.
func (xa *XA) Rollback(ctx context.Context, xid XID) error {
	outcome, err := xa.step(ctx, xid, state.StepRollback)
	xa.pipe.mu.Lock()
	defer xa.pipe.mu.Unlock()
	for r := range xa.open.dispatcher.receivers {
		if r.paused != nil && r.xid == xid {
			r.unpause()
			r.flush() // a later message may have been dealt before the leader heard of the pause
		}
	}
	if outcome == Committed {
		return fmt.Errorf("%w: the XA transaction has committed", ErrInvalid)
	}
	return err
}

// Verify finds out what became of a transaction. One that is not prepared is rolled back.
func (xa *XA) Verify(ctx context.Context, xid XID) (TransactionState, error) {
	return xa.step(ctx, xid, state.StepVerify)
}

// Recover lists the user's prepared transactions in the whole cluster, or for an admin everyone's.
func (xa *XA) Recover(ctx context.Context) (xids []XID, _ error) {
	list, err := xa.prepared(ctx)
	for _, stored := range list {
		_, xid := SplitXID(stored)
		xids = append(xids, xid)
	}
	return xids, err
}

// step takes one step at the coordinator, and finishes the branches if that decided the outcome.
func (xa *XA) step(ctx context.Context, xid XID, step state.Step) (TransactionState, error) {
	ctx, cancel := xa.pipe.bounded(ctx)
	defer cancel()
	if err := xid.check(); err != nil {
		return 0, err
	}
	if tx := xa.branch(xid); tx != nil {
		if step != state.StepRollback && step != state.StepVerify {
			return 0, fmt.Errorf("%w: the XA transaction has not been ended", ErrInvalid)
		}
		if err := xa.End(ctx, xid, true); errors.Is(err, ErrUnknown) {
			return 0, err
		}
		xa.pipe.locked(tx.rollBack) // it is still open if it was joined
	}
	coordinator, r, err := xa.conclude(ctx, xid, step)
	switch {
	case err != nil:
		return 0, err
	case r.Status == state.InDoubt:
		return Prepared, nil
	case r.Status == state.OK:
		decision{coordinator: coordinator, branches: r.Branches(), acks: state.Consumed}.finish(ctx, xa.pipe)
		return Committed, nil
	case r.Status == state.RolledBack:
		acks := state.Interrupted
		if step == state.StepRollback {
			acks = state.Failed
		}
		decision{branches: r.Branches(), acks: acks}.finish(ctx, xa.pipe)
		return RolledBack, nil
	case r.Status == state.OutOfOrder:
		return 0, fmt.Errorf("%w: the XA transaction has not been prepared", ErrInvalid)
	}
	return 0, refusal(r.Status)
}

// conclude takes a step of this user's transaction or, if there is none, of another's that it may conclude.
func (xa *XA) conclude(ctx context.Context, xid XID, step state.Step) (coordinator uint32, r state.Result, err error) {
	try := func(stored string) {
		var results []state.Result
		coordinator = xa.pipe.node.Cluster.Home(stored)
		if results, err = xa.pipe.callEach(ctx, &state.Conclude{XID: stored, Step: step}, coordinator); err == nil {
			r = results[0]
		}
	}
	if try(xid.stored(xa.access.owner())); r.Status == state.NoTransaction && xa.access.isAdmin() {
		var others []string
		others, err = xa.prepared(ctx)
		for _, stored := range others {
			if _, theirs := SplitXID(stored); theirs == xid {
				try(stored)
				break
			}
		}
	}
	return coordinator, r, err
}

// prepared lists, as stored, the prepared transactions that this user may conclude. An admin may conclude
// any user's, as a manager's recovery account must. A user with a colon in its name is a part of the broker,
// such as a bridge, and only it may conclude its own: no manager knows their outcome.
func (xa *XA) prepared(ctx context.Context) (list []string, _ error) {
	results, err := xa.pipe.callEach(ctx, &state.ListPrepared{}, xa.pipe.node.Cluster.InitialPartitions()...)
	admin := xa.access.isAdmin()
	for _, r := range results {
		for _, stored := range r.XIDs() {
			if user, _ := SplitXID(stored); admin && !strings.Contains(user, ":") || user == xa.access.owner() {
				list = append(list, stored)
			}
		}
	}
	return list, err
}
