package stomp

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// maxTransactions bounds those that one connection has open.
const maxTransactions = 128

// transaction has a transacted session to itself, since STOMP lets several be open at once.
type transaction struct {
	*session.Transaction
	senders *senders

	// lastID is the latest duplicate ID among its sends, and since counts the sends after that one.
	lastID string
	since  int
}

// duplicateID returns the duplicate ID for the transaction's next send, whose own ID is given, and may be "".
// On Artemis one ID stands for a whole transaction, so a send without one gets the latest ID and a number.
func (tx *transaction) duplicateID(given string) (string, error) {
	switch {
	case given == "":
		if tx.since++; tx.lastID == "" {
			return "", nil
		}
		return fmt.Sprintf("%s\x00%d", tx.lastID, tx.since), nil
	case tx.lastID == "" && tx.since > 0:
		return "", fmt.Errorf("%s must be on the first SEND of a transaction too, or a repeat would store that one again", headerDuplicateID)
	}
	tx.lastID, tx.since = given, 0
	return given, nil
}

// transactions are a connection's open transactions. They belong to its reader.
//
// A subscription whose SUBSCRIBE named a transaction is transacted, as on OpenMQ. It gets messages only while it has
// a transaction: first the one that it named, and after that always the next one to begin.
type transactions struct {
	byName     map[string]*transaction
	spare      []*senders // of transactions that have ended, to be used again
	transacted []*subscription
}

// named returns the transaction that a frame names, or nil if it names none.
func (all *transactions) named(f *fields) (*transaction, error) {
	name, present := f.Lookup(headerTransaction)
	if tx := all.byName[name]; tx != nil || !present {
		return tx, nil
	}
	return nil, fmt.Errorf("transaction %.64q is not open", name)
}

func (all *transactions) begin(f *fields, c *session.Connection) (err error) {
	name := f.label(headerTransaction)
	switch {
	case f.err != nil:
		return f.err
	case all.byName[name] != nil:
		return fmt.Errorf("transaction %q is already open", name)
	case len(all.byName) >= maxTransactions:
		return fmt.Errorf("%w: a connection may have %d open transactions", session.ErrFull, maxTransactions)
	}
	tx := &transaction{}
	if last := len(all.spare) - 1; last >= 0 {
		tx.senders, all.spare = all.spare[last], all.spare[:last]
	} else if tx.senders, err = newSenders(c, session.Transacted); err != nil {
		return err
	}
	if tx.Transaction, err = tx.senders.session.Begin(); err != nil {
		return err
	}
	all.byName[name] = tx
	for _, s := range all.transacted {
		if s.tx == nil {
			s.tx, s.acked = tx, false
			s.session.SetStarted(true)
		}
	}
	return nil
}

// remove forgets a transaction that is ending, and pauses its subscriptions. On an abort, their unacknowledged messages go back.
func (all *transactions) remove(name string, aborted bool, c *session.Connection) {
	tx := all.byName[name]
	delete(all.byName, name)
	all.spare = append(all.spare, tx.senders)
	for _, s := range all.transacted {
		if s.tx != tx {
			continue
		}
		s.tx = nil
		if s.session.SetStarted(false); !aborted {
			continue
		}
		// Most were only prefetched. A failure counts against those that were acknowledged, or else against the oldest.
		tags := s.receiver.Awaited()
		if !s.acked && len(tags) > 0 {
			c.Settle(session.Settlement{Tags: tags[:1], Outcome: session.Failed}, nil)
			tags = tags[1:]
		}
		c.Settle(session.Settlement{Tags: tags, Outcome: session.Interrupted}, nil)
	}
}

// endTransaction commits or aborts. The reader waits, so that later frames cannot overtake the work.
func (c *connection) endTransaction(r *request, f *fields) error {
	name := f.label(headerTransaction)
	tx, err := c.transactions.named(f)
	if f.err == nil && tx == nil && f.Command == frame.Abort && r.receipt == "" {
		// This is usual after a reconnect. With a receipt it is refused, since the transaction may have committed.
		return nil
	}
	if f.check(err); f.err != nil {
		return f.err
	}
	c.transactions.remove(name, f.Command == frame.Abort, c.session)
	if f.Command == frame.Abort {
		tx.Rollback()
		return nil
	}
	if err := c.awaitTurnToCommit(r); err != nil {
		return err
	}
	return tx.Commit(c.ctx)
}

// awaitTurnToCommit waits until the earlier frames are answered, so that a refusal of one of them prevents the commit.
// It has a time limit, because a blocked SEND may be waiting for an ACK that the reader has not read yet.
func (c *connection) awaitTurnToCommit(r *request) error {
	timeout := c.server.config.turnTimeout
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	err := c.out.AwaitOthersAnswered(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		reason := fmt.Errorf("COMMIT: %w: a frame before it had no outcome for %v, as when a destination is full and blocks",
			session.ErrRolledBack, timeout)
		c.out.Logger.Warn("closing connection", "error", reason)
		c.out.Dismiss(c.out.encoder(errorFrame(reason, r.receipt)), 0)
	}
	return err
}
