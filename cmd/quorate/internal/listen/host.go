package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

// host keeps a container in line with a plan.
type host struct {
	container      *listener.Container
	logger         hclog.Logger
	stdout, stderr io.Writer
	gaveUp         chan error // receives when the last running listener has given up

	plan      *listenPlan
	listeners map[string]*listener.Listener

	killed atomic.Bool // a handler was cut short since the shutdown began

	mu      sync.Mutex
	running map[*listener.Listener]bool // also those that are about to start
}

func newHost(plan *listenPlan, logger hclog.Logger, stdout, stderr io.Writer) (h *host, err error) {
	h = &host{
		logger: logger, stdout: stdout, stderr: stderr, gaveUp: make(chan error, 1),
		plan: &listenPlan{pool: plan.pool}, listeners: make(map[string]*listener.Listener), running: make(map[*listener.Listener]bool),
	}
	if h.container, err = plan.newContainer(listener.WithEventHook(h.onEvent)); err != nil {
		return nil, err
	}
	if err := h.apply(context.Background(), plan); err != nil {
		return nil, errors.Join(err, h.container.Close())
	}
	return h, nil
}

func (h *host) onEvent(e listener.Event) {
	log := h.logger.With("listener", output.Printable(e.Listener.Name()))
	if e.Message.String() != "" {
		log = log.With("message", e.Message.String())
	}
	switch {
	case e.Kind == listener.EventReceiving:
		log.Info(string(e.Kind), "url", e.Listener.URL())
	case e.Kind == listener.EventStopped && h.wasLast(e):
		select {
		case h.gaveUp <- fmt.Errorf("%s: %w", e.Listener.Name(), e.Err):
		default:
		}
	case e.Err == nil:
		log.Info(string(e.Kind))
	default:
		log.Warn(string(e.Kind), "error", output.OneLine(e.Err.Error()))
	}
}

// wasLast notes that a listener has stopped, and reports whether it gave up with none left.
func (h *host) wasLast(e listener.Event) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.running, e.Listener)
	return e.Err != nil && len(h.running) == 0
}

// reloadOn applies a new plan at each signal, until serving ends.
func (h *host) reloadOn(serving, graceful context.Context, signals <-chan os.Signal, load func() (*listenPlan, error)) {
	for {
		select {
		case <-serving.Done():
			return
		case <-signals:
		}
		plan, err := load()
		if err == nil && plan.pool != h.plan.pool {
			err = errors.New("a change to [pool] needs a restart")
		}
		if err != nil {
			h.logger.Error("the configuration stays as it was", "error", output.OneLine(err.Error()))
		} else if err := h.apply(graceful, plan); err == nil {
			h.logger.Info("reloaded")
		} else if serving.Err() == nil {
			h.logger.Error("the configuration was applied only in part", "error", output.OneLine(err.Error()))
		}
	}
}

// apply leaves alone the listeners that a checked plan does not change, but
// starts again any that gave up.
func (h *host) apply(ctx context.Context, plan *listenPlan) error {
	old := h.plan
	h.plan = plan
	changed := func(name string) bool {
		was, known := old.factories[name]
		now := plan.factories[name]
		return !known || was.addressList != now.addressList || !maps.Equal(was.properties, now.properties)
	}
	var errs []error
	for name, f := range plan.factories {
		if changed(name) {
			errs = append(errs, h.container.SetFactory(name, f.addressList, f.options...))
		}
	}
	for _, was := range old.listeners {
		l := h.listeners[was.name()]
		if l != nil && (changed(was.config.Factory) || !slices.ContainsFunc(plan.listeners, was.sameButForSize)) {
			delete(h.listeners, was.name())
			errs = append(errs, h.container.Remove(ctx, l))
		}
	}
	var wanted []*listener.Listener
	for _, spec := range plan.listeners {
		l, err := h.ensure(ctx, spec)
		if errs = append(errs, err); err == nil && !spec.stopped {
			wanted = append(wanted, l)
		}
	}
	h.start(wanted)
	return errors.Join(errs...)
}

// ensure adds or resizes a listener, and stops it if it is not to run.
func (h *host) ensure(ctx context.Context, spec *listenerSpec) (l *listener.Listener, err error) {
	if l = h.listeners[spec.name()]; l == nil {
		if l, err = h.container.Add(spec.config, h.handlerFor(spec)); err != nil {
			return nil, err
		}
		h.listeners[spec.name()] = l
	}
	if err = l.Resize(spec.config.Workers, spec.config.MaxWorkers); err == nil && spec.stopped {
		err = l.Stop(ctx)
	}
	return l, err
}

func (h *host) handlerFor(spec *listenerSpec) listener.Handler {
	return func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
		reply, err := handler{spec, h.stdout, h.stderr}.handle(ctx, d)
		if err != nil && errors.Is(context.Cause(ctx), context.Canceled) {
			h.killed.Store(true)
		}
		return reply, err
	}
}

// shutDown lets the running handlers finish, and kills them if graceful ends first.
func (h *host) shutDown(graceful context.Context) error {
	h.killed.Store(false)
	switch err := h.container.Shutdown(graceful); {
	case err == nil:
		return nil
	case h.killed.Load():
		return errors.New("interrupted; the messages of the handlers that were killed will come again")
	}
	return command.ErrInterrupted
}

// start does not wait for the listeners to connect: their events tell how that goes.
func (h *host) start(listeners []*listener.Listener) {
	h.mu.Lock()
	for _, l := range listeners {
		h.running[l] = true
	}
	h.mu.Unlock()
	now, cancel := context.WithCancel(context.Background())
	cancel()
	for _, l := range listeners {
		_ = l.Start(now)
	}
}

// sameButForSize reports whether a running listener can become other by being resized, started or stopped.
func (s *listenerSpec) sameButForSize(other *listenerSpec) bool {
	resized := *s
	resized.config.Workers, resized.config.MaxWorkers, resized.stopped = other.config.Workers, other.config.MaxWorkers, other.stopped
	return reflect.DeepEqual(&resized, other)
}
