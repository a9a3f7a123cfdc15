package listener

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/client"
)

// shortestPoll keeps a worker whose receive time-out is 0 from spinning.
const shortestPoll = 10 * time.Millisecond

// worker handles one message at a time.
type worker struct {
	*generation
	accepting     context.Context // ends when it is to take no more messages
	stopAccepting context.CancelFunc
	id            int
	busy          bool
	pauses        *backoff.ExponentialBackOff // between failed polls

	conn     *pooled // the generation's, or with CacheNone its own
	session  session
	consumer consumer
}

func (w *worker) run() {
	returned := false // a handler can call runtime.Goexit, and so leave its message in the session
	defer func() { w.exit(returned) }()
	var messages, emptyPolls, failures int
	for w.accepting.Err() == nil {
		got, err := w.poll()
		switch {
		case err != nil && w.accepting.Err() != nil:
			w.keepOnly(CacheNone)
		case err != nil:
			failures++
			w.afterFailure(err, failures)
		case got:
			emptyPolls, failures = 0, 0
			if messages++; messages == w.config.MessagesPerWorker {
				messages = 0
				w.replace()
			}
		default:
			failures = 0
			if emptyPolls++; emptyPolls >= w.config.IdleLimit {
				w.stopIfExtra()
			}
		}
		w.keepOnly(w.config.Cache)
	}
	returned = true
}

// poll waits for one message and handles it. An error is about receiving.
func (w *worker) poll() (got bool, err error) {
	if err := w.open(); err != nil {
		return false, err
	}
	if w.config.Transactions == TransactionsXA {
		return w.pollInBranch()
	}
	m, err := w.receive()
	if m == nil {
		return false, err
	}
	w.markBusy()
	if w.config.transactions() == TransactionsLocal {
		w.finish(m, w.handleInTransaction(m))
	} else {
		w.finish(m, w.handleAndAcknowledge(m))
	}
	return true, nil
}

// open makes whichever of connection, session and consumer the worker lacks.
func (w *worker) open() (err error) {
	if w.conn == nil {
		if w.conn = w.shared; w.conn == nil {
			if w.conn, err = w.pool.acquire(w.accepting); err != nil {
				return err
			}
		}
	}
	if w.session == nil {
		if w.session = w.takeSpare(); w.session == nil {
			if w.session, err = w.conn.newSession(w.accepting, w.sessionMode()); err != nil {
				return err
			}
		}
	}
	if w.consumer == nil {
		w.consumer, err = w.session.newConsumer(w.accepting, w.config.Destination, w.consumerOptions())
	}
	return err
}

// keepOnly closes what the level does not keep.
func (w *worker) keepOnly(level CacheLevel) {
	if w.session != nil && !level.keeps(CacheSession) {
		closeQuietly(w.session)
		w.session, w.consumer = nil, nil
	}
	if w.consumer != nil && !level.keeps(CacheConsumer) {
		closeQuietly(w.consumer)
		w.consumer = nil
	}
	if w.conn != nil && w.conn != w.shared && !level.keeps(CacheConnection) {
		w.pool.release(w.conn)
		w.conn = nil
	}
}

// receive returns neither a message nor an error after an empty poll.
func (w *worker) receive() (*client.Message, error) {
	ctx := w.accepting
	if timeout := w.config.ReceiveTimeout; timeout >= 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(timeout, shortestPoll))
		defer cancel()
	}
	m, err := w.consumer.Receive(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil, nil
	}
	return m, err
}

// afterFailure deals with the nth failed poll in a row.
func (w *worker) afterFailure(err error, n int) {
	c := &w.config
	switch {
	case w.conn == nil || ended(w.conn):
		w.end(err)
		return
	case n == c.MaxConsumeErrors:
		w.pool.retire(func(c *pooled) bool { return c == w.conn })
		w.end(fmt.Errorf("replacing the connection after %d failed receives: %w", n, err))
		return
	case w.consumer != nil && errors.Is(err, client.ErrRolledBack) && c.transactions() == TransactionsLocal:
		w.returnMessage(w.session.Rollback) // the consumer still works, and closing it could end its subscription
	default:
		w.keepOnly(CacheNone)
	}
	w.report(EventRetrying, client.MessageID{}, err)
	if n == c.ConsumeErrorsBeforeDelay+1 {
		w.pauses = c.ConsumeErrorBackoff.start()
	}
	if n > c.ConsumeErrorsBeforeDelay {
		clock.Sleep(w.accepting, w.pauses.NextBackOff())
	}
}

// returnMessage has the session's message delivered again. If undo fails, closing the session does that.
func (w *worker) returnMessage(undo func(context.Context) error) {
	if undo(w.handleCtx) != nil {
		w.keepOnly(CacheNone)
	}
}

func (w *worker) markBusy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = true
	if len(w.workers) < w.maxWorkers {
		w.scaleWorkers()
	}
}

func (w *worker) finish(m *client.Message, failure error) {
	if failure != nil {
		w.report(EventFailed, m.ID, failure)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = false
	if failure != nil {
		w.failed++
	} else {
		w.handled++
	}
}

// replace makes w a new worker. It keeps its consumer only if the subscription would end without it.
func (w *worker) replace() {
	if !w.config.nonDurableTopic() {
		w.keepOnly(CacheNone)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastWorker++
	w.id = w.lastWorker
}

// stopIfExtra stops a worker above the minimum, unless it is the only free one, which would be replaced at once.
func (w *worker) stopIfExtra() {
	w.mu.Lock()
	defer w.mu.Unlock()
	active := w.activeWorkers()
	if len(active) > w.minWorkers && slices.ContainsFunc(active, func(other *worker) bool { return other != w && !other.busy }) {
		w.stopAccepting()
	}
}

func (w *worker) exit(sessionIsClean bool) {
	w.stopAccepting()
	if sessionIsClean {
		w.keepOnly(CacheSession)
	} else {
		w.keepOnly(CacheNone)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session != nil {
		w.spare = append(w.spare, spareSession{w.session, time.Now()})
	}
	w.workers = slices.DeleteFunc(w.workers, func(other *worker) bool { return other == w })
	w.scaleWorkers()
}
