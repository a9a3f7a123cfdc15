package openmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// handleTransaction tells XA from local transactions, which use the same packets.
func (c *connection) handleTransaction(r request, p *packet.Packet) error {
	if len(p.Body) > 0 {
		xid, err := canonicalXID(p.Body)
		if err != nil {
			return err
		}
		c.handleXA(r, p, xid)
	} else if tx := c.session.Transaction(p.Int(packet.JMQTransactionID)); tx.XID() != "" {
		c.handleXA(r, p, tx.XID())
	} else {
		c.handleLocal(r, p, tx)
	}
	return nil
}

// transactionOf returns the transaction that a message or an acknowledgement names, or nil.
func (c *connection) transactionOf(p *packet.Packet) *session.Transaction {
	if p.TransactionID == 0 {
		return nil
	}
	return c.session.Transaction(p.TransactionID)
}

// canonicalXID is the XID as on the wire, with its padding cleared. It is stored.
func canonicalXID(body []byte) (session.XID, error) {
	xid, err := packet.ParseXID(body)
	if err != nil {
		return "", err
	}
	canonical, err := xid.Append(nil)
	return session.XID(canonical), err
}

func (c *connection) handleLocal(r request, p *packet.Packet, tx *session.Transaction) {
	switch p.Type {
	case packet.StartTransaction:
		if s, err := c.sessions.find(p.Int(packet.JMQSessionID)); err != nil {
			r.finish(err)
		} else {
			r.finishStart(s.Begin())
		}
	case packet.EndTransaction:
		// This succeeds even for a transaction that is lost, because the client sees a rollback only in a refused PREPARE.
		r.finish(nil)
	case packet.PrepareTransaction:
		r.finish(tx.Check())
	case packet.CommitTransaction:
		r.await(func(ctx context.Context) error {
			err := tx.Commit(ctx)
			if errors.Is(err, session.ErrForgotten) { // the client would read any status as an outcome
				return fmt.Errorf("%w: %w", session.ErrUnknown, err)
			}
			return err
		})
	case packet.RollbackTransaction:
		tx.Rollback()
		r.finish(nil)
	case packet.VerifyTransaction:
		r.wait(func(ctx context.Context) {
			outcome, err := tx.Verify(ctx)
			if c.statusOf(err) == packet.StatusNotFound { // which the client would read as "committed"
				r.refuse(packet.StatusError, err)
				return
			}
			r.finishVerify(outcome, err)
		})
	}
}

func (c *connection) handleXA(r request, p *packet.Packet, xid session.XID) {
	flags := p.Int(packet.JMQXAFlags)
	onePhase := flags&packet.XAOnePhase != 0 || p.Bool(packet.JMQXAOnePhase)
	switch p.Type {
	case packet.StartTransaction:
		r.finishStart(c.session.XA().Start(xid, flags&packet.XAResume != 0))
	case packet.EndTransaction:
		if flags&packet.XASuspend != 0 {
			r.finish(nil)
			return
		}
		r.await(func(ctx context.Context) error { return c.session.XA().End(ctx, xid, flags&packet.XAFail != 0) })
	case packet.PrepareTransaction:
		r.await(func(ctx context.Context) error { return c.session.XA().Prepare(ctx, xid, onePhase) })
	case packet.CommitTransaction:
		r.await(func(ctx context.Context) error { return c.session.XA().Commit(ctx, xid, onePhase) })
	case packet.RollbackTransaction:
		r.await(func(ctx context.Context) error { return c.session.XA().Rollback(ctx, xid) })
	case packet.VerifyTransaction:
		r.wait(func(ctx context.Context) { r.finishVerify(c.session.XA().Verify(ctx, xid)) })
	}
}

const recoveryHint = "a Java client with imqReconnectEnabled is recovering XA transactions, and would hide a commit that fails: " +
	"turn that setting off in its XA factory, or start its JVM with -Dimq.ra.turnOffXATracking=true"

func (c *connection) recoverXA(r request, p *packet.Packet) {
	// The first call of a scan gets the whole list, and the others nothing.
	if p.Has(packet.JMQXAFlags) && p.Int(packet.JMQXAFlags)&packet.XAStartScan == 0 {
		r.finishWith(r.success().SetInt(packet.JMQQuantity, 0), nil)
		return
	}
	r.wait(func(ctx context.Context) {
		xids, err := c.session.XA().Recover(ctx)
		if len(xids) > 0 && c.highlyAvailable && !c.extended {
			c.server.hintAtRecovery.Do(func() { c.out.Logger.Warn(recoveryHint) })
		}
		reply := r.success()
		for _, xid := range xids {
			if len(xid) == packet.XIDSize { // others were not made through this protocol
				reply.Body = append(reply.Body, xid...)
			}
		}
		r.finishWith(reply.SetInt(packet.JMQQuantity, int32(len(reply.Body)/packet.XIDSize)), err)
	})
}

func (r request) finishStart(tx *session.Transaction, err error) {
	switch {
	case err == nil:
		r.finishWith(r.success().SetLong(packet.JMQTransactionID, tx.ID()), nil)
	case r.c.statusOf(err) == packet.StatusConflict: // which the client would retry without end
		r.refuse(packet.StatusBadRequest, err)
	default:
		r.finish(err)
	}
}

var transactionStates = map[session.TransactionState]int32{
	session.Prepared:   packet.StatePrepared,
	session.Committed:  packet.StateCommitted,
	session.RolledBack: packet.StateRolledBack,
}

func (r request) finishVerify(outcome session.TransactionState, err error) {
	reply := r.success()
	reply.Body = javaser.AppendHashtable(nil, []javaser.Entry{{Key: packet.StateKey, Value: message.Int(transactionStates[outcome])}})
	r.finishWith(reply, err)
}
