package transport

import (
	"context"
	"crypto/tls"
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
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, err := p.greet(ctx, raw, hello{cluster: p.clusterID(), from: p.node, to: to.Node, route: route})
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("handshake with %s: %w", to.Address, err)
	}
	return conn, nil
}

func (p *Port) greet(ctx context.Context, raw net.Conn, greeting hello) (net.Conn, error) {
	if _, err := raw.Write(preamble(p.keys != nil)); err != nil {
		return nil, err
	}
	if err := readPreamble(raw, p.keys != nil); err != nil {
		return nil, err
	}
	conn, err := p.keys.secure(ctx, raw, tls.Client)
	if err != nil {
		return nil, err
	}
	if err := writeFrame(conn, greeting.encode()); err != nil {
		return nil, err
	}
	return conn, readAnswer(conn)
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
