package admin

import (
	"crypto/tls"
	"net"
	"sync"
)

// connListener is a listener whose connections were accepted elsewhere.
type connListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnListener() *connListener {
	return &connListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// hand returns once conn or the listener is closed.
func (h *connListener) hand(conn net.Conn) {
	defer conn.Close()
	handed := &handedConn{Conn: conn, finished: make(chan struct{})}
	select {
	case h.conns <- handed.withTLS():
	case <-h.closed:
	}
	select {
	case <-handed.finished:
	case <-h.closed:
	}
}

func (h *connListener) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *connListener) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *connListener) Addr() net.Addr { return &net.TCPAddr{} }

// handedConn tells hand when it has been closed.
type handedConn struct {
	net.Conn
	finished chan struct{}
	once     sync.Once
}

// Close is called by the HTTP server, or by a handler that has hijacked the connection.
func (c *handedConn) Close() error {
	defer c.once.Do(func() { close(c.finished) })
	return c.Conn.Close()
}

type tlsStater interface{ ConnectionState() tls.ConnectionState }

// withTLS keeps a TLS connection's state in view of net/http, which puts it in each request.
func (c *handedConn) withTLS() net.Conn {
	if secure, ok := c.Conn.(tlsStater); ok {
		return struct {
			*handedConn
			tlsStater
		}{c, secure}
	}
	return c
}
