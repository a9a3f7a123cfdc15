package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// rollbackUnlessPrepared is the value of JMQAutoRollback that has the broker roll
// back a transaction whose socket breaks.
const rollbackUnlessPrepared = 2

// transaction is a local transaction or an XA branch. It cannot outlast its socket.
type transaction struct {
	session   *Session
	socket    *socket
	id        int64 // 0 until the broker has begun it
	xid       XID
	used      bool
	abandoned bool // it will not commit, so its messages will be delivered again
	pending   int  // sends and acknowledgements without a reply
	consumed  []*delivery
	err       error
}

func (tx *transaction) packet(t packet.Type) *packet.Packet {
	return packet.New(t).SetLong(packet.JMQTransactionID, tx.id)
}

func (tx *transaction) name() string { return strconv.FormatInt(tx.id, 10) }

func (tx *transaction) add() {
	tx.used = true
	tx.pending++
}

// remove notes a reply. A transaction that lacks some of its work must not commit.
func (tx *transaction) remove(err error) {
	if err != nil && tx.err == nil {
		tx.err = rolledBack(err)
		tx.session.wake()
	}
	if tx.pending--; tx.pending == 0 {
		tx.session.changed.Notify()
	}
}

// failure returns why the transaction cannot commit, if it cannot.
func (tx *transaction) failure() error {
	if tx.err == nil && tx.socket.err != nil {
		tx.err = rolledBack(tx.socket.err)
	}
	return tx.err
}

// drain waits for the replies to the transaction's work, and returns its failure.
func (tx *transaction) drain(ctx context.Context) error {
	s := tx.session
	err := s.conn.until(ctx, s.conn.config.ackTimeout, &s.changed, func() bool { return tx.pending == 0 || tx.failure() != nil })
	if err == nil {
		err = s.conn.interrupted(ctx)
	}
	if tx.failure() == nil && err != nil {
		tx.err = rolledBack(err)
	}
	return tx.err
}

func (tx *transaction) abandon() {
	tx.abandoned = true
	tx.session.conn.dropTransactedSends(ErrRolledBack, func(s *send) bool { return s.tx == tx })
}

// transactionFailure returns why the open transaction cannot commit, if it
// cannot. One that broke before any work went into it is just forgotten.
func (s *Session) transactionFailure() error {
	if s.tx != nil && !s.tx.used && s.tx.socket.err != nil {
		s.tx = nil
	}
	if s.tx == nil {
		return nil
	}
	return s.tx.failure()
}

// prepareWork reports whether a send or receipt can join s.tx now, and begins a
// transaction if one is needed. The session is woken when that may have changed.
func (s *Session) prepareWork() (ready bool, err error) {
	if err := s.transactionFailure(); err != nil {
		return false, err
	}
	if s.mode != Transacted {
		return true, nil
	}
	if sock := s.conn.socket; s.tx == nil && sock != nil && s.settling == 0 {
		tx := &transaction{session: s, socket: sock}
		s.tx = tx
		sock.ask(s.packet(packet.StartTransaction).SetInt(packet.JMQAutoRollback, rollbackUnlessPrepared), func(r *request) {
			if r.err != nil {
				tx.err = rolledBack(r.err)
			} else {
				tx.id = r.reply.Int(packet.JMQTransactionID)
			}
			s.wake()
		})
	}
	return s.tx != nil && s.tx.id != 0, nil
}

func (s *Session) consumedInTransactions() []*delivery {
	var consumed []*delivery
	if s.tx != nil {
		consumed = append(consumed, s.tx.consumed...)
	}
	for _, tx := range s.suspended {
		consumed = append(consumed, tx.consumed...)
	}
	return consumed
}

// detach takes the local transaction from the session, or returns nil if it holds no work.
func (s *Session) detach() (*transaction, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	if s.mode != Transacted {
		return nil, invalid("the session is not transacted")
	}
	failed := s.transactionFailure() != nil
	tx := s.tx
	if tx == nil || !tx.used && !failed {
		return nil, nil
	}
	s.tx = nil
	return tx, nil
}

func (s *Session) abort(tx *transaction) {
	tx.abandon()
	if tx.id != 0 && tx.socket.err == nil {
		s.returnDeliveries(tx.consumed, tx)
	}
}

// rollBackOnClose ends the transaction of a session that is closing.
func (s *Session) rollBackOnClose() {
	if tx := s.tx; tx != nil && tx.socket == s.socket && tx.id != 0 && s.mode == Transacted {
		tx.socket.post(tx.packet(packet.RollbackTransaction).SetBool(packet.JMQUpdateConsumed, true))
	}
	s.tx = nil
}

// Rollback undoes the session's sends and has its receipts delivered again.
// This happens even if ctx ends first.
func (s *Session) Rollback(ctx context.Context) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	tx, err := s.detach()
	if tx == nil {
		return err
	}
	s.abort(tx)
	return s.settled(ctx)
}

// Commit makes the session's sends and receipts take effect together. It always
// ends the transaction: an error matches [ErrRolledBack] or [ErrOutcomeUnknown],
// unless the session is closed or not transacted.
//
// A reconnect, or a send that the broker refuses, dooms the open transaction.
// Sends and receipts then fail with ErrRolledBack until Commit or Rollback is
// called. If the socket breaks during the commit itself, Commit reconnects and
// asks the cluster for the outcome.
func (s *Session) Commit(ctx context.Context) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	tx, err := s.detach()
	if tx == nil {
		return err
	}
	s.settling++
	end := func(committed bool) {
		if !committed {
			s.abort(tx)
		}
		s.settling--
		s.wake()
	}
	if err := tx.drain(ctx); err != nil {
		end(false)
		return err
	}
	sock := tx.socket
	r := sock.ask(tx.packet(packet.CommitTransaction), func(r *request) { end(r.err == nil) })
	switch err := r.wait(ctx); {
	case err == nil:
		return nil
	case !r.done:
		return unknown(err)
	case !r.written, r.reply != nil && (sock.extended || errors.Is(err, ErrRolledBack)):
		return rolledBack(err)
	case !sock.extended:
		return unknown(err)
	}
	switch state, err := s.conn.verify(ctx, tx.packet(packet.VerifyTransaction)); {
	case err != nil:
		return unknown(err)
	case state == packet.StateCommitted:
		return nil
	case state == packet.StateRolledBack:
		// The broker returns the transaction's messages only now. What was fetched meanwhile must go back too, to keep
		// the order.
		if len(tx.consumed) > 0 {
			s.returnDeliveries(nil, nil)
		}
		return rolledBack(r.err)
	default:
		return unknown(fmt.Errorf("the broker reports the transaction in state %d", state))
	}
}

// verify asks for the state of a transaction whose reply was lost.
func (c *Conn) verify(ctx context.Context, question *packet.Packet) (int64, error) {
	r, err := c.call(ctx, question)
	if err != nil {
		return 0, err
	}
	table, err := javaser.DecodeMap(r.reply.Body)
	if err != nil {
		return 0, fmt.Errorf("the broker's answer about the transaction: %s", err.Error())
	}
	return javaser.ToMap(table)[packet.StateKey].Int(), nil
}
