// Package server assembles one node. From the inside out its parts are the
// cluster node, the session broker, the front ends and bridges, the HTTP API,
// and the ports. A new protocol is registered in frontends.go.
//
// Invariants:
//
//   - The ports are bound first, so a node that cannot bind one writes no data.
//   - The parts start from the inside out and stop from the outside in, so the
//     cluster can still take back the messages that leaving clients hold.
package server

import (
	"context"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/admin/console"
	"github.com/quoratemq/quorate/wire/bridge"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
)

// Config describes a node.
type Config struct {
	// Listen is the host:port of the client port. AdminListen, if set, is that of a separate port for the HTTP API.
	Listen, AdminListen string
	// ExtraListen are further client ports. They serve what Listen does, within the same limits, and are not advertised.
	ExtraListen []string
	TLS         port.TLSSettings
	// DisableHA is as in openmq.Config.
	DisableHA bool

	// MemoryBudget is what the process may take, apart from its index of messages. Zero means a default that
	// follows AvailableMemory, which is the container's or the machine's, or zero if it is not known.
	MemoryBudget    int64
	AvailableMemory uint64

	// Start fills in the Memory and the Logger of both, and Session.Cluster. Cluster.Name
	// defaults to the host name, and Cluster.ClientAddress to Listen.
	Cluster cluster.Config
	Session session.Config

	// Declared and Expanded come from the configuration file, and are as in admin.Config.
	Declared api.Config
	Expanded map[string]string

	Version string
	Logger  hclog.Logger
}

// Server is a running node.
type Server struct {
	clientPorts []*port.Server
	adminPort   *port.Server // nil without AdminListen
	admin       *admin.Server
	frontEnds   frontEnds
	bridges     *bridge.Manager
	broker      *session.Broker
	node        *cluster.Node

	stopTasks context.CancelFunc
	tasks     sync.WaitGroup

	tls    *port.TLS // nil without TLS
	remote bool      // a client port is open to other hosts
	logger hclog.Logger
}

// Start starts a node, and does not wait until it is ready. The caller must call Shutdown.
func Start(c Config) (s *Server, err error) {
	if err := c.setIdentity(); err != nil {
		return nil, err
	}
	budget, err := c.Budget()
	if err != nil {
		return nil, err
	}
	c.Cluster.Memory, c.Session.Memory = budget, budget
	s = &Server{logger: c.Logger}
	if s.tls, err = port.LoadTLS(c.TLS); err != nil {
		return nil, err
	}
	addresses := append([]string{c.Listen}, c.ExtraListen...)
	var listeners []net.Listener
	for _, address := range addresses {
		listener, err := Listen("client", address)
		if err != nil {
			closeAll(listeners)
			return nil, err
		}
		listeners = append(listeners, listener)
		s.remote = s.remote || !listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	}
	var adminListener net.Listener
	if c.AdminListen != "" {
		adminListener, err = Listen("admin", c.AdminListen)
	}
	if err == nil {
		c.Cluster.Logger = c.Logger
		s.node, err = cluster.Start(c.Cluster)
	}
	if err != nil {
		closeAll(listeners)
		if adminListener != nil {
			_ = adminListener.Close()
		}
		return nil, err
	}
	s.serve(c, listeners, adminListener)
	c.Logger.Info("listening", "name", c.Cluster.Name, "client", strings.Join(addresses, ","), "cluster", c.Cluster.Listen, "data", c.Cluster.DataDir, "version", c.Version,
		"memory_budget", settings.FormatSize(budget.Total()))
	return s, nil
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close()
	}
}

