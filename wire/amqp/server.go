// Package amqp is the broker's front end for AMQP 1.0, on a socket or a WebSocket. The package frame is its codec, and
// wire/body has its messages. This package translates between frames and wire/session, which has the rules of JMS.
// It runs on wire/internal/conn.
//
//	connection          reads the frames, after the login
//	  amqpSession       a channel, with the windows in both directions and the deliveries that are unsettled
//	    link            a handle, from attach to detach. Its role is one of these:
//	      producer      stores the client's messages      (an inbound link: it gives credit)
//	      coordinator   declares and discharges           (an inbound link)
//	      consumer      delivers messages                 (an outbound link: it spends credit)
//	      browser       lists a queue                     (an outbound link)
//
// The reader handles transfers, dispositions and flows itself. An attach, a detach and a discharge wait for the
// cluster, so they are tasks, which run beside the reader.
//
// connection.mu guards what the reader shares with tasks and with the session's callbacks, and every frame is queued
// under it. The callbacks take it while they hold the session's lock, so nobody calls wire/session with it held.
//
// Invariants:
//
//   - A transfer is accepted only once it is stored. One whose outcome is unknown gets no answer: the connection closes.
//   - A detach, an end and a close are answered only after the acknowledgements before them are stored.
//   - Deliveries are numbered in the order of their frames, and no frame passes the client's window or frame size.
//   - What a connection holds is bounded in bytes, whatever its client does, and bad input ends that connection alone.
package amqp

import (
	"cmp"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

// Prefixes are the bytes with which an AMQP connection begins. A client of another version is told the one that is spoken here.
var Prefixes = []string{"AMQP"}

// Subprotocols are the names by which a WebSocket asks for AMQP. Its path does not matter, since most clients give none.
var Subprotocols = []string{"amqp", "AMQPWSB10"}

// maxBacklog is conn.Options.MaxBacklog for this protocol.
const maxBacklog = 4 << 20

// Config configures a Server.
type Config struct {
	Broker *session.Broker
	Node   conn.Node
	Logger hclog.Logger
	// Version is the broker's version, as clients are told it.
	Version string
	// CertificateLogin lets a client log in as the user that its TLS certificate names.
	CertificateLogin bool

	// Tests shorten these time limits.
	options                   conn.Options
	idleTimeout, stallTimeout time.Duration
}

// Server serves the connections that it is handed. Its methods are safe for concurrent use.
type Server struct {
	config      Config
	connections *conn.Server[*connection]
	overdraft   overdraft
}

// NewServer returns a Server, which must be closed before its Broker is.
func NewServer(config Config) *Server {
	config.idleTimeout = cmp.Or(config.idleTimeout, time.Minute)
	config.stallTimeout = cmp.Or(config.stallTimeout, 10*time.Second)
	options := config.options
	options.Logger, options.Limit, options.Memory = config.Logger, config.Broker.ConnectionLimit(), config.Broker.Memory()
	options.MaxBacklog, options.CloseTimeout, options.EndSessionFirst = maxBacklog, 2*time.Second, true
	s := &Server{config: config, overdraft: overdraft{turn: make(chan struct{}, 1)}}
	s.connections = conn.NewServer(options, s.newConnection)
	s.connections.Watch(s.checkCluster)
	return s
}

// ServeConn serves one client until it leaves, and closes socket.
func (s *Server) ServeConn(socket net.Conn) { s.connections.Serve(socket, auth.PeerOf(socket)) }

// ServeHTTP upgrades a request to a WebSocket, and serves its client until it leaves.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.connections.ServeBinaryWebSocket(w, r, Subprotocols...)
}

// Close answers the sends and commits that are under way, tells every client why it must go, and waits.
func (s *Server) Close() {
	s.connections.Close(func(c *connection) {
		c.dismissAfterCommits(frame.Errorf(frame.ConnectionForced, "the node is shutting down"))
	})
}
