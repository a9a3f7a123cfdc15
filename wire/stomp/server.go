// Package stomp is the broker's front end for STOMP 1.0 to 1.2, on a socket or a WebSocket. The package frame is its codec.
// This package translates between frames and wire/session, which has the rules of JMS. It runs on wire/internal/conn.
//
// After the login, connection.handle acts on each frame. A headerReader interprets the headers, including those of
// other brokers. The type receipts puts the answers in order, and a writer encodes them.
//
// Invariants:
//
//   - Frames take effect in the order read, and are answered in that order. A RECEIPT confirms
//     its frame, and also every SEND and COMMIT before it.
//   - An ERROR that names a receipt means that its frame was refused. A frame
//     whose outcome is unknown gets no answer: the connection closes.
//   - What a connection holds is bounded in bytes, whatever its client does, and
//     bad input ends that connection alone.
package stomp

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

// Prefixes are the bytes with which a STOMP connection begins.
var Prefixes = []string{"CONNECT\n", "CONNECT\r\n", "STOMP\n", "STOMP\r\n"}

// WebSocketPatterns are the routes of net/http for a Server's ServeHTTP: ours and OpenMQ's.
var WebSocketPatterns = []string{"GET /stomp", "GET /wsjms/mqstomp"}

// maxBacklog is conn.Options.MaxBacklog for this protocol.
const maxBacklog = 4 << 20

// Config configures a Server.
type Config struct {
	Broker *session.Broker
	Node   conn.Node
	Logger hclog.Logger
	// Version is the broker's version, as clients are told it.
	Version string

	// Tests shorten these time limits.
	options      conn.Options
	minHeartBeat time.Duration
	turnTimeout  time.Duration // for the frames before a COMMIT to be answered
}

// Server serves the connections that it is handed. Its methods are safe for
// concurrent use.
type Server struct {
	config      Config
	connections *conn.Server[*connection]

	droppedReplies atomic.Uint64
}

// NewServer returns a Server, which must be closed before its Broker is.
func NewServer(config Config) *Server {
	config.minHeartBeat = cmp.Or(config.minHeartBeat, time.Second)
	config.turnTimeout = cmp.Or(config.turnTimeout, session.RequestTimeout)
	options := config.options
	options.Logger, options.Limit = config.Logger, config.Broker.ConnectionLimit()
	options.Memory = config.Broker.Memory()
	options.MaxBacklog, options.CloseTimeout, options.EndSessionFirst = maxBacklog, 2*time.Second, true
	s := &Server{config: config}
	s.connections = conn.NewServer(options, s.newConnection)
	s.connections.Watch(s.checkCluster)
	return s
}

// ServeConn serves one client until it leaves, and closes socket.
func (s *Server) ServeConn(socket net.Conn) { s.connections.Serve(socket, auth.PeerOf(socket)) }

// ServeHTTP upgrades a request to a WebSocket, and serves its client until it leaves.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.connections.ServeWebSocket(w, r, "v12.stomp", "v11.stomp", "v10.stomp", "mqstomp")
}

// DroppedReplies counts the messages that were dropped because their temporary destination had gone.
func (s *Server) DroppedReplies() uint64 { return s.droppedReplies.Load() }

// Close answers the frames that are under way, tells every client why it must
// go, and waits. No client can delay it for more than a few seconds.
func (s *Server) Close() {
	s.connections.Close(func(c *connection) {
		c.out.dismiss(errors.New("the node is shutting down"), conn.DrainTimeout)
	})
}

// reasonToLeave says why clients should use another node, or returns nil. A draining
// node goes on serving while there is no other.
func (s *Server) reasonToLeave(health readiness.Health) error {
	if health.Ready || health.Cause == readiness.CauseDraining && len(s.config.Node.ClientAddresses()) < 2 {
		return nil
	}
	return errors.New(health.Reason)
}

// checkCluster sends clients away from a node that cannot serve. STOMP has no
// redirect: only a closed connection makes a client try its next address.
// It also probes the clients that have waited long for an answer.
func (s *Server) checkCluster(periodic bool) <-chan struct{} {
	health, changed := s.config.Node.Health()
	reason := s.reasonToLeave(health)
	for _, c := range s.connections.All() {
		if periodic {
			c.receipts.probe()
		}
		if reason != nil {
			c.out.dismiss(reason, conn.DrainTimeout)
		}
	}
	return changed
}
