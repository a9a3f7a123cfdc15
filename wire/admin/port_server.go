package admin

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	requestTimeout = 10 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 16 << 10
)

// portServer is the HTTP server of one port. Package port accepts the connections, so a
// portServer is also the net.Listener that passes them on to its http.Server.
type portServer struct {
	ctx   context.Context // ends when the Server closes
	conns chan net.Conn
	http  http.Server
}

func newPortServer(ctx context.Context, mux *http.ServeMux, logger hclog.Logger) *portServer {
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
		BaseContext:    func(net.Listener) context.Context { return ctx },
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
	open, closed := context.WithCancel(p.ctx)
	defer closed()
	select {
	case p.conns <- (&watchedConn{conn, closed}).withTLS():
		<-open.Done()
	case <-open.Done():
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

// watchedConn tells serveConn when it has been closed.
type watchedConn struct {
	net.Conn
	closed func()
}

// Close is called by the HTTP server, or by a handler that has hijacked the connection.
func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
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
