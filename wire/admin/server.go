// Package admin is a node's HTTP interface: health checks for anyone, and the
// cluster's status and operations for callers on the node's own machine. Its
// routes and documents are in package api.
package admin

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
)

const (
	requestTimeout = 10 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 16 << 10
)

// Cluster is what the routes ask of a *cluster.Node.
type Cluster interface {
	Health() (cluster.Health, <-chan struct{})
	Status(ctx context.Context) cluster.Status
}

// Config configures a Server.
type Config struct {
	Cluster  Cluster
	Operator Operator
	Capturer Capturer
	// Version is the broker's release.
	Version string
	// Mounts are other protocols' handlers on the client port, by their patterns
	// of net/http. They check their callers themselves. One may hijack its
	// connection, and must then close it, or move its deadlines with an
	// http.ResponseController.
	Mounts map[string]http.Handler
	Logger hclog.Logger
}

// Server serves HTTP on the connections that it is handed. Its methods are
// safe for concurrent use.
type Server struct {
	http     http.Server
	listener *handoff
	serving  sync.WaitGroup
}

// NewServer returns a Server, which must be closed.
func NewServer(config Config) *Server {
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := &Server{listener: newHandoff()}
	s.http = http.Server{
		Handler:        routes{config}.handler(),
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       config.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	s.serving.Go(func() { _ = s.http.Serve(s.listener) }) // fails only by being closed
	return s
}

// ServeConn answers requests until conn ends, and closes it. The bytes in
// first have already been read from conn.
func (s *Server) ServeConn(conn net.Conn, first []byte) {
	defer conn.Close()
	handed := &handedConn{Conn: conn, unread: first, finished: make(chan struct{})}
	select {
	case s.listener.conns <- handed.withTLS():
	case <-s.listener.closed:
	}
	select {
	case <-handed.finished:
	case <-s.listener.closed:
	}
}

// Close ends every connection, hijacked ones too, which makes each ServeConn return.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.serving.Wait() // so that no connection is taken after those that are closed next
	_ = s.http.Close()
}
