package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

const rollbackTimeout = 10 * time.Second

// A Coordinator is the caller's XA transaction manager. A worker begins a
// transaction for each poll, since a receipt must happen inside one.
type Coordinator interface {
	Begin(ctx context.Context) (Transaction, error)
}

// Transaction is one global transaction. The worker starts and ends the broker's
// branch, and then calls one of Commit and Rollback. The handler finds the
// transaction in [Delivery.Transaction], to enlist other resources.
type Transaction interface {
	// XID names the broker's branch.
	XID() client.XID
	// Commit prepares and commits the branch together with the other resources.
	// The branch is the coordinator's from here on, to roll back or to recover,
	// whatever Commit returns.
	Commit(ctx context.Context, branch *client.XAResource) error
	// Rollback undoes the other resources, after an empty poll or a failure. The
	// worker rolls back the branch, which was never prepared.
	Rollback(ctx context.Context) error
}

func (w *worker) pollInBranch() (got bool, err error) {
	ctx, cancel := w.transactionContext()
	defer cancel()
	tx, err := w.config.Coordinator.Begin(ctx)
	if err != nil {
		return false, fmt.Errorf("begin: %w", err)
	}
	xid, branch := tx.XID(), w.session.XA()
	if err := branch.Start(w.accepting, xid, client.XANew); err != nil {
		return false, errors.Join(err, w.rollBack(tx))
	}
	m, err := w.receive()
	if m == nil {
		return false, errors.Join(err, w.rollBack(tx))
	}

	w.markBusy()
	d := w.delivery(m)
	d.Transaction = tx
	if err = cmp.Or(w.callAndReply(ctx, m, d), context.Cause(ctx)); err == nil {
		err = branch.End(w.handleCtx, xid, client.XASuccess)
	}
	if err != nil {
		err = errors.Join(err, w.rollBack(tx))
	} else if err = tx.Commit(w.handleCtx, branch); err != nil {
		err = fmt.Errorf("commit: %w", err)
	}
	w.finish(m, err)
	return true, nil
}

// rollBack goes on for a while even if the run is aborted, since the broker would keep an ended branch, and its
// message, for minutes.
func (w *worker) rollBack(tx Transaction) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.handleCtx), rollbackTimeout)
	defer cancel()
	branch := w.session.XA()
	_ = branch.End(ctx, tx.XID(), client.XAFail) // it may have ended already; only the rollback's result matters
	err := branch.Rollback(ctx, tx.XID())
	if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrRolledBack) {
		err = nil // a reconnect has rolled it back
	}
	return errors.Join(err, tx.Rollback(ctx))
}
