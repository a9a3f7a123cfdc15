// Package openmq is the broker's front end for the OpenMQ client protocol. The package packet is its codec. This package
// translates between packets and wire/session, which has the rules of JMS. It runs on wire/internal/conn.
//
// A connection starts with a handshake. After that, connection.handle acts on each packet, and a request carries what
// is needed to answer it. A redirector tells the client about the other nodes.
//
// Invariants:
//
//   - Requests take effect in the order read. Those that must wait for the cluster run beside the reader,
//     so that they delay no other session.
//   - A request that wants a reply gets exactly one, or else the socket closes. A client would wait for ever
//     for a missing reply, and an outcome that is not known must not be reported.
//   - Bad input ends its own connection, with one log line, and affects no other.
package openmq

import (
	"cmp"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// The bytes with which a connection begins, for ServePackets and for ServePortMapper.
var (
	Prefixes           = []string{packet.Magic}
	PortMapperPrefixes = []string{packet.PortMapQuery, "101\r\n"}
)

// maxBacklog is conn.Options.MaxBacklog for this protocol.
const maxBacklog = 1 << 20

// Config configures a Server.
type Config struct {
	Broker *session.Broker
	Node   conn.Node
	Logger hclog.Logger
	// Version is the broker's version, as clients are told it.
	Version string
	// Port is the client port, as clients reach it.
	Port int
	// TLS says that the port speaks TLS, and TLSRequired that it refuses plain text.
	TLS, TLSRequired bool
	// DisableHA stops telling the Java clients that ask to reconnect that the broker
	// is highly available. They then cannot resolve a commit in doubt.
	DisableHA bool

	options conn.Options // tests shorten its time limits
}

// Server serves the connections that it is handed. Its methods are safe for
// concurrent use.
type Server struct {
	config      Config
	connections *conn.Server[*connection]

	hintAtBasic, hintAtRecovery sync.Once // each hint is logged once
}

// NewServer returns a Server, which must be closed before its Broker is.
func NewServer(config Config) *Server {
	options := config.options
	options.Logger, options.Limit = config.Logger, cmp.Or(options.Limit, config.Broker.ConnectionLimit())
	options.Memory = config.Broker.Memory()
	options.MaxBacklog, options.CloseTimeout, options.AddUnusedGrace = maxBacklog, time.Second, true
	s := &Server{config: config}
	s.connections = conn.NewServer(options, s.newConnection)
	s.config.options = s.connections.Options()
	s.connections.Watch(s.checkCluster)
	return s
}

// ServePackets serves one client until it leaves, and closes socket.
func (s *Server) ServePackets(socket net.Conn) { s.ServeCarried(socket, auth.PeerOf(socket)) }

// ServeCarried is ServePackets for a stream that is carried over HTTP, where the request describes the client.
func (s *Server) ServeCarried(stream net.Conn, peer auth.Peer) { s.connections.Serve(stream, peer) }

// Close answers the requests that are under way, says GOODBYE to every client,
// closes their sockets and waits. No client can delay it for more than about
// two seconds.
func (s *Server) Close() {
	s.connections.Close(func(c *connection) {
		last := drainingGoodbye("the node is shutting down")
		if r := c.redirector.Load(); r != nil {
			r.sendAway(last, conn.DrainTimeout)
		} else {
			c.out.dismiss(last, conn.DrainTimeout)
		}
	})
}

func (s *Server) checkCluster(bool) <-chan struct{} {
	health, changed := s.config.Node.Health()
	live := s.config.Node.ClientAddresses()
	for _, c := range s.connections.All() {
		if r := c.redirector.Load(); r != nil { // before the login, the handshake checks the node's health
			r.check(health, live)
		}
	}
	return changed
}
