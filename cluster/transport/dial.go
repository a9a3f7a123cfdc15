package transport

import (
	"context"
	"fmt"
	"net"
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
