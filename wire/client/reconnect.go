package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	minBackoff   = 25 * time.Millisecond
	maxBackoff   = time.Second
	maxRedirects = 4
)

// outage is the latest failure at each address since the Conn was last
// connected. Errors share it, so it is never changed in place.
type outage []addressFailure

type addressFailure struct {
	address Address
	err     error
}

func (o outage) with(address Address, err error) outage {
	next := slices.Clone(o)
	if i := slices.IndexFunc(o, func(f addressFailure) bool { return f.address == address }); i >= 0 {
		next[i].err = err
		return next
	}
	return append(next[max(0, len(next)-maxAddresses):], addressFailure{address, err})
}

func (o outage) Error() string {
	parts := make([]string, len(o))
	for i, f := range o {
		parts[i] = f.address.HostPort() + ": " + strings.Join(strings.Fields(f.err.Error()), " ")
	}
	return ErrDisconnected.Error() + ": " + strings.Join(parts, "; ")
}

func (o outage) Unwrap() []error {
	causes := []error{ErrDisconnected}
	for _, f := range o {
		causes = append(causes, f.err)
	}
	return causes
}

// reconnector decides when and where a Conn connects. Dial uses it for the first socket, and then
// it runs on a goroutine of its own. Its methods are called without the Conn's lock.
type reconnector struct {
	conn   *Conn
	pauses backoff.ExponentialBackOff
}

func newReconnector(c *Conn) *reconnector {
	// Each pause is from half of a ceiling up to that ceiling, which doubles from minBackoff to maxBackoff.
	return &reconnector{conn: c, pauses: backoff.ExponentialBackOff{
		InitialInterval: minBackoff * 3 / 4, MaxInterval: maxBackoff * 3 / 4, Multiplier: 2, RandomizationFactor: 1.0 / 3,
	}}
}

// run replaces broken sockets until the Conn ends.
func (r *reconnector) run(sock *socket) {
	c := r.conn
	var err error
	for err == nil {
		<-sock.done
		if c.life.Err() != nil {
			break
		}
		c.config.onEvent(Event{Kind: EventDisconnected, Address: sock.address, Err: sock.cause})
		if !c.config.reconnect || errors.Is(sock.cause, errFinalGoodbye) {
			err = sock.err
			break
		}
		// A node that drops every socket at once must not cause a busy loop.
		if sock.age() > maxBackoff {
			r.pauses.Reset()
		} else if d := r.pauses.NextBackOff(); d > minBackoff {
			clock.Sleep(c.life, cmp.Or(c.config.interval, d))
		}
		sock, err = r.connect(c.life, sock)
	}
	c.mu.Lock()
	if err != nil {
		c.end(fmt.Errorf("%w: %w", ErrClosed, err))
	}
	err = c.err
	c.mu.Unlock()
	c.config.onEvent(Event{Kind: EventClosed, Err: err})
}

// connect goes through the addresses until one works. broken is the socket to replace, or nil for the first.
func (r *reconnector) connect(ctx context.Context, broken *socket) (*socket, error) {
	c := r.conn
	fixed, attempted := c.config.interval, false
	for pass := 1; ; pass++ {
		c.mu.Lock()
		candidates := c.addresses.candidates(c.config.behavior, broken)
		c.mu.Unlock()
		for i, address := range candidates {
			for try := 0; try != c.config.attempts; try++ {
				switch {
				case attempted && fixed > 0:
					clock.Sleep(ctx, fixed)
				case attempted && (try > 0 || i == 0):
					clock.Sleep(ctx, r.pauses.NextBackOff())
				}
				attempted = true
				sock, err := r.attempt(ctx, address)
				if err == nil {
					return sock, nil
				}
				if final := r.finalError(ctx, broken == nil, err); final != nil {
					return nil, final
				}
			}
		}
		if err := r.exhausted(broken == nil, pass); err != nil {
			return nil, err
		}
	}
}

// finalError returns nil if other addresses are worth trying after err.
func (r *reconnector) finalError(ctx context.Context, first bool, err error) error {
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if first && (errors.Is(err, ErrAuthentication) || errors.Is(err, ErrInUse) || errors.Is(err, ErrInvalid)) {
		return err
	}
	return c.interrupted(ctx)
}

// exhausted returns the outage if that pass was the last.
func (r *reconnector) exhausted(first bool, pass int) error {
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	temporary := errors.Is(c.outage, ErrNoQuorum) || errors.Is(c.outage, ErrDraining) || errors.Is(c.outage, ErrNodeFull)
	if pass == c.config.iterations || c.config.iterations == 0 && first && !temporary {
		return c.outage
	}
	return nil
}

// attempt tries one address, and those that it redirects to.
func (r *reconnector) attempt(ctx context.Context, address Address) (*socket, error) {
	c := r.conn
	var visited []Address
	for {
		sock := newSocket(c, address)
		err := sock.open(ctx)
		if err == nil {
			err = c.restore(ctx, sock)
		}
		if err == nil {
			c.config.onEvent(Event{Kind: EventConnected, Address: address})
			return sock, nil
		}
		if ctx.Err() != nil {
			return nil, err
		}
		c.mu.Lock()
		c.outage = c.outage.with(address, err)
		c.mu.Unlock()
		c.config.onEvent(Event{Kind: EventAttemptFailed, Address: address, Err: err})
		visited = append(visited, address)
		if address = sock.redirect; address == (Address{}) || slices.Contains(visited, address) || len(visited) > maxRedirects {
			return nil, err
		}
	}
}

// restore opens on a new socket all that the Conn has, and then makes it the current one. The writer sends
// acknowledgements before control packets, so the unconfirmed ones precede START.
func (c *Conn) restore(ctx context.Context, sock *socket) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	sock.start()
	err := c.reopen(ctx, sock)
	switch {
	case sock.err != nil:
		return sock.cause
	case err == nil:
		err = c.err
	}
	if err != nil {
		sock.fail(err)
		return err
	}
	c.socket, c.outage = sock, nil
	sock.post(packet.New(packet.Start))
	c.changed.Notify()
	return nil
}

func (c *Conn) reopen(ctx context.Context, sock *socket) error {
	if id := c.config.clientID; id != "" {
		claim := packet.New(packet.SetClientID).SetText(packet.JMQClientID, id).SetBool(packet.JMQShare, c.config.sharedClientID)
		if err := sock.ask(claim, nil).wait(ctx); err != nil {
			return fmt.Errorf("client ID %q: %w", id, err)
		}
	}
	for _, d := range slices.Clone(c.temporaries) {
		if err := sock.createDestination(ctx, d); err != nil {
			return err
		}
	}
	for _, s := range slices.Clone(c.sessions) {
		if err := s.reopen(ctx, sock); err != nil {
			return err
		}
	}
	return nil
}

// refusedForGood reports whether the broker refused to restore a producer or consumer for a reason that another attempt
// would not change. OpenMQ may answer "in use" only because it has not yet noticed that the old socket is gone.
func (sock *socket) refusedForGood(ctx context.Context, err error) bool {
	if sock.err != nil || ctx.Err() != nil {
		return false
	}
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrForbidden) || errors.Is(err, ErrInvalid) ||
		errors.Is(err, ErrInUse) && sock.extended
}
