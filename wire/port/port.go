// Package port is a node's client port: one listener for every protocol.
//
// In each protocol the client speaks first, so a connection's first bytes (its greeting) say which
// front end it belongs to, inside TLS or not. A connection that matches nothing, or stays silent, is
// closed and affects no other. The number of connections is bounded, and Close ends them all.
package port

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	defaultMaxConnections  = 10_000
	defaultGreetingTimeout = 10 * time.Second

	acceptRetryPause = 50 * time.Millisecond
)

// Protocol is one of the protocols that share the port.
type Protocol struct {
	// Prefixes are the bytes with which its connections begin. None may be the
	// beginning of another protocol's.
	Prefixes []string
	// Serve is given the connection without deadlines, and reads it from its first byte. The connection
	// is closed when Serve returns, and Serve must return once the connection is closed.
	Serve func(net.Conn)
	// Public says that it carries nothing secret, and is served in plain text even where TLS is required.
	Public bool
}

// Config configures a Server.
type Config struct {
	Protocols []Protocol
	// TLS, if not nil, lets every protocol come inside TLS. The connection that Serve is given then has a ConnectionState method.
	TLS *TLS
	// MaxConnections bounds open connections; further ones are closed at once. 0 means 10,000.
	MaxConnections int
	// GreetingTimeout bounds the wait for a connection's first bytes, with any TLS handshake. 0 means 10 s.
	GreetingTimeout time.Duration
	Logger          hclog.Logger
}

// Server hands a listener's connections to their protocols. Its methods are
// safe for concurrent use.
type Server struct {
	config   Config
	listener net.Listener

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	acceptDone chan struct{}
	handlers   sync.WaitGroup
	open       atomic.Int64 // the number of connections

	acceptLog, greetingLog logLimiter
}

// Serve starts accepting on the listener, which it takes over.
func Serve(listener net.Listener, config Config) *Server {
	config.MaxConnections = cmp.Or(config.MaxConnections, defaultMaxConnections)
	config.GreetingTimeout = cmp.Or(config.GreetingTimeout, defaultGreetingTimeout)
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := &Server{config: config, listener: listener, acceptDone: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.accept()
	return s
}

// StopAccepting closes the listener and leaves open connections alone, so that
// their front ends can close them in order.
func (s *Server) StopAccepting() {
	_ = s.listener.Close()
	<-s.acceptDone
}

// Close closes the listener and every connection, and waits for their handlers.
func (s *Server) Close() {
	s.StopAccepting()
	s.cancel()
	s.handlers.Wait()
}

func (s *Server) accept() {
	defer close(s.acceptDone)
	for {
		conn, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Usually out of file descriptors, which passes when connections end.
			s.acceptLog.log(s.config.Logger, hclog.Error, "cannot accept connections", "error", err)
			time.Sleep(acceptRetryPause)
		case s.open.Load() >= int64(s.config.MaxConnections):
			s.acceptLog.log(s.config.Logger, hclog.Warn, "refusing connections: at the limit", "limit", s.config.MaxConnections)
			_ = conn.Close()
		default:
			s.open.Add(1)
			s.handlers.Go(func() { s.handle(conn) })
		}
	}
}

func (s *Server) handle(conn net.Conn) {
	defer conn.Close()
	defer s.open.Add(-1) // first, so that a client that sees the close can connect again
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	// Setting a deadline fails only on a closed connection, which reading reports.
	_ = conn.SetDeadline(time.Now().Add(s.config.GreetingTimeout))
	protocol, stream, err := s.greet(conn)
	if errors.Is(err, errNothingSent) {
		return // load balancers check a port this way
	}
	if err != nil {
		s.greetingLog.log(s.config.Logger, hclog.Warn, "closing connection", "remote", conn.RemoteAddr().String(), "error", err)
		return
	}
	_ = conn.SetDeadline(time.Time{})
	protocol.Serve(stream)
}

// greet finds a connection's protocol, and the stream on which it is spoken.
func (s *Server) greet(conn net.Conn) (Protocol, net.Conn, error) {
	protocol, first, err := identify(conn, s.config.Protocols)
	switch {
	case errors.Is(err, errTLS) && s.config.TLS != nil:
		secure, err := s.config.TLS.accept(conn, first)
		if err != nil {
			return protocol, nil, err
		}
		protocol, first, err = identify(secure, s.config.Protocols)
		return protocol, secureConn{replay(secure, first, secure)}, err
	case err == nil && s.config.TLS.Required() && !protocol.Public:
		err = errors.New("the client spoke plain text, and this port requires TLS")
	}
	return protocol, replay(conn, first, conn), err
}

const logInterval = 5 * time.Second

// logLimiter limits the rate of one kind of log line, so that a client that keeps trying cannot fill the log.
type logLimiter struct {
	mu      sync.Mutex
	last    time.Time
	demoted int // lines written at debug level since last
}

// log writes at the given level once in logInterval, and otherwise at debug level.
func (l *logLimiter) log(logger hclog.Logger, level hclog.Level, text string, pairs ...any) {
	l.mu.Lock()
	if time.Since(l.last) < logInterval {
		level = hclog.Debug
		l.demoted++
	} else {
		if l.demoted > 0 {
			pairs = append(pairs, "others_since_last_line", l.demoted)
		}
		l.last, l.demoted = time.Now(), 0
	}
	l.mu.Unlock()
	logger.Log(level, text, pairs...)
}
