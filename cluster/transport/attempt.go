package transport

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"
)

// Callers' deadlines are short, and a handshake with a secret takes four round
// trips and much computing. If each one that came too late were thrown away and
// begun again, a slow link would never carry a connection, and a busy host would
// do nothing else. So a handshake outlives its caller, for the next to take over.
const (
	// maxSecuring bounds the TLS handshakes under way with one address, so that
	// they finish in turn rather than time out together.
	maxSecuring = 2
	// unclaimedTimeout is how long a finished handshake waits for a caller. No
	// channel's server gives up on a silent connection sooner.
	unclaimedTimeout = 2 * time.Second
)

// purpose is what makes one connection as good as another.
type purpose struct {
	address  string
	greeting hello
}

// attempt is a handshake from its preamble on. At most one caller waits for it.
type attempt struct {
	purpose purpose
	ready   chan net.Conn // unbuffered, so the connection always has one owner
	over    chan struct{} // closed once there is no connection to be had
	err     error         // why; set before over closes
}

// gate admits the TLS handshakes with one address.
type gate struct {
	slots chan struct{}
	users int // that hold a slot or wait for one
}

// launch takes raw over, unless it fails.
func (p *Port) launch(ctx context.Context, raw net.Conn, want purpose) (*attempt, error) {
	release, err := p.awaitTurn(ctx, want.address)
	if err != nil {
		return nil, err
	}
	a := &attempt{purpose: want, ready: make(chan net.Conn), over: make(chan struct{})}
	if !p.spawn(func() { p.pursue(a, raw, release) }) {
		release()
		return nil, net.ErrClosed
	}
	return a, nil
}

func (p *Port) awaitTurn(ctx context.Context, address string) (release func(), err error) {
	p.mu.Lock()
	g := p.gates[address]
	if g == nil {
		g = &gate{slots: make(chan struct{}, maxSecuring)}
		p.gates[address] = g
	}
	g.users++
	p.mu.Unlock()
	depart := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if g.users--; g.users == 0 {
			delete(p.gates, address)
		}
	}
	select {
	case g.slots <- struct{}{}:
		return func() { <-g.slots; depart() }, nil
	case <-ctx.Done():
		depart()
		return nil, ctx.Err()
	}
}

// pursue finishes the handshake, and hands the connection to a caller or closes it.
func (p *Port) pursue(a *attempt, raw net.Conn, secured func()) {
	ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
	defer cancel()
	var conn net.Conn
	a.err = within(ctx, raw, func() (err error) {
		conn, err = p.keys.secure(ctx, raw, tls.Client)
		if secured(); err != nil {
			return err
		}
		if err := writeFrame(conn, a.purpose.greeting.encode()); err != nil {
			return err
		}
		return readAnswer(conn)
	})
	if a.err == nil {
		select {
		case a.ready <- conn:
			return
		case <-time.After(unclaimedTimeout):
			a.err = context.DeadlineExceeded
		case <-p.ctx.Done():
			a.err = net.ErrClosed
		}
	}
	_ = raw.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	close(a.over)
	p.unclaimed = slices.DeleteFunc(p.unclaimed, func(other *attempt) bool { return other == a })
}

// takeOver returns an attempt that its caller has left, or nil.
func (p *Port) takeOver(want purpose) *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, a := range p.unclaimed {
		if a.purpose == want {
			p.unclaimed = slices.Delete(p.unclaimed, i, i+1)
			return a
		}
	}
	return nil
}

func (p *Port) leave(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-a.over:
	default:
		p.unclaimed = append(p.unclaimed, a)
	}
}
