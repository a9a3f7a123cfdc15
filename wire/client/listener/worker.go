package listener

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

// shortestPoll keeps a worker whose receive time-out is 0 from spinning.
const shortestPoll = 10 * time.Millisecond

// worker handles one message at a time.
type worker struct {
	*shift
	employed context.Context // ends when it is to take no more messages
	dismiss  context.CancelFunc
	id       int
	busy     bool

	conn     *pooled // the shift's, or with CacheNone its own
	session  session
	consumer consumer
}

func (w *worker) run() {
	returned := false // a handler can end the goroutine, and leave its message in the session
	defer func() { w.leave(returned) }()
	var messages, emptyPolls, failures int
	for w.employed.Err() == nil {
		got, err := w.poll()
		switch {
		case err != nil && w.employed.Err() != nil:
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
				w.retireIfExtra()
			}
		}
		w.keepOnly(w.config.Cache)
	}
	returned = true
}

// poll waits for one message and sees it through. An error is about receiving.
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
	w.occupy()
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
			if w.conn, err = w.pool.acquire(w.employed); err != nil {
				return err
			}
		}
	}
	if w.session == nil {
		if w.session = w.takeSpare(); w.session == nil {
			if w.session, err = w.conn.newSession(w.employed, w.sessionMode()); err != nil {
				return err
			}
		}
	}
	if w.consumer == nil {
		w.consumer, err = w.session.newConsumer(w.employed, w.config.Destination, w.consumerOptions())
	}
	return err
}

// keepOnly closes what the level does not keep.
func (w *worker) keepOnly(level CacheLevel) {
	if w.session != nil && !level.keeps(CacheSession) {
		letGo(w.session)
		w.session, w.consumer = nil, nil
	}
	if w.consumer != nil && !level.keeps(CacheConsumer) {
		letGo(w.consumer)
		w.consumer = nil
	}
	if w.conn != nil && w.conn != w.shared && !level.keeps(CacheConnection) {
		w.pool.release(w.conn)
		w.conn = nil
	}
}

// receive returns neither a message nor an error after an empty poll.
func (w *worker) receive() (*client.Message, error) {
	ctx := w.employed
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
		w.pool.retire(w.conn)
		w.end(fmt.Errorf("replacing the connection after %d failed receives: %w", n, err))
		return
	case w.consumer != nil && errors.Is(err, client.ErrRolledBack) && c.transactions() == TransactionsLocal:
		w.giveBack(w.session.Rollback) // the consumer is sound, and may hold a subscription open
	default:
		w.keepOnly(CacheNone)
	}
	w.report(EventRetrying, client.MessageID{}, err)
	if n > c.ConsumeErrorsBeforeDelay {
		sleep(w.employed, c.ConsumeErrorBackoff.after(n-c.ConsumeErrorsBeforeDelay-1))
	}
}

// giveBack has the session's message delivered again. If undo cannot see to
// that, closing the session does.
func (w *worker) giveBack(undo func(context.Context) error) {
	if undo(w.work) != nil {
		w.keepOnly(CacheNone)
	}
}

func (w *worker) occupy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = true
	w.handling++
	if len(w.workers) < w.maxWorkers {
		w.staff()
	}
}

func (w *worker) finish(m *client.Message, failure error) {
	if failure != nil {
		w.report(EventFailed, m.ID, failure)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = false
	w.handling--
	if failure != nil {
		w.failed++
	} else {
		w.handled++
	}
}

// replace makes w a new worker. It inherits a consumer whose subscription would end with it.
func (w *worker) replace() {
	if !w.config.fleeting() {
		w.keepOnly(CacheNone)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastWorker++
	w.id = w.lastWorker
}

// retireIfExtra keeps the only free worker, which would be hired again at once.
func (w *worker) retireIfExtra() {
	w.mu.Lock()
	defer w.mu.Unlock()
	staying := w.staying()
	if len(staying) > w.minWorkers && slices.ContainsFunc(staying, func(other *worker) bool { return other != w && !other.busy }) {
		w.dismiss()
	}
}

func (w *worker) leave(sessionIsClean bool) {
	w.dismiss()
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
	if w.busy {
		w.handling--
	}
	w.workers = slices.DeleteFunc(w.workers, func(other *worker) bool { return other == w })
	w.staff()
}
