package amqp

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/session"
)

var coordinatorCapabilities = []string{"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"}

// transaction has a transacted session to itself, since any link of the connection may take part in it.
type transaction struct {
	*session.Transaction
	id          [8]byte
	jms         *session.Session
	coordinator *coordinator
	// doomed, once set, is why it cannot commit. It needs the lock.
	doomed error
}

// doom makes the commit fail, unless cause is nil. Clients do not wait for the outcome of a send before they commit.
func (tx *transaction) doom(cause error) {
	if cause != nil && tx.doomed == nil {
		tx.doomed = fmt.Errorf("%w: %s", session.ErrRolledBack, refusal(cause).Description)
	}
}

// transactions are a connection's open ones. They need its lock.
type transactions struct {
	byID map[[8]byte]*transaction
	last uint64
}

func (c *connection) findTransaction(id []byte) (*transaction, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(id) == len(transaction{}.id) {
		if tx := c.transactions.byID[[8]byte(id)]; tx != nil {
			return tx, nil
		}
	}
	return nil, frame.Errorf(frame.UnknownTransaction, "the transaction is not open on this connection")
}

// coordinator is the link on which a client declares and discharges transactions.
// Those are its tasks, so they are answered in order, as Qpid JMS needs.
type coordinator struct {
	inbound
	// spare is the session of the last transaction to end, which keeps its senders for the next. It belongs to the tasks.
	spare *session.Session
}

func newCoordinator(l *link, request *frame.Attach) *coordinator {
	co := &coordinator{inbound: newInbound(l, request)}
	co.take = co.control
	return co
}

func (co *coordinator) open(_, answer *frame.Attach) error {
	answer.Target = &frame.Terminus{Coordinator: true, Capabilities: coordinatorCapabilities}
	return nil
}

func (co *coordinator) control(d delivery, payload []byte) error {
	c := co.conn
	request, err := frame.DecodeControl(payload)
	var tx *transaction
	switch {
	case err != nil:
	case d.settled:
		err = frame.Errorf(frame.IllegalState, "a declare or a discharge must not be sent settled")
	case request.Global:
		err = frame.Errorf(frame.NotImplemented, "AMQP has no way to finish a distributed transaction; use a local one")
	case request.Declare:
		// Qpid JMS declares right behind a discharge, and reports the commit as failed unless both are answered.
		c.tasks.follow(co.name, func() { co.declare(d) })
		return nil
	default:
		tx, err = c.findTransaction(request.Transaction)
	}
	if err != nil {
		c.tasks.follow(co.name, func() { co.answer(d, frame.State{}, err) })
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.transactions.byID, tx.id)
	if doomed := tx.doomed; c.tasks.run(co.name, 0, func() { co.discharge(d, tx, request.Fail, doomed) }) {
		c.addCommits(1)
	}
	return nil
}

func (co *coordinator) declare(d delivery) {
	c, tx := co.conn, &transaction{coordinator: co, jms: co.spare}
	var err error
	if co.spare = nil; tx.jms == nil {
		tx.jms, err = c.session.NewSession(session.Transacted)
	}
	if err == nil {
		if tx.Transaction, err = tx.jms.Begin(); err != nil {
			co.spare = tx.jms
		}
	}
	if err == nil {
		c.locked(func() {
			all := &c.transactions
			if all.last++; all.byID == nil {
				all.byID = map[[8]byte]*transaction{}
			}
			binary.BigEndian.PutUint64(tx.id[:], all.last)
			all.byID[tx.id] = tx
		})
	}
	co.answer(d, frame.State{Outcome: frame.Declared, Transaction: tx.id[:]}, err)
}

func (co *coordinator) discharge(d delivery, tx *transaction, fail bool, doomed error) {
	c := co.conn
	var err error
	switch {
	case fail:
		tx.Rollback()
	case doomed != nil:
		tx.Rollback()
		err = c.rolledBack(doomed)
	default:
		if err = tx.Commit(c.ctx); err != nil && !errors.Is(err, session.ErrUnknown) && c.ctx.Err() == nil {
			err = c.rolledBack(err)
		}
	}
	co.answer(d, frame.State{Outcome: frame.Accepted}, err)
	c.locked(func() { c.addCommits(-1) })
	if co.spare == nil {
		co.spare = tx.jms
	} else {
		c.endsConnection(tx.jms.Close(c.ctx))
	}
}

// rolledBack is the refusal of a commit.
func (c *connection) rolledBack(cause error) error {
	if c.client.doubtsRollback {
		return frame.Errorf(frame.PreconditionFailed, "%v", cause)
	}
	return frame.Errorf(frame.TransactionRollback, "%v", cause)
}

// close rolls back the transactions that were declared on the link.
func (co *coordinator) close(bool) (err error) {
	c := co.conn
	var sessions []*session.Session
	if co.spare != nil {
		sessions = append(sessions, co.spare)
	}
	c.locked(func() {
		for id, tx := range c.transactions.byID {
			if tx.coordinator == co {
				delete(c.transactions.byID, id)
				sessions = append(sessions, tx.jms)
			}
		}
	})
	for _, s := range sessions {
		err = errors.Join(err, s.Close(c.ctx))
	}
	return err
}
