// Package port is a node's client port: one listener for every protocol.
//
// In each protocol the client speaks first, so a connection's first bytes (its greeting) say which
// front end it belongs to, inside TLS or not. A connection that matches nothing, or stays silent, is
// closed and affects no other. An admission.Table bounds the connections, and Close ends them all.
package port

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/admission"
)

const (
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
	// Table bounds the open connections; nil means no bound. The local address of the connection that Serve is given leads to its Ticket.
	Table *admission.Table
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

	acceptLog, greetingLog logLimiter
}

// Serve starts accepting on the listener, which it takes over.
func Serve(listener net.Listener, config Config) *Server {
	config.Table = cmp.Or(config.Table, admission.NewTable(admission.Limits{}))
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
		default:
			ticket, evicted := s.config.Table.Admit(s.ctx, conn.RemoteAddr(), func() { _ = conn.Close() })
			if evicted {
				s.acceptLog.log(s.config.Logger, hclog.Warn, "at the limit of sockets: closing the oldest that have not logged in, of the address that has the most")
			}
			s.handlers.Go(func() { s.handle(conn, ticket) })
		}
	}
}

func (s *Server) handle(conn net.Conn, ticket *admission.Ticket) {
	defer conn.Close()
	defer ticket.Leave() // first, so that a client that sees the close can connect again
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	// Setting a deadline fails only on a closed connection, which reading reports.
	deadline := time.Now().Add(s.config.GreetingTimeout)
	_ = conn.SetDeadline(deadline)
	protocol, stream, err := s.greet(conn, ticket, deadline)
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
func (s *Server) greet(conn net.Conn, ticket *admission.Ticket, deadline time.Time) (Protocol, net.Conn, error) {
	local := ticket.Attach(conn.LocalAddr())
	protocol, first, err := identify(conn, s.config.Protocols)
	switch {
	case errors.Is(err, errTLS) && s.config.TLS != nil:
		paced, done := ticket.Paced(replay(conn, local, first), deadline)
		secure, err := s.config.TLS.accept(paced)
		if done(); err != nil {
			return protocol, nil, err
		}
		protocol, first, err = identify(secure, s.config.Protocols)
		return protocol, secureConn{replay(secure, local, first)}, err
	case err == nil && s.config.TLS.Required() && !protocol.Public:
		err = errors.New("the client spoke plain text, and this port requires TLS")
	}
	return protocol, replay(conn, local, first), err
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
