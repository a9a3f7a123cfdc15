package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	requestTimeout = 10 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 16 << 10
	// lingerTime bounds the reading of what a caller still sends after its last answer, and lingerSilence each wait for more.
	lingerTime, lingerSilence = 30 * time.Second, 2 * time.Second
)

// portServer is the HTTP server of one port. Package port accepts the connections, so a
// portServer is also the net.Listener that passes them on to its http.Server.
type portServer struct {
	ctx   context.Context // ends when the Server closes
	conns chan net.Conn
	http  http.Server
}

func newPortServer(ctx context.Context, mux http.Handler, logger hclog.Logger) *portServer {
	return &portServer{ctx: ctx, conns: make(chan net.Conn), http: http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			mux.ServeHTTP(w, request)
		}),
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateHijacked {
				conn.(interface{ hijack() }).hijack()
			}
		},
		BaseContext: func(net.Listener) context.Context { return ctx },
	}}
}

// run serves until p.ctx ends, and then closes every connection that is not hijacked.
func (p *portServer) run() {
	_ = p.http.Serve(p) // fails only when Accept does
	_ = p.http.Close()
}

// serveConn returns once conn is closed or p.ctx ends. It closes conn, even if that is hijacked.
func (p *portServer) serveConn(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	open, closed := context.WithCancel(p.ctx)
	defer closed()
	select {
	case p.conns <- (&watchedConn{Conn: conn, closed: closed}).withTLS():
		<-open.Done()
		linger(conn)
	case <-open.Done():
	}
}

// linger discards the rest of a request that was refused early. To close a socket with unread bytes would reset it,
// and a caller that reads only after it has written everything would never see the refusal.
func linger(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		return
	}
	for end := time.Now().Add(lingerTime); time.Now().Before(end); {
		_ = conn.SetReadDeadline(time.Now().Add(lingerSilence)) // if this fails, so does the read
		if n, err := io.CopyN(io.Discard, conn, 64<<10); n == 0 || err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

func (p *portServer) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (p *portServer) Close() error   { return nil } // p.ctx ends Accept
func (p *portServer) Addr() net.Addr { return &net.TCPAddr{} }

// watchedConn tells serveConn when it has been closed, and leaves the closing to it.
type watchedConn struct {
	net.Conn
	closed   func()
	hijacked atomic.Bool
}

func (c *watchedConn) hijack() { c.hijacked.Store(true) }

// Close is called by the HTTP server, or by a handler that has hijacked the connection and expects its reads to end.
func (c *watchedConn) Close() error {
	defer c.closed()
	if c.hijacked.Load() {
		return c.Conn.Close()
	}
	return nil
}

type tlsStater interface{ ConnectionState() tls.ConnectionState }

// withTLS keeps the ConnectionState method of a TLS connection, from which net/http fills in Request.TLS.
func (c *watchedConn) withTLS() net.Conn {
	if secure, ok := c.Conn.(tlsStater); ok {
		return struct {
			*watchedConn
			tlsStater
		}{c, secure}
	}
	return c
}
