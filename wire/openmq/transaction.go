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
	id := p.Int(packet.JMQTransactionID)
	if len(p.Body) > 0 {
		xid, err := canonicalXID(p.Body)
		if err != nil {
			return err
		}
		c.handleXA(r, p, xid)
	} else if xid, ok := c.session.XID(id); ok {
		c.handleXA(r, p, xid)
	} else {
		c.handleLocal(r, p, id)
	}
	return nil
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

func (c *connection) handleLocal(r request, p *packet.Packet, id int64) {
	switch p.Type {
	case packet.StartTransaction:
		id, err := c.session.Begin(p.Int(packet.JMQSessionID))
		r.finishStart(id, err)
	case packet.EndTransaction:
		// Even for a transaction that is lost: only a refused PREPARE reads as a rollback.
		r.finish(nil)
	case packet.PrepareTransaction:
		r.finish(c.session.Check(id))
	case packet.CommitTransaction:
		r.await(func(ctx context.Context) error {
			err := c.session.Commit(ctx, id)
			if errors.Is(err, session.ErrForgotten) { // any status would be read as an outcome
				return fmt.Errorf("%w: %w", session.ErrUnknown, err)
			}
			return err
		})
	case packet.RollbackTransaction:
		c.session.Rollback(id)
		r.finish(nil)
	case packet.VerifyTransaction:
		r.wait(func(ctx context.Context) {
			outcome, err := c.session.Verify(ctx, id)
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
		r.finishStart(c.session.StartXA(xid, flags&packet.XAResume != 0))
	case packet.EndTransaction:
		if flags&packet.XASuspend != 0 {
			r.finish(nil)
			return
		}
		r.await(func(ctx context.Context) error { return c.session.EndXA(ctx, xid, flags&packet.XAFail != 0) })
	case packet.PrepareTransaction:
		r.await(func(ctx context.Context) error { return c.session.PrepareXA(ctx, xid, onePhase) })
	case packet.CommitTransaction:
		r.await(func(ctx context.Context) error { return c.session.CommitXA(ctx, xid, onePhase) })
	case packet.RollbackTransaction:
		r.await(func(ctx context.Context) error { return c.session.RollbackXA(ctx, xid) })
	case packet.VerifyTransaction:
		r.wait(func(ctx context.Context) { r.finishVerify(c.session.VerifyXA(ctx, xid)) })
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
		xids, err := c.session.RecoverXA(ctx)
		if len(xids) > 0 && c.highlyAvailable && !c.extended {
			c.server.hintAtRecovery.Do(func() { c.logger.Warn(recoveryHint) })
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

func (r request) finishStart(id int64, err error) {
	if err != nil && r.c.statusOf(err) == packet.StatusConflict { // which the client would retry without end
		r.refuse(packet.StatusBadRequest, err)
		return
	}
	r.finishWithID(packet.JMQTransactionID, id, err)
}

func (r request) finishVerify(outcome session.Outcome, err error) {
	var state int32
	switch outcome {
	case session.Prepared:
		state = packet.StatePrepared
	case session.Committed:
		state = packet.StateCommitted
	case session.RolledBack:
		state = packet.StateRolledBack
	}
	reply := r.success()
	reply.Body = javaser.AppendHashtable(nil, []javaser.Entry{{Key: packet.StateKey, Value: message.Int(state)}})
	r.finishWith(reply, err)
}
