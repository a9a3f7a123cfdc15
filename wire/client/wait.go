package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

// wait releases the lock until s is notified or the Conn changes state. It fails only if ctx had already ended, so a
// caller that loops always checks its condition once more before it gives up.
func (c *Conn) wait(ctx context.Context, s *watch.Signal) error {
	if err := c.interrupted(ctx); err != nil {
		return err
	}
	own, shared := s.Next(), c.changed.Next()
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-own:
	case <-shared:
	case <-ctx.Done():
	}
	return nil
}

// newTimer returns a stopped timer that runs f under the lock.
func (c *Conn) newTimer(f func()) *time.Timer {
	timer := time.AfterFunc(math.MaxInt64, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		f()
	})
	timer.Stop()
	return timer
}

// wakeBy has the alarm wake all waiters at the deadline or earlier. The alarm stays set when they finish early, so that
// a series of short waits does not start a timer for each.
func (c *Conn) wakeBy(deadline time.Time) {
	if c.alarmDue.IsZero() || deadline.Before(c.alarmDue) {
		c.alarmDue = deadline
		c.alarm.Reset(time.Until(deadline))
	}
}

func (c *Conn) onAlarm() {
	c.alarmDue = time.Time{}
	c.changed.Notify()
}

// until waits for a condition that s announces, for at most limit unless that is 0. The time-out is not reported as a
// context's error, because callers would mistake that for the end of their own context.
func (c *Conn) until(ctx context.Context, limit time.Duration, s *watch.Signal, condition func() bool) error {
	var deadline time.Time
	for !condition() {
		if limit > 0 {
			if deadline.IsZero() {
				deadline = time.Now().Add(limit)
			} else if time.Until(deadline) <= 0 && ctx.Err() == nil {
				return c.withOutage(fmt.Errorf("%w after %v", ErrTimeout, limit))
			}
			c.wakeBy(deadline)
		}
		if err := c.wait(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// interrupted returns nil while ctx lives.
func (c *Conn) interrupted(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return c.withOutage(err)
	}
	return nil
}

// withOutage adds to err why there is no connection, if there is none.
func (c *Conn) withOutage(err error) error {
	if c.socket != nil || len(c.outage) == 0 {
		return err
	}
	return fmt.Errorf("%w: %w", err, c.outage)
}

// Confirmation is the outcome of a pipelined send or acknowledgement.
type Confirmation struct {
	conn *Conn // nil if it failed before it began
	id   MessageID

	async   bool // it belongs to a SendAsync
	ofAck   bool // it belongs to an acknowledgement that has begun
	done    bool
	err     error
	settled watch.Signal
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// MessageID returns the ID of the message concerned.
func (f *Confirmation) MessageID() MessageID { return f.id }

// Done returns a channel that is closed once Wait would not block.
func (f *Confirmation) Done() <-chan struct{} {
	if f.conn == nil {
		return closedChannel
	}
	f.conn.mu.Lock()
	defer f.conn.mu.Unlock()
	if f.done {
		return closedChannel
	}
	f.endLinger()
	return f.settled.Next()
}

// Wait returns the outcome. If ctx or a timeout ends first, the error matches
// [ErrOutcomeUnknown], the operation goes on, and Wait may be called again.
func (f *Confirmation) Wait(ctx context.Context) error {
	if f.conn == nil {
		return f.err
	}
	f.conn.mu.Lock()
	defer f.conn.mu.Unlock()
	if err := f.await(ctx); err != nil {
		return unknown(err)
	}
	return f.err
}

// failureSoFar returns the outcome if it is known, and otherwise nil.
func (f *Confirmation) failureSoFar() error {
	if f.conn != nil {
		f.conn.mu.Lock()
		defer f.conn.mu.Unlock()
	}
	return f.err
}

// await fails only if ctx or the time-out ends before the outcome is known.
func (f *Confirmation) await(ctx context.Context) error {
	limit := f.conn.config.ackTimeout
	if f.async {
		limit = f.conn.config.asyncSendTimeout
	}
	f.endLinger()
	return f.conn.until(ctx, limit, &f.settled, func() bool { return f.done })
}

func (f *Confirmation) endLinger() {
	if f.ofAck && !f.done {
		f.conn.endAckLinger()
	}
}

func (f *Confirmation) settle(err error) {
	f.done, f.err = true, err
	f.settled.Notify()
}

// backlog counts the sends or acknowledgements that await their outcome.
type backlog struct {
	count   int
	failure error // since the last flush
	drained watch.Signal
}

// note keeps the first failure, except that an unknown outcome replaces a definite failure.
func (b *backlog) note(failure error) {
	if b.failure == nil || errors.Is(failure, ErrOutcomeUnknown) && !errors.Is(b.failure, ErrOutcomeUnknown) {
		b.failure = failure
	}
}

func (b *backlog) remove(failure error) {
	b.note(failure)
	if b.count--; b.count == 0 {
		b.drained.Notify()
	}
}

// flush waits, for at most limit unless that is 0, until nothing is unconfirmed. It returns the failure and forgets it.
func (b *backlog) flush(ctx context.Context, c *Conn, limit time.Duration) error {
	c.endAckLinger()
	if err := c.until(ctx, limit, &b.drained, func() bool { return b.count == 0 }); err != nil {
		return unknown(fmt.Errorf("%d unconfirmed: %w", b.count, err))
	}
	failure := b.failure
	b.failure = nil
	return failure
}
