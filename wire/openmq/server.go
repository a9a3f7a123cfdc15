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
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/internal/roster"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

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
	node         node
	seats        *session.ConnectionLimit
	loginTimeout time.Duration // for the port mapper's query, or hello and login together
	stallTimeout time.Duration // for a client to take one write
	listInterval time.Duration // between looks at the cluster's addresses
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
	closing     context.Context // ends when Close is called
	connections *roster.Roster[*connection]

	hintAtBasic, hintAtRecovery sync.Once
}

// NewServer returns a Server, which must be closed before its Broker is.
func NewServer(config Config) *Server {
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	if config.node == nil {
		config.node = config.Broker.Cluster()
	}
	if config.seats == nil {
		config.seats = config.Broker.ConnectionLimit()
	}
	config.loginTimeout = cmp.Or(config.loginTimeout, 10*time.Second)
	config.stallTimeout = cmp.Or(config.stallTimeout, 2*time.Minute)
	config.listInterval = cmp.Or(config.listInterval, 2*time.Second)
	s := &Server{config: config}
	s.connections, s.closing = roster.New[*connection]()
	s.connections.Go(s.watchCluster)
	return s
}

// ServePackets serves one client until it leaves, and closes conn. The bytes in
// first have already been read from conn.
func (s *Server) ServePackets(conn net.Conn, first []byte) {
	defer conn.Close()
	c := newConnection(s, conn, first)
	s.connections.Serve(c, func() {
		c.serve()
		if c.seated {
			s.config.seats.Leave()
		}
	})
}

// Close answers the requests that are under way, says GOODBYE to every client,
// closes their sockets and waits. No client can hold it up for more than about
// two seconds.
func (s *Server) Close() {
	s.connections.Close(func(c *connection) {
		c.sendAway(goodbye(packet.GoodbyeShutdown, "the node is shutting down").
			SetText(packet.QuorateCause, packet.CauseDraining), drainTimeout)
	})
}

// watchCluster sends clients away when the node is cut off, since they would
// wait on it for ever, and keeps their lists of addresses fresh. A draining node
// sends on those that can move by themselves, if there is somewhere to go.
func (s *Server) watchCluster() {
	for {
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
				c.dismiss(goodbye(packet.GoodbyeShutdown, health.Reason).SetText(packet.QuorateCause, packet.CauseDraining), drainTimeout)
			}
		}
		select {
		case <-changed:
		case <-clock.Next(s.config.listInterval):
		case <-s.closing.Done():
			return
		}
	}
}
