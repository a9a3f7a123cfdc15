package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	minBackoff = 25 * time.Millisecond
	maxBackoff = time.Second
	// maxAddresses bounds what brokers can add to the configured addresses.
	maxAddresses = 256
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

type backoff struct{ ceiling time.Duration }

func (b *backoff) next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, minBackoff), maxBackoff)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// supervise replaces broken links until the Conn ends.
func (c *Conn) supervise(l *link) {
	var pause backoff
	var err error
	for err == nil {
		<-l.done
		if c.life.Err() != nil {
			break
		}
		c.config.onEvent(Event{Kind: EventDisconnected, Address: l.address, Err: l.cause})
		if !c.config.reconnect || errors.Is(l.cause, errDismissed) {
			err = l.err
			break
		}
		// A node that drops every link at once must not cause a busy loop.
		if l.age() > maxBackoff {
			pause = backoff{}
		} else if d := pause.next(); d > minBackoff {
			sleep(c.life, cmp.Or(c.config.interval, d))
		}
		l, err = c.connect(c.life, l, &pause)
	}
	c.mu.Lock()
	if err != nil {
		c.end(fmt.Errorf("%w: %w", ErrClosed, err))
	}
	err = c.err
	c.mu.Unlock()
	c.config.onEvent(Event{Kind: EventClosed, Err: err})
}

// connect goes through the addresses until one serves. broken is the link to
// replace, and nil for the first. The caller does not hold the lock.
func (c *Conn) connect(ctx context.Context, broken *link, pause *backoff) (*link, error) {
	fixed := c.config.interval
	attempted := false
	for pass := 1; ; pass++ {
		for i, address := range c.candidates(broken) {
			for try := 0; try != c.config.attempts; try++ {
				switch {
				case attempted && fixed > 0:
					sleep(ctx, fixed)
				case attempted && (try > 0 || i == 0):
					sleep(ctx, pause.next())
				}
				attempted = true
				l, err := c.attempt(ctx, address)
				if err == nil {
					return l, nil
				}
				if final := c.finalError(ctx, broken == nil, err); final != nil {
					return nil, final
				}
			}
		}
		if err := c.exhausted(broken == nil, pass); err != nil {
			return nil, err
		}
	}
}

// finalError returns nil if other addresses are worth trying after err.
func (c *Conn) finalError(ctx context.Context, first bool, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first && (errors.Is(err, ErrAuthentication) || errors.Is(err, ErrInUse) || errors.Is(err, ErrInvalid)) {
		return err
	}
	return c.interrupted(ctx)
}

// exhausted returns the outage if that pass was the last.
func (c *Conn) exhausted(first bool, pass int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	passing := errors.Is(c.outage, ErrNoQuorum) || errors.Is(c.outage, ErrDraining) || errors.Is(c.outage, ErrNodeFull)
	if pass == c.config.iterations || c.config.iterations == 0 && first && !passing {
		return c.outage
	}
	return nil
}

// candidates orders one pass: the configured addresses, then the learned ones.
// The one that broke comes last of its group, and last of all if it went
// silent, since trying it again would cost a whole connect timeout.
func (c *Conn) candidates(broken *link) []Address {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := 0
	if c.config.behavior == RandomOrder {
		start = rand.N(len(c.configured))
	}
	list := slices.Concat(c.configured[start:], c.configured[:start])
	demote := func() {
		if broken != nil && slices.Contains(list, broken.address) {
			list = append(without(list, broken.address), broken.address)
		}
	}
	demote()
	for _, learned := range c.learned {
		if !slices.ContainsFunc(list, func(a Address) bool { return a.HostPort() == learned.HostPort() }) {
			list = append(list, learned)
		}
	}
	if broken != nil && (errors.Is(broken.cause, errSilent) || !slices.Contains(c.configured, broken.address)) {
		demote()
	}
	return list
}

// learn adopts the broker list in p.
func (l *link) learn(p *packet.Packet) {
	if learned := l.addBrokers(nil, p); len(learned) > 0 {
		l.conn.learned = learned
	}
}

// learnMore forgets nothing, since a node that refuses may see only a part of
// its cluster. The caller does not hold the lock.
func (l *link) learnMore(refusal *packet.Packet) {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learned = l.addBrokers(c.learned, refusal)
}

// addBrokers appends the new entries of p's broker list that can be used.
func (l *link) addBrokers(list []Address, p *packet.Packet) []Address {
	for _, entry := range splitAddressList(p.Text(packet.JMQBrokerList)) {
		if address, ok := l.announced(entry, p); ok && len(list) < maxAddresses && !slices.Contains(list, address) {
			list = append(list, address)
		}
	}
	return list
}

// attempt tries one address, and those that it redirects to.
func (c *Conn) attempt(ctx context.Context, address Address) (*link, error) {
	var visited []Address
	for {
		l := newLink(c, address)
		err := l.open(ctx)
		if err == nil {
			err = c.restore(ctx, l)
		}
		if err == nil {
			c.config.onEvent(Event{Kind: EventConnected, Address: address})
			return l, nil
		}
		if ctx.Err() != nil {
			return nil, err
		}
		c.mu.Lock()
		c.outage = c.outage.with(address, err)
		c.mu.Unlock()
		c.config.onEvent(Event{Kind: EventAttemptFailed, Address: address, Err: err})
		visited = append(visited, address)
		if address = l.redirect; address == (Address{}) || slices.Contains(visited, address) || len(visited) > maxRedirects {
			return nil, err
		}
	}
}

// restore makes again on l all that the Conn has, and then puts l to use. The
// writer sends acknowledgements before control packets, so the unconfirmed ones
// precede START.
func (c *Conn) restore(ctx context.Context, l *link) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.start()
	err := c.reopen(ctx, l)
	switch {
	case l.err != nil:
		return l.cause
	case err == nil:
		err = c.err
	}
	if err != nil {
		l.fail(err)
		return err
	}
	c.link, c.outage = l, nil
	l.post(packet.New(packet.Start))
	c.changed.broadcast()
	return nil
}

func (c *Conn) reopen(ctx context.Context, l *link) error {
	if id := c.config.clientID; id != "" {
		claim := packet.New(packet.SetClientID).SetText(packet.JMQClientID, id).SetBool(packet.JMQShare, c.config.sharedClientID)
		if err := l.ask(claim, nil).wait(ctx); err != nil {
			return fmt.Errorf("client ID %q: %w", id, err)
		}
	}
	for _, d := range slices.Clone(c.temporaries) {
		if err := l.createDestination(ctx, d); err != nil {
			return err
		}
	}
	for _, s := range slices.Clone(c.sessions) {
		if err := s.reopen(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

// lasting reports whether the broker refused to restore a producer or consumer
// for a reason that another attempt would not cure. OpenMQ may say "in use"
// only because it has not yet noticed that the old socket is gone.
func (l *link) lasting(ctx context.Context, err error) bool {
	if l.err != nil || ctx.Err() != nil {
		return false
	}
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrForbidden) || errors.Is(err, ErrInvalid) ||
		errors.Is(err, ErrInUse) && l.extended
}
