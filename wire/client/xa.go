package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// XID names a branch of a distributed transaction. GlobalID and Branch are bytes,
// at most 64 each.
type XID struct {
	Format           int32
	GlobalID, Branch string
}

// putInto makes x the body of p.
func (x XID) putInto(p *packet.Packet) (err error) {
	if p.Body, err = (packet.XID{Format: x.Format, Global: x.GlobalID, Branch: x.Branch}).Append(nil); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// XAFlag qualifies [XAResource.Start] and [XAResource.End]. The values are those
// of the XA specification.
type XAFlag int32

// The flags of Start, then those of End.
const (
	XANew    XAFlag = 0
	XAJoin   XAFlag = 0x00200000
	XAResume XAFlag = 0x08000000

	XASuccess XAFlag = 0x04000000
	XAFail    XAFlag = 0x20000000
	XASuspend XAFlag = 0x02000000
)

// XAResource lets a transaction manager put a session's work into distributed
// transactions. Prepare, Commit, Rollback and Recover work for any branch,
// whichever connection made it.
type XAResource struct{ session *Session }

// XA returns the session's XA resource. Only an [AutoAck] session can start a
// branch, and between branches it acknowledges as usual.
func (s *Session) XA() *XAResource { return &XAResource{s} }

// Start puts the session's sends and receipts into a branch until End. A
// reconnect before End dooms the branch, and they then fail with [ErrRolledBack].
func (x *XAResource) Start(ctx context.Context, xid XID, flag XAFlag) error {
	s, c := x.session, x.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	p := packet.New(packet.StartTransaction)
	if err := cmp.Or(xid.putInto(p), s.usable(),
		require(flag == XANew || flag == XAJoin || flag == XAResume, "Start takes XANew, XAJoin or XAResume"),
		require(s.mode == AutoAck, "only an AutoAck session can start an XA branch"),
		require(s.tx == nil, "the session is already in a branch"),
	); err != nil {
		return err
	}
	if tx := s.suspended[xid]; tx != nil && flag == XAResume {
		delete(s.suspended, xid)
		s.tx = tx
		return nil
	}
	sock, err := c.awaitSocket(ctx)
	if err != nil {
		return err
	}
	r := sock.ask(p.SetInt(packet.JMQXAFlags, int32(flag)).SetInt(packet.JMQAutoRollback, rollbackUnlessPrepared), nil)
	if err := r.wait(ctx); err != nil {
		return err
	}
	s.tx = &transaction{session: s, socket: sock, id: r.reply.Int(packet.JMQTransactionID), xid: xid, used: true}
	// Messages kept from before a reconnect are unknown to the broker, so the branch could not acknowledge them.
	for _, consumer := range s.consumers {
		consumer.discard(func(m *Message) bool { return m.delivery.socket != sock })
		consumer.refill()
	}
	return nil
}

// End takes the session out of the branch. After an error other than
// [ErrInvalid], the branch must be rolled back.
func (x *XAResource) End(ctx context.Context, xid XID, flag XAFlag) error {
	s, c := x.session, x.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	tx := s.branch(xid)
	p := packet.New(packet.EndTransaction)
	if err := cmp.Or(xid.putInto(p), s.usable(),
		require(flag == XASuccess || flag == XAFail || flag == XASuspend, "End takes XASuccess, XAFail or XASuspend"),
		require(tx != nil, "the session is not in that branch"),
	); err != nil {
		return err
	}
	s.leave(xid)
	if flag == XASuspend {
		s.suspended[xid] = tx
		return nil
	}
	failure := tx.drain(ctx)
	if failure != nil {
		tx.abandon()
		flag = XAFail
	}
	if flag == XASuccess && slices.ContainsFunc(c.sessions, func(other *Session) bool { return other.branch(xid) != nil }) {
		p.SetBool(packet.JMQNoOp, true)
	}
	r := tx.socket.ask(p.SetInt(packet.JMQXAFlags, int32(flag)), nil)
	switch err := r.wait(ctx); {
	case failure != nil:
		return failure
	case err == nil || r.status() == packet.StatusNotModified:
		return nil
	default:
		return unknownIf(r.reply == nil, err)
	}
}

// branch returns the session's part in a branch, active or suspended, or nil if it has none.
func (s *Session) branch(xid XID) *transaction {
	if s.mode == AutoAck && s.tx != nil && s.tx.xid == xid {
		return s.tx
	}
	return s.suspended[xid]
}

// leave takes the session out of a branch, and returns it if it was in it.
func (s *Session) leave(xid XID) *transaction {
	tx := s.branch(xid)
	delete(s.suspended, xid)
	if tx != nil && tx == s.tx {
		s.tx = nil
		s.wake()
	}
	return tx
}

// Prepare has the cluster promise that an ended branch can commit, whatever fails.
func (x *XAResource) Prepare(ctx context.Context, xid XID) error {
	return x.advanceBranch(ctx, xid, packet.New(packet.PrepareTransaction), packet.StatePrepared)
}

// Commit commits a prepared branch or, with onePhase, one that has only ended.
func (x *XAResource) Commit(ctx context.Context, xid XID, onePhase bool) error {
	p := packet.New(packet.CommitTransaction).SetInt(packet.JMQXAFlags, 0)
	if onePhase {
		p.SetInt(packet.JMQXAFlags, packet.XAOnePhase)
	}
	return x.advanceBranch(ctx, xid, p, packet.StateCommitted)
}

// Rollback undoes a branch. [ErrNotFound] means that the broker has none of that
// name, as after a reconnect that rolled it back.
func (x *XAResource) Rollback(ctx context.Context, xid XID) error {
	p := packet.New(packet.RollbackTransaction).SetBool(packet.JMQRedeliver, true).SetBool(packet.JMQSetRedelivered, true)
	if err := xid.putInto(p); err != nil { // before deliveries are stopped
		return err
	}
	s := x.session
	s.conn.mu.Lock()
	if tx := s.leave(xid); tx != nil {
		tx.abandon()
	}
	// Prefetched messages go back first, and deliveries resume only after the rollback, so that the branch's messages
	// are redelivered before the prefetched ones.
	consuming := len(s.consumers) > 0
	if consuming {
		s.xaRollbacks++
		s.returnDeliveries(nil, nil)
		_ = s.settled(ctx) // advanceBranch reports a context that has ended
	}
	s.conn.mu.Unlock()

	err := x.advanceBranch(ctx, xid, p, packet.StateRolledBack)

	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if consuming {
		s.xaRollbacks--
		s.returnDeliveries(nil, nil)
	}
	return err
}

// advanceBranch sends a request that moves a branch to the goal state. If the reply is
// lost, it asks how far the branch got before it repeats the request.
func (x *XAResource) advanceBranch(ctx context.Context, xid XID, p *packet.Packet, goal int64) error {
	c := x.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(xid.putInto(p), x.session.usable(), c.interrupted(ctx)); err != nil {
		return err
	}
	for inDoubt := false; ; {
		sock, err := c.awaitSocket(ctx)
		if err != nil {
			return unknownIf(inDoubt, err)
		}
		r := sock.ask(p, nil)
		switch err := r.wait(ctx); {
		case err == nil || r.status() == packet.StatusNotModified:
			return nil
		case errors.Is(err, ErrRolledBack):
			return err
		case r.reply != nil:
			return unknownIf(inDoubt || !sock.extended && r.status() >= packet.StatusError, err)
		case !r.done:
			return unknown(err)
		case !r.written:
			continue
		}
		inDoubt = true
		question := packet.New(packet.VerifyTransaction).SetLong(packet.JMQTransactionID, 0)
		question.Body = p.Body
		// If VERIFY fails, the request is repeated. It either succeeds, or the outcome stays unknown.
		switch state, _ := c.verify(ctx, question); state {
		case goal:
			return nil
		case packet.StateRolledBack:
			return rolledBack(r.err)
		case packet.StateCommitted:
			return invalid("the branch %q is already committed", xid.GlobalID)
		}
	}
}

// Recover lists the prepared branches.
func (x *XAResource) Recover(ctx context.Context) ([]XID, error) {
	c := x.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := x.session.usable(); err != nil {
		return nil, err
	}
	r, err := c.call(ctx, packet.New(packet.RecoverTransaction).SetInt(packet.JMQXAFlags, packet.XAStartScan))
	if err != nil {
		return nil, err
	}
	listed, err := packet.ParseXIDs(r.reply.Body)
	if err != nil {
		return nil, fmt.Errorf("the broker's list of branches: %s", err.Error())
	}
	xids := make([]XID, len(listed))
	for i, xid := range listed {
		xids[i] = XID{Format: xid.Format, GlobalID: xid.Global, Branch: xid.Branch}
	}
	return xids, nil
}
