// Package openmq is the broker's front end for the OpenMQ client protocol. It
// only translates between packets and wire/session, where the rules of JMS live.
//
// Each connection has one goroutine that reads and one that writes. Requests take
// effect in the order read; those that must wait for the cluster run beside the
// reader, so that they hold up no other session. Every request that wants a reply
// gets exactly one, or else the socket closes: a client waits for ever, and an
// outcome that is not known must not be reported. Bad input ends its own
// connection, with one log line, and nothing else.
package openmq

import (
	"cmp"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// maxBacklog is conn.Options.MaxBacklog for this protocol.
const maxBacklog = 1 << 20

// Config configures a Server.
type Config struct {
	Broker *session.Broker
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

	// Tests replace these.
	node    node
	options conn.Options
}

// node is what the front end asks of the cluster directly.
type node interface {
	Health() (cluster.Health, <-chan struct{})
	ClientAddresses() []string
	ClusterID() string
}

// Server serves the connections that it is handed. Its methods are safe for
// concurrent use.
type Server struct {
	config      Config
	connections *conn.Server[*connection]

	hintAtBasic, hintAtRecovery sync.Once
}

// NewServer returns a Server, which must be closed before its Broker is.
func NewServer(config Config) *Server {
	if config.node == nil {
		config.node = config.Broker.Cluster()
	}
	options := config.options
	options.Logger, options.Limit = config.Logger, cmp.Or(options.Limit, config.Broker.ConnectionLimit())
	options.MaxBacklog, options.Linger, options.LingerAfterGrace = maxBacklog, time.Second, true
	s := &Server{config: config}
	s.connections = conn.NewServer(options, s.newConnection)
	s.config.options = s.connections.Options()
	s.connections.Watch(s.checkCluster)
	return s
}

// ServePackets serves one client until it leaves, and closes socket. The bytes in first have already been read from it.
func (s *Server) ServePackets(socket net.Conn, first []byte) { s.connections.Serve(socket, first) }

// Close answers the requests that are under way, says GOODBYE to every client,
// closes their sockets and waits. No client can hold it up for more than about
// two seconds.
func (s *Server) Close() {
	s.connections.Close(func(c *connection) {
		c.sendAway(goodbye(packet.GoodbyeShutdown, "the node is shutting down").
			SetText(packet.QuorateCause, packet.CauseDraining), conn.DrainTimeout)
	})
}

// checkCluster sends clients away when the node is cut off, since they would
// wait on it for ever, and keeps their lists of addresses fresh. A draining node
// sends on those that can move by themselves, if there is somewhere to go.
func (s *Server) checkCluster(bool) <-chan struct{} {
	health, changed := s.config.node.Health()
	addresses := s.addresses()
	for _, c := range s.connections.All() {
		greeted := c.greeted.Load()
		if greeted == nil { // the handshake does its own refusing
			continue
		}
		if !addresses.sameNodes(greeted.live) {
			c.advertise(*greeted)
		}
		switch {
		case health.Cause == cluster.CauseNoQuorum:
			c.sendAway(goodbye(packet.GoodbyeError, health.Reason).SetText(packet.QuorateCause, packet.CauseNoQuorum), 0)
		case health.Ready:
			c.tolerated = false // the next drain applies to it too
		case health.Cause == cluster.CauseDraining && c.followsList && !c.tolerated && len(addresses) > 1:
			c.out.dismiss(goodbye(packet.GoodbyeShutdown, health.Reason).SetText(packet.QuorateCause, packet.CauseDraining), conn.DrainTimeout)
		}
	}
	return changed
}
