package openmq

import (
	"context"
	"errors"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// request is what is needed to answer a packet after the packet's memory has been reused.
// Unless the connection ends, it must be answered exactly once, with refuse or one of the finish methods.
type request struct {
	c          *connection
	cid        int64
	kind       packet.Type
	wantsReply bool
}

// accept reports false if the connection is closing, and p must be ignored.
func (c *connection) accept(p *packet.Packet) (request, bool) {
	r := request{c, p.CID, p.Type, p.WantsReply()}
	if r.wantsReply {
		return r, c.out.Accept(0)
	}
	return r, !c.out.Closing()
}

// finish answers with a status alone.
func (r request) finish(err error) {
	switch {
	case errors.Is(err, session.ErrUnknown) || errors.Is(err, context.Canceled):
		r.c.out.End(err)
	case err != nil:
		r.refuse(r.c.statusOf(err), err)
	case r.c.untoldRevision() != 0:
		r.finishWith(r.success(), nil)
	case r.wantsReply:
		r.c.out.replyOK(r.kind, r.cid, nil)
	}
}

// finishWith answers with reply if err is nil.
func (r request) finishWith(reply *packet.Packet, err error) {
	if err != nil {
		r.finish(err)
	} else if r.wantsReply {
		if revision := r.c.untoldRevision(); revision != 0 {
			r.c.toldRevision.Store(revision)
			reply.SetLong(packet.QuorateRevision, int64(revision))
		}
		r.c.out.reply(reply)
	}
}

// untoldRevision returns the catalog's revision if the client has not been told it yet, and else zero.
// The client includes it in a resend, so that the node can tell whether the destination has changed since the first send.
func (c *connection) untoldRevision() uint64 {
	if !c.extended {
		return 0
	}
	if revision := c.server.config.Node.Catalog().Revision(); revision != c.toldRevision.Load() {
		return revision
	}
	return 0
}

// refuse answers with a status that the caller chooses.
func (r request) refuse(status packet.Status, err error) {
	r.finishWith(failure(r.kind, r.cid, status, err.Error()), nil)
}

func (r request) success() *packet.Packet { return packet.NewReply(r.kind, r.cid, packet.StatusOK) }

// done returns finish as a callback, or nil if the client wants no reply.
func (r request) done() session.Done {
	if !r.wantsReply {
		return nil
	}
	return r.finish
}

// wait runs work that blocks. If the client waits for the reply, nothing that it sends meanwhile depends
// on the work, so the work runs beside the reader. The work must not use the packet, whose memory is reused.
func (r request) wait(work func(ctx context.Context)) {
	if c := r.c; !r.wantsReply {
		work(c.ctx)
	} else if c.waiting.Acquire(c.ctx, 1) == nil {
		c.out.GoRequest(func() {
			defer c.waiting.Release(1)
			work(c.ctx)
		})
	}
}

// await is wait for work that is answered with a status alone.
func (r request) await(work func(ctx context.Context) error) {
	r.wait(func(ctx context.Context) { r.finish(work(ctx)) })
}

func failure(kind packet.Type, cid int64, status packet.Status, reason string) *packet.Packet {
	return packet.NewReply(kind, cid, status).SetText(packet.JMQReason, conn.Shorten(reason))
}

var statuses = []struct {
	err    error
	status packet.Status
}{
	{message.ErrTooLarge, packet.StatusTooLarge},
	{session.ErrInvalid, packet.StatusBadRequest},
	{session.ErrBadSelector, packet.StatusBadRequest},
	{auth.ErrBadLogin, packet.StatusInvalidLogin},
	{auth.ErrThrottled, packet.StatusUnavailable},
	{auth.ErrUnavailable, packet.StatusUnavailable},
	{session.ErrForbidden, packet.StatusForbidden},
	{session.ErrNotOwner, packet.StatusNotAllowed},
	{session.ErrNoDestination, packet.StatusNotFound},
	{session.ErrNoSubscription, packet.StatusNotFound},
	{session.ErrNoTransaction, packet.StatusNotFound},
	{session.ErrNoSuchID, packet.StatusNotFound},
	{session.ErrInUse, packet.StatusConflict},
	{session.ErrNeedsClientID, packet.StatusPreconditionFailed},
	{session.ErrStale, packet.StatusGone},
	{session.ErrFull, packet.StatusResourceFull},
	{session.ErrUnavailable, packet.StatusUnavailable},
}

func (c *capabilities) statusOf(err error) packet.Status {
	// Only these statuses make the Java client move on to a new transaction.
	if errors.Is(err, session.ErrRolledBack) {
		if c.highlyAvailable {
			return packet.StatusTimeout
		}
		return packet.StatusConflict
	}
	for _, s := range statuses {
		if errors.Is(err, s.err) {
			return s.status
		}
	}
	return packet.StatusError
}
