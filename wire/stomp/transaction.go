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
	sender *sender

	// lastID is the latest duplicate ID among its sends, and since counts the sends after that one.
	lastID string
	since  int
}

// duplicateID returns the duplicate ID for the transaction's next send, which gave this one or "".
// On Artemis one ID stands for a whole transaction, so a send without one gets the last, numbered.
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

// transactionOf returns the transaction that a frame names, or nil if it names none.
func (c *connection) transactionOf(f *fields) (*transaction, error) {
	name, named := f.Lookup(headerTransaction)
	if tx := c.transactions[name]; tx != nil || !named {
		return tx, nil
	}
	return nil, fmt.Errorf("transaction %.64q is not open", name)
}

func (c *connection) begin(f *fields) (err error) {
	name := f.label(headerTransaction)
	switch {
	case f.err != nil:
		return f.err
	case c.transactions[name] != nil:
		return fmt.Errorf("transaction %q is already open", name)
	case len(c.transactions) >= maxTransactions:
		return fmt.Errorf("%w: a connection may have %d open transactions", session.ErrFull, maxTransactions)
	case c.transactions == nil:
		c.transactions = map[string]*transaction{}
	}
	tx := &transaction{}
	if last := len(c.spare) - 1; last >= 0 {
		tx.sender, c.spare = c.spare[last], c.spare[:last]
	} else if tx.sender, err = c.newSender(session.Transacted); err != nil {
		return err
	}
	if tx.Transaction, err = tx.sender.session.Begin(); err != nil {
		return err
	}
	c.transactions[name] = tx
	c.resumeTransacted(tx)
	return nil
}

// conclude commits or aborts. The reader waits, so that later frames cannot overtake the work.
func (c *connection) conclude(d *request, f *fields) error {
	name := f.label(headerTransaction)
	tx, err := c.transactionOf(f)
	if f.err == nil && tx == nil && f.Command == frame.Abort && d.receipt == "" {
		return nil // as after a reconnect. A receipt could vouch for the rollback of one that has committed.
	}
	if f.check(err); f.err != nil {
		return f.err
	}
	c.pauseTransacted(tx, f.Command == frame.Abort)
	delete(c.transactions, name)
	c.spare = append(c.spare, tx.sender)
	if f.Command == frame.Abort {
		tx.Rollback()
		return nil
	}
	if err := c.awaitTurnToCommit(d); err != nil {
		return err
	}
	return tx.Commit(c.ctx)
}

// awaitTurnToCommit lets a refusal before a COMMIT keep it from happening, not only from being
// confirmed. It gives up, since a blocked SEND may be waiting for an ACK that is still unread.
func (c *connection) awaitTurnToCommit(d *request) error {
	timeout := c.server.config.turnTimeout
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	err := c.out.AwaitOthersAnswered(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		reason := fmt.Errorf("COMMIT: %w: a frame before it had no outcome for %v, as when a destination is full and blocks",
			session.ErrRolledBack, timeout)
		c.logger.Warn("closing connection", "error", reason)
		c.out.Dismiss(c.out.encoder(errorFrame(reason, d.receipt)), 0)
	}
	return err
}

// A subscription whose SUBSCRIBE named a transaction is transacted, as on OpenMQ. It gets messages only while
// it has a transaction: first that one, and then each time the next to begin.

func (c *connection) resumeTransacted(tx *transaction) {
	for _, s := range c.transacted {
		if s.tx == nil {
			s.tx, s.acked = tx, false
			s.session.SetStarted(true)
		}
	}
}

// pauseTransacted is for a transaction that ends. If it is aborted, unacknowledged messages go back too.
func (c *connection) pauseTransacted(tx *transaction, aborted bool) {
	for _, s := range c.transacted {
		if s.tx != tx {
			continue
		}
		s.tx = nil
		if s.session.SetStarted(false); !aborted {
			continue
		}
		// Most were only prefetched. A failure counts against those that were acknowledged, or else the oldest.
		tags := s.receiver.Awaited()
		if !s.acked && len(tags) > 0 {
			c.session.Settle(session.Settlement{Tags: tags[:1], Outcome: session.Failed}, nil)
			tags = tags[1:]
		}
		c.session.Settle(session.Settlement{Tags: tags, Outcome: session.Interrupted}, nil)
	}
}
