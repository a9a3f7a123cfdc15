package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/client"
)

// ErrGaveUp means that a listener stopped by itself. The error also matches the cause.
var ErrGaveUp = errors.New("the listener gave up")

// Listener runs one handler over one destination. A handler must not call Stop
// or Wait on its own listener, or close its container, since those wait for it.
type Listener struct {
	container *Container
	config    Config
	settings  client.Settings
	handler   Handler
	pool      *pool

	mu                     sync.Mutex
	minWorkers, maxWorkers int // as last resized
	run                    *run
	generation             *generation
	removed                bool
	lastWorker             int
	handled, failed        int64
	err                    error
}

// run lasts from a Start until the listener has stopped.
type run struct {
	receiveCtx, handleCtx context.Context // for receiving, and for handling what was received
	stop, abort           context.CancelFunc
	receiving, done       chan struct{}
	err                   error // set before done is closed
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Name returns [Config.Name], or else the destination.
func (l *Listener) Name() string { return cmp.Or(l.config.Name, l.config.Destination.String()) }

// URL returns the listener's endpoint URL, as [Config.URL] does.
func (l *Listener) URL() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	config := l.config
	config.Workers, config.MaxWorkers = l.minWorkers, l.maxWorkers
	return config.URL()
}

// Start starts the listener unless it is running, and waits until it has begun
// to receive. If ctx ends first, or has already, the listener goes on trying.
//
// It fails with [ErrGaveUp] when [Config.RecoveryRetries] are used up, and at
// once if the broker refuses the login, the user's rights or an argument such as
// the selector.
func (l *Listener) Start(ctx context.Context) error {
	r, err := l.begin(ctx)
	if err != nil {
		return err
	}
	select {
	case <-r.receiving:
		return nil
	case <-r.done:
		if r.err == nil && !closed(r.receiving) {
			return fmt.Errorf("%w before it began to receive", client.ErrClosed)
		}
		return r.err
	case <-ctx.Done():
		return errors.Join(ctx.Err(), l.Status().Err)
	}
}

// begin returns the current run or a new one, after any that is stopping.
func (l *Listener) begin(ctx context.Context) (*run, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.run != nil && l.run.receiveCtx.Err() != nil && !closed(l.run.done) {
		done := l.run.done
		l.mu.Unlock()
		watch.Wait(ctx, done)
		l.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	if l.removed {
		return nil, fmt.Errorf("the listener is %w", client.ErrClosed)
	}
	if l.run == nil || closed(l.run.done) {
		r := &run{receiving: make(chan struct{}), done: make(chan struct{})}
		r.handleCtx, r.abort = context.WithCancel(context.WithoutCancel(ctx))
		r.receiveCtx, r.stop = context.WithCancel(r.handleCtx)
		l.run, l.err = r, nil
		go l.supervise(r) // Stop waits for r.done
	}
	return l.run, nil
}

// Stop takes no more messages, and waits for the running handlers and their
// replies. If ctx ends first, it ends the handlers' contexts, still waits for
// them to return, and returns ctx's error. The listener can be started again.
func (l *Listener) Stop(ctx context.Context) error {
	r := l.currentRun()
	if r == nil || closed(r.done) {
		return nil
	}
	r.stop()
	if watch.Wait(ctx, r.done) {
		return nil
	}
	r.abort()
	<-r.done
	return fmt.Errorf("%s was stopped without waiting: %w", l.Name(), ctx.Err())
}

// Wait waits until the listener has stopped. It returns nil after Stop, and an
// error that matches [ErrGaveUp] if the listener stopped by itself.
func (l *Listener) Wait(ctx context.Context) error {
	r := l.currentRun()
	if r == nil {
		return nil
	}
	if !watch.Wait(ctx, r.done) {
		return ctx.Err()
	}
	return r.err
}

func (l *Listener) currentRun() *run {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.run
}

// Resize changes [Config.Workers] and [Config.MaxWorkers]. A worker that is one
// too many first finishes its message.
func (l *Listener) Resize(workers, maxWorkers int) error {
	if err := l.config.validateWorkers(workers, maxWorkers); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.minWorkers, l.maxWorkers = workers, maxWorkers
	if l.generation != nil {
		l.generation.scaleWorkers()
	}
	return nil
}

// Status returns the listener's state and counts.
func (l *Listener) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{State: Connecting, Handled: l.handled, Failed: l.failed, Err: l.err}
	if l.generation != nil {
		status.Workers = len(l.generation.workers)
		for _, w := range l.generation.workers {
			if w.busy {
				status.Busy++
			}
		}
	}
	switch {
	case l.run == nil || closed(l.run.done):
		status.State = Stopped
	case l.run.receiveCtx.Err() != nil:
		status.State = Stopping
	case l.generation != nil && l.generation.receiveCtx.Err() == nil:
		status.State = Receiving
	}
	return status
}

func (l *Listener) report(kind EventKind, id client.MessageID, err error) {
	l.container.onEvent(Event{Kind: kind, Listener: l, Message: id, Err: err})
}

// announce reports a change of state, and keeps its cause for Status.
func (l *Listener) announce(kind EventKind, cause error) {
	l.mu.Lock()
	l.err = cause
	l.mu.Unlock()
	l.report(kind, client.MessageID{}, cause)
}

func (l *Listener) supervise(r *run) {
	r.err = l.runGenerations(r)
	r.abort()
	l.announce(EventStopped, r.err)
	close(r.done)
}

// runGenerations runs one generation of workers after another, until Stop or until it gives up.
func (l *Listener) runGenerations(r *run) error {
	pauses := l.config.Reconnect.start()
	for retries := 0; ; retries++ {
		received, err := l.runGeneration(r)
		if received {
			retries = 0
			pauses.Reset()
		}
		// A refusal is final only before the first success. Later it may be a temporary fault of the broker.
		refused := !closed(r.receiving) &&
			(errors.Is(err, client.ErrInvalid) || errors.Is(err, client.ErrAuthentication) || errors.Is(err, client.ErrForbidden))
		switch {
		case r.receiveCtx.Err() != nil:
			return nil
		case refused || l.config.RecoveryRetries == 0:
			return fmt.Errorf("%w: %w", ErrGaveUp, err)
		case retries == l.config.RecoveryRetries:
			return fmt.Errorf("%w after retry %d: %w", ErrGaveUp, retries, err)
		}
		l.announce(EventRetrying, err)
		pause := cmp.Or(l.config.ReconnectInterval, pauses.NextBackOff())
		if !clock.Sleep(r.receiveCtx, max(pause, l.config.RecoveryInterval)) {
			return nil
		}
	}
}
