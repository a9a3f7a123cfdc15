package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/client"
)

// A Handler processes one message, and may return a reply. An error or a panic
// is a failure. Workers call it side by side.
//
// The reply goes to the message's ReplyTo, or else to [Config.ReplyTo], with the
// message's correlation ID or, if it has none, its ID. If there is neither, or
// the temporary destination has gone, it is dropped with an [EventReplyDropped].
//
// Without transactions, and unless it acknowledges by itself, a handler that
// fails is called again as [client.WithHandlerRetries] says.
type Handler func(ctx context.Context, d *Delivery) (reply *client.Message, err error)

var (
	errNotAcknowledged = errors.New("the handler returned without acknowledging")
	errNoReplyTo       = errors.New("neither the message nor the listener has a reply destination")
)

// call runs the handler once.
func (w *worker) call(ctx context.Context, d *Delivery) (reply *client.Message, err error) {
	if timeout := w.config.HandlerTimeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout,
			fmt.Errorf("handler_timeout of %v: %w", timeout, context.DeadlineExceeded))
		defer cancel()
	}
	defer func() {
		d.expire()
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return w.handler(ctx, d)
}

func (w *worker) reply(ctx context.Context, request, reply *client.Message) error {
	if reply == nil {
		return nil
	}
	to := cmp.Or(request.ReplyTo, w.config.ReplyTo)
	if to.IsZero() {
		w.report(EventReplyDropped, request.ID, errNoReplyTo)
		return nil
	}
	correlated := *reply
	correlated.CorrelationID = cmp.Or(request.CorrelationID, request.ID.String())
	_, err := w.send(ctx, to, &correlated, nil)
	if to.IsTemporary() && errors.Is(err, client.ErrNotFound) {
		w.report(EventReplyDropped, request.ID, err)
	} else if err != nil {
		return fmt.Errorf("reply: %w", err)
	}
	return nil
}

func (w *worker) send(ctx context.Context, to client.Destination, m *client.Message, options []client.SendOption) (client.MessageID, error) {
	return w.session.send(ctx, to, w.config.Hyphens.outgoing(m), w.config.Cache.keeps(CacheProducer), options)
}

func (w *worker) callAndReply(ctx context.Context, m *client.Message, d *Delivery) error {
	reply, err := w.call(ctx, d)
	if err != nil {
		return err
	}
	return w.reply(ctx, m, reply)
}

func (w *worker) handleAndAcknowledge(m *client.Message) error {
	if w.config.Acknowledgement == AckClient {
		return w.handleForClient(m)
	}
	if !w.config.RollbackOnFailure {
		if err := w.acknowledge(m); err != nil {
			return err
		}
		return w.callAndReply(w.handleCtx, m, w.delivery(m))
	}
	reply, exhausted, err := w.callWithRetries(m)
	if exhausted && w.settings.HandlerRetries > 1 {
		refused := w.session.deadLetter(w.handleCtx, m)
		if refused == nil {
			return fmt.Errorf("moved to the dead message queue: %w", err)
		}
		err = errors.Join(err, fmt.Errorf("dead-letter: %w", refused))
	}
	if err == nil {
		err = w.reply(w.handleCtx, m, reply)
	}
	if err == nil {
		err = w.acknowledge(m)
	}
	if err != nil {
		w.returnMessage(w.session.Recover)
	}
	return err
}

// callWithRetries reports whether the handler has failed as often as it may. A worker that is stopping does not try
// again.
func (w *worker) callWithRetries(m *client.Message) (reply *client.Message, exhausted bool, err error) {
	for retries := 0; ; retries++ {
		d := w.delivery(m)
		d.Redelivered = d.Redelivered || retries > 0
		if reply, err = w.call(w.handleCtx, d); err == nil {
			return reply, false, nil
		}
		if retries >= w.settings.HandlerRetries {
			return nil, w.handleCtx.Err() == nil, err
		}
		if clock.Sleep(w.accepting, w.settings.HandlerRetryInterval); w.accepting.Err() != nil {
			return nil, false, err
		}
	}
}

func (w *worker) acknowledge(m *client.Message) error {
	if err := w.session.ack(w.handleCtx, m, w.config.Acknowledgement != AckDupsOK); err != nil {
		return fmt.Errorf("acknowledge: %w", err)
	}
	return nil
}

func (w *worker) handleForClient(m *client.Message) error {
	d := w.delivery(m)
	reply, err := w.call(w.handleCtx, d)
	if !d.settled.Load() {
		w.returnMessage(w.session.Recover)
		return cmp.Or(err, errNotAcknowledged)
	}
	if err != nil {
		return err
	}
	return w.reply(w.handleCtx, m, reply)
}

func (w *worker) transactionContext() (context.Context, context.CancelFunc) {
	timeout := w.config.TransactionTimeout
	return context.WithTimeoutCause(w.handleCtx, timeout, fmt.Errorf("transaction_timeout of %v: %w", timeout, context.DeadlineExceeded))
}

func (w *worker) handleInTransaction(m *client.Message) error {
	if !w.config.RollbackOnFailure {
		if err := w.commit(); err != nil {
			return err
		}
	}
	ctx, cancel := w.transactionContext()
	defer cancel()
	if err := cmp.Or(w.callAndReply(ctx, m, w.delivery(m)), context.Cause(ctx)); err != nil {
		w.returnMessage(w.session.Rollback)
		return err
	}
	return w.commit()
}

// commit is not bound by the transaction's time-out, which could only turn a
// known outcome into an unknown one.
func (w *worker) commit() error {
	if err := w.session.Commit(w.handleCtx); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}
