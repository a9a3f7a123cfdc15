package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

// Target is a node to dial.
type Target struct {
	Address string // host:port; a DNS name is resolved at each dial
	Node    string // the ID it must have; empty accepts any
}

// Dial connects to a route of another node. Without a secret the result is the
// bare *net.TCPConn. The error wraps syscall.ECONNREFUSED when nothing listens
// there, and a *RefusedError when a node declined. ctx covers only the dial.
func (p *Port) Dial(ctx context.Context, to Target, route Route) (net.Conn, error) {
	if p.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	want := dialKey{to.Address, hello{Cluster: p.clusterID(), From: p.node, To: to.Node, Route: route}}
	a := p.takeOver(want)
	if a == nil {
		var err error
		if a, err = p.begin(ctx, want); err != nil {
			return nil, err
		}
	}
	select {
	case conn := <-a.ready:
		return conn, nil
	case <-a.over:
		return nil, handshakeError(to.Address, a.err)
	case <-ctx.Done():
		p.leave(a)
		return nil, handshakeError(to.Address, ctx.Err())
	}
}

func handshakeError(address string, err error) error {
	return fmt.Errorf("handshake with %s: %w", address, err)
}

// begin starts an attempt only once the peer has answered, so that no caller
// takes over one that was begun while the peer was out of reach.
func (p *Port) begin(ctx context.Context, want dialKey) (*attempt, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", want.address)
	if err != nil {
		return nil, err
	}
	err = interruptible(ctx, raw, func() error {
		if _, err := raw.Write(preamble(p.clusterVersion(), p.keys != nil)); err != nil {
			return err
		}
		return readPreamble(raw, p.clusterVersion(), p.keys != nil)
	})
	var a *attempt
	if err == nil {
		a, err = p.launch(ctx, raw, want)
	}
	if err != nil {
		_ = raw.Close()
		return nil, handshakeError(want.address, err)
	}
	return a, nil
}

// interruptible runs talk, and interrupts it by closing conn when ctx ends.
func interruptible(ctx context.Context, conn net.Conn, talk func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := talk(); stop() {
		return err
	}
	return ctx.Err()
}

// Callers' deadlines are short, and a handshake with a secret takes four round trips and much
// computing. If every handshake that missed a deadline were thrown away, a slow network would
// never carry a connection, and a busy host would do nothing but handshakes. So a handshake
// goes on after its caller has left, and the next caller takes it over.
const (
	// maxSecuring bounds the TLS handshakes under way with one address, so that
	// they finish in turn rather than time out together.
	maxSecuring = 2
	// unclaimedTimeout is how long a finished handshake waits for a caller. No
	// service gives up on a silent connection sooner.
	unclaimedTimeout = 2 * time.Second
)

// dialKey is equal for two dials that can use the same connection.
type dialKey struct {
	address  string
	greeting hello
}

// attempt is a handshake that has passed its preamble. At most one caller waits for it.
type attempt struct {
	key   dialKey
	ready chan net.Conn // unbuffered, so the connection always has one owner
	over  chan struct{} // closed when the attempt has failed or expired
	err   error         // why; set before over closes
}

// gate limits the TLS handshakes with one address, or the calls to it.
type gate struct {
	slots *semaphore.Weighted
	users int // that hold a slot or wait for one
}

// launch finishes the handshake in the background. The attempt then owns raw.
func (p *Port) launch(ctx context.Context, raw net.Conn, want dialKey) (*attempt, error) {
	release, err := p.awaitTurn(ctx, p.gates, want.address, maxSecuring)
	if err != nil {
		return nil, err
	}
	a := &attempt{key: want, ready: make(chan net.Conn), over: make(chan struct{})}
	if !p.spawn(func() { p.finish(a, raw, release) }) {
		release()
		return nil, net.ErrClosed
	}
	return a, nil
}

// awaitTurn waits for a slot at an address's gate.
func (p *Port) awaitTurn(ctx context.Context, gates map[string]*gate, address string, slots int) (release func(), err error) {
	p.mu.Lock()
	g := gates[address]
	if g == nil {
		g = &gate{slots: semaphore.NewWeighted(int64(slots))}
		gates[address] = g
	}
	g.users++
	p.mu.Unlock()
	depart := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if g.users--; g.users == 0 {
			delete(gates, address)
		}
	}
	if err := g.slots.Acquire(ctx, 1); err != nil {
		depart()
		return nil, err
	}
	return func() { g.slots.Release(1); depart() }, nil
}

// finish completes the handshake, and hands the connection to a caller or closes it.
func (p *Port) finish(a *attempt, raw net.Conn, secured func()) {
	ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
	defer cancel()
	var conn net.Conn
	a.err = interruptible(ctx, raw, func() (err error) {
		conn, err = p.keys.secure(ctx, raw, tls.Client)
		if secured(); err != nil {
			return err
		}
		if err := Send(conn, a.key.greeting); err != nil {
			return err
		}
		refused, err := Receive[*RefusedError](conn)
		if refused != nil && err == nil {
			return refused
		}
		return err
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
func (p *Port) takeOver(want dialKey) *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, a := range p.unclaimed {
		if a.key == want {
			p.unclaimed = slices.Delete(p.unclaimed, i, i+1)
			return a
		}
	}
	return nil
}

// leave offers an attempt to later callers.
func (p *Port) leave(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-a.over:
	default:
		p.unclaimed = append(p.unclaimed, a)
	}
}

// Resolve returns every ip:port that a host:port stands for.
func Resolve(ctx context.Context, address string) ([]string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	for i, ip := range addresses {
		addresses[i] = net.JoinHostPort(ip, port)
	}
	return addresses, err
}
