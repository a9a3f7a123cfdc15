// Package port is a node's client port: one listener for every protocol.
//
// In each protocol the client speaks first, so a connection's first bytes say
// where it belongs, inside TLS or not. A connection that matches nothing, or stays silent, is
// closed and affects no other. The number of connections is
// bounded, and Close ends them all.
package port

import (
	"errors"
	"net"
	"sync"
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
	// Serve is given the connection, free of deadlines, and the bytes already
	// read from it. The connection is closed when Serve returns, and Serve must
	// return once the connection is closed.
	Serve func(conn net.Conn, first []byte)
	// Public says that it carries nothing secret, and is served in plain text even where TLS is required.
	Public bool
}

// Config configures a Server.
type Config struct {
	Protocols []Protocol
	// TLS, if not nil, lets every protocol come inside TLS. Serve is then given a *tls.Conn.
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

	acceptDone chan struct{}
	handlers   sync.WaitGroup

	aboutAccepting, aboutGreetings complaints

	mu    sync.Mutex
	conns map[net.Conn]struct{}
}

// Serve starts accepting on the listener, which it takes over.
func Serve(listener net.Listener, config Config) *Server {
	if config.MaxConnections == 0 {
		config.MaxConnections = defaultMaxConnections
	}
	if config.GreetingTimeout == 0 {
		config.GreetingTimeout = defaultGreetingTimeout
	}
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := &Server{
		config:     config,
		listener:   listener,
		acceptDone: make(chan struct{}),
		conns:      make(map[net.Conn]struct{}),
	}
	go s.accept()
	return s
}

// StopAccepting closes the listener and leaves open connections alone, so that
// their protocols can say goodbye.
func (s *Server) StopAccepting() {
	_ = s.listener.Close()
	<-s.acceptDone
}

// Close closes the listener and every connection, and waits for their handlers.
func (s *Server) Close() {
	s.StopAccepting()
	s.mu.Lock()
	for conn := range s.conns {
		_ = conn.Close()
	}
	s.mu.Unlock()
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
			s.aboutAccepting.log(s.config.Logger, hclog.Error, "cannot accept connections", "error", err)
			time.Sleep(acceptRetryPause)
		case !s.track(conn):
			s.aboutAccepting.log(s.config.Logger, hclog.Warn, "refusing connections: at the limit", "limit", s.config.MaxConnections)
			_ = conn.Close()
		default:
			s.handlers.Go(func() { s.handle(conn) })
		}
	}
}

func (s *Server) track(conn net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.config.MaxConnections {
		return false
	}
	s.conns[conn] = struct{}{}
	return true
}

func (s *Server) release(conn net.Conn) {
	s.mu.Lock()
	delete(s.conns, conn)
	s.mu.Unlock()
	_ = conn.Close()
}

func (s *Server) handle(conn net.Conn) {
	defer s.release(conn)
	// Setting a deadline fails only on a closed connection, which reading reports.
	_ = conn.SetDeadline(time.Now().Add(s.config.GreetingTimeout))
	protocol, stream, first, err := s.greet(conn)
	if errors.Is(err, errNothingSent) {
		return // load balancers check a port this way
	}
	if err != nil {
		s.aboutGreetings.log(s.config.Logger, hclog.Warn, "closing connection", "remote", conn.RemoteAddr().String(), "error", err)
		return
	}
	_ = conn.SetDeadline(time.Time{})
	protocol.Serve(stream, first)
}

// greet finds a connection's protocol, and the stream on which it is spoken.
func (s *Server) greet(conn net.Conn) (Protocol, net.Conn, []byte, error) {
	protocol, first, err := identify(conn, s.config.Protocols)
	switch {
	case errors.Is(err, errTLS) && s.config.TLS != nil:
		if conn, err = s.config.TLS.accept(conn, first); err == nil {
			protocol, first, err = identify(conn, s.config.Protocols)
		}
	case err == nil && s.config.TLS.Required() && !protocol.Public:
		err = errors.New("the client spoke plain text, and this port requires TLS")
	}
	return protocol, conn, first, err
}