// serve starts the parts around the cluster node. None of them can fail to start.
func (s *Server) serve(c Config, listeners []net.Listener, adminListener net.Listener) {
	c.Session.Cluster, c.Session.Logger = s.node, c.Logger.Named("session")
	c.Session.Peers = s.node.RPC
	s.broker = session.NewBroker(c.Session)
	s.frontEnds = startFrontEnds(c, s.node, s.broker, s.tls)
	s.bridges = bridge.NewManager(bridge.Options{Broker: s.broker, Node: s.node, Editor: s.node.Editor, Peers: s.node.RPC, Inspector: s.node.Inspector, Log: c.Logger.Named("bridge")})
	s.admin = admin.NewServer(admin.Config{
		Broker:      s.broker,
		Cluster:     admin.Cluster{Node: s.node, Editor: s.node.Editor, Operator: s.node.Operator, Inspector: s.node.Inspector, Jobs: s.node.Jobs, Peers: s.node.RPC},
		Secret:      c.Cluster.Secret,
		AdminPort:   PortNumber(c.AdminListen),
		Declared:    c.Declared,
		Expanded:    c.Expanded,
		Version:     c.Version,
		Mounts:      s.frontEnds.mounts,
		WebSockets:  s.frontEnds.webSockets,
		Console:     console.Handler(),
		Endpoints:   s.bridges.Endpoints(),
		CheckFinish: s.bridges.CheckFinish,
		Metrics:     append([]func(*admin.Exposition){s.bridges.Metrics, memoryMetrics(c.Session.Memory)}, s.frontEnds.metrics...),
		Logger:      c.Logger.Named("admin"),
	})
	var running context.Context
	running, s.stopTasks = context.WithCancel(context.Background())
	clientTable, adminTable := admission.NewTable(admission.Limits{}), admission.NewTable(admission.Limits{})
	s.limitSockets(running, c, clientTable, adminTable)
	clientConfig := port.Config{
		Logger:    c.Logger.Named("port"),
		TLS:       s.tls,
		Table:     clientTable,
		Protocols: append(s.frontEnds.protocols, port.Protocol{Prefixes: port.HTTPPrefixes, Serve: s.admin.ServeConn}),
	}
	for _, listener := range listeners {
		s.clientPorts = append(s.clientPorts, port.Serve(listener, clientConfig))
	}
	if adminListener != nil {
		s.adminPort = port.Serve(adminListener, port.Config{
			Logger:    c.Logger.Named("port"),
			TLS:       s.tls,
			Table:     adminTable,
			Protocols: []port.Protocol{{Prefixes: port.HTTPPrefixes, Serve: s.admin.ServeAdminConn}},
		})
	}
}

// Watch logs changes of readiness, and reloads the TLS certificates at each
// signal. It returns nil when ctx ends, or the error with which the node failed.
func (s *Server) Watch(ctx context.Context, reload <-chan os.Signal) error {
	wasReady := false
	for {
		health, changed := s.node.Health()
		switch {
		case health.Ready && !wasReady:
			s.logger.Info("ready")
			if s.remote && len(s.node.Catalog().Users()) == 0 {
				s.logger.Warn("there are no users, so only clients on loopback are admitted; put a [[user]] into the configuration file")
			}
		case !health.Ready && wasReady:
			s.logger.Warn("not ready", "reason", health.Reason)
		}
		wasReady = health.Ready
		select {
		case <-changed:
		case <-reload:
			s.reloadCertificates()
		case <-s.node.Failed():
			return s.node.Err()
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Server) reloadCertificates() {
	if s.tls == nil {
		return
	}
	if err := s.tls.Reload(); err != nil {
		s.logger.Error("cannot reload the TLS certificates; the old ones stay in use", "error", err)
		return
	}
	s.logger.Info("reloaded the TLS certificates")
}

// Shutdown gives the node's leaderships to other nodes, tells its clients to go to those, and stops every part.
func (s *Server) Shutdown() error {
	// Leaderships move first, so that a client that is slow to leave cannot delay them.
	s.node.HandOver()
	s.logger.Info("sending clients on")
	for _, p := range s.clientPorts {
		p.StopAccepting()
	}
	for _, stop := range s.frontEnds.closers {
		stop()
	}
	s.admin.Close()
	for _, p := range s.clientPorts {
		p.Close()
	}
	if s.adminPort != nil {
		s.adminPort.Close()
	}
	s.stopTasks()
	s.tasks.Wait()
	s.bridges.Close()
	s.broker.Close()
	return s.node.Close()
}
