// Package stomp is the broker's front end for STOMP 1.0 to 1.2, on a socket or a
// WebSocket. It only translates between frames and wire/session, where the rules
// of JMS live.
//
// Each connection has one goroutine that reads and one that writes. Invariants:
//
//   - Frames take effect in the order read, and are answered in that order. A
//     RECEIPT vouches for its frame and for every SEND and COMMIT before it.
//   - An ERROR that names a receipt means that its frame was refused. A frame
//     whose outcome is unknown gets no answer: the connection closes.
//   - What a connection holds is bounded in bytes, whatever its client does, and
//     bad input ends that connection alone.
package stomp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/roster"
	"github.com/quoratemq/quorate/wire/session"
)

// Prefixes are the bytes with which a STOMP connection begins.
var Prefixes = []string{"CONNECT\n", "CONNECT\r\n", "STOMP\n", "STOMP\r\n"}

// Config configures a Server.
type Config struct {
	Broker *session.Broker
	Logger hclog.Logger
	// Version is the broker's version, as clients are told it.
	Version string

	// Tests replace these.
	node          node
	loginTimeout  time.Duration
	stallTimeout  time.Duration // for a client to take one write
	minHeartBeat  time.Duration
	turnTimeout   time.Duration // for the frames before a COMMIT to be answered
	watchInterval time.Duration // between looks at the node's health and its waiting clients
}

// node is what the front end asks of the cluster directly.
type node interface {
	Health() (cluster.Health, <-chan struct{})
	ClientAddresses() []string
}

// Server serves the connections that it is handed. Its methods are safe for
// concurrent use.
type Server struct {
	config      Config
	closing     context.Context // ends when Close is called
	connections *roster.Roster[*connection]

	droppedReplies atomic.Uint64
}

// NewServer returns a Server, which must be closed before its Broker is.
func NewServer(config Config) *Server {
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	if config.node == nil {
		config.node = config.Broker.Cluster()
	}
	config.loginTimeout = cmp.Or(config.loginTimeout, 10*time.Second)
	config.stallTimeout = cmp.Or(config.stallTimeout, 2*time.Minute)
	config.minHeartBeat = cmp.Or(config.minHeartBeat, time.Second)
	config.turnTimeout = cmp.Or(config.turnTimeout, session.RequestTimeout)
	config.watchInterval = cmp.Or(config.watchInterval, 2*time.Second)
	s := &Server{config: config}
	s.connections, s.closing = roster.New[*connection]()
	s.connections.Go(s.watchCluster)
	return s
}

// ServeConn serves one client until it leaves, and closes conn. The bytes in
// first have already been read from conn.
func (s *Server) ServeConn(conn net.Conn, first []byte) {
	socket := s.newSocket(conn, first)
	s.serve(socket, plainTransport{socket}, auth.PeerOf(conn))
}

func (s *Server) serve(socket *socket, t transport, peer auth.Peer) {
	defer socket.close()
	c := newConnection(s, socket, t, peer)
	s.connections.Serve(c, c.serve)
}

// DroppedReplies counts the messages that were dropped because their temporary destination had gone.
func (s *Server) DroppedReplies() uint64 { return s.droppedReplies.Load() }

// Close answers the frames that are under way, tells every client why it must
// go, and waits. No client can hold it up for more than a few seconds.
func (s *Server) Close() {
	s.connections.Close(func(c *connection) {
		c.dismiss(errors.New("the node is shutting down"), drainTimeout)
	})
}

// unfit says why clients should use another node, or returns nil. A draining
// node goes on serving while there is no other.
func (s *Server) unfit(health cluster.Health) error {
	if health.Ready || health.Cause == cluster.CauseDraining && len(s.config.node.ClientAddresses()) < 2 {
		return nil
	}
	return errors.New(health.Reason)
}

// watchCluster sends clients away from a node that cannot serve. STOMP has no
// redirect: only a closed connection makes a client try its next address.
// It also probes the clients that are kept waiting.
func (s *Server) watchCluster() {
	for {
		health, changed := s.config.node.Health()
		if reason := s.unfit(health); reason != nil {
			for _, c := range s.connections.All() {
				c.dismiss(reason, drainTimeout)
			}
		}
		select {
		case <-changed:
		case <-clock.Next(s.config.watchInterval):
			for _, c := range s.connections.All() {
				c.out.probe()
			}
		case <-s.closing.Done():
			return
		}
	}
}
