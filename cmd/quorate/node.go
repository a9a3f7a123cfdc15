package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/admin/console"
	"github.com/quoratemq/quorate/wire/bridge"
	"github.com/quoratemq/quorate/wire/openmq"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/tunnel"
)

// spareConnections is the room that a full node keeps on its client port, for
// HTTP and for telling clients where else to go.
const spareConnections = 1000

// node is the parts of a running node, from the outside in.
type node struct {
	port      *port.Server
	adminPort *port.Server // nil without admin_listen
	admin     *admin.Server
	tunnel    *tunnel.Server
	openmq    *openmq.Server
	stomp     *stomp.Server
	bridges   *bridge.Manager
	broker    *session.Broker
	cluster   *cluster.Node
	tls       *port.TLS // nil without TLS
	remote    bool      // the client port is open to other hosts
	logger    hclog.Logger
}

func startNode(s *settings, logger hclog.Logger) (*node, error) {
	name, advertise, err := identity(s)
	if err != nil {
		return nil, err
	}
	certificates, err := port.LoadTLS(s.tls)
	if err != nil {
		return nil, err
	}
	// The port comes first, so that a node that cannot have it leaves no data behind.
	listener, err := listen("client", s.listen)
	if err != nil {
		return nil, err
	}
	var adminListener net.Listener
	if s.adminListen != "" {
		if adminListener, err = listen("admin", s.adminListen); err != nil {
			_ = listener.Close()
			return nil, err
		}
	}

	n := &node{tls: certificates, logger: logger}
	if address, ok := listener.Addr().(*net.TCPAddr); ok {
		n.remote = !address.IP.IsLoopback()
	}
	n.cluster, err = cluster.Start(clusterConfig(s, name, advertise, logger))
	if err != nil {
		_ = listener.Close()
		if adminListener != nil {
			_ = adminListener.Close()
		}
		return nil, err
	}
	n.broker = session.NewBroker(session.Config{
		Cluster:             n.cluster,
		Logger:              logger.Named("session"),
		DigestLogin:         s.digestLogin,
		MaxConnections:      s.maxConnections,
		ClientMemory:        s.clientMemory,
		TransactionMaxBytes: s.transactionMaxBytes,
		TransactionMemory:   s.transactionMemory,
		TransactionTimeout:  s.transactionTimeout,
	})
	n.openmq = openmq.NewServer(openmq.Config{
		Broker:      n.broker,
		Logger:      logger.Named("openmq"),
		Version:     version(),
		Port:        portNumber(advertise),
		TLS:         certificates != nil,
		TLSRequired: certificates.Required(),
		DisableHA:   !s.haClients,
	})
	n.tunnel = tunnel.NewServer(n.openmq.ServePackets)
	n.stomp = stomp.NewServer(stomp.Config{Broker: n.broker, Logger: logger.Named("stomp"), Version: version()})
	mounts := n.tunnel.Mounts()
	for _, pattern := range stomp.WebSocketPatterns {
		mounts[pattern] = n.stomp
	}
	n.bridges = bridge.Start(n.broker, logger.Named("bridge"))
	n.admin = admin.NewServer(admin.Config{
		Broker:      n.broker,
		Secret:      s.clusterSecret,
		AdminPort:   portNumber(s.adminListen),
		Declared:    s.declared,
		Expanded:    s.expanded,
		Version:     version(),
		Mounts:      mounts,
		Console:     console.Handler(),
		Endpoints:   n.bridges.Endpoints(),
		CheckFinish: n.bridges.CheckFinish,
		Metrics:     []func(*admin.Exposition){n.bridges.Metrics, n.stompMetrics},
		Logger:      logger.Named("admin"),
	})
	n.port = port.Serve(listener, port.Config{
		Logger:         logger.Named("port"),
		TLS:            certificates,
		MaxConnections: min(s.maxConnections, math.MaxInt-spareConnections) + spareConnections,
		Protocols: []port.Protocol{
			{Prefixes: port.PortMapperPrefixes, Serve: n.openmq.ServePortMapper, Public: true},
			{Prefixes: port.PacketPrefixes, Serve: n.openmq.ServePackets},
			{Prefixes: stomp.Prefixes, Serve: n.stomp.ServeConn},
			{Prefixes: port.HTTPPrefixes, Serve: n.admin.ServeConn},
		},
	})
	if adminListener != nil {
		n.adminPort = port.Serve(adminListener, port.Config{
			Logger:         logger.Named("port"),
			TLS:            certificates,
			MaxConnections: spareConnections,
			Protocols:      []port.Protocol{{Prefixes: port.HTTPPrefixes, Serve: n.admin.ServeAdminConn}},
		})
	}
	logger.Info("listening", "name", name, "client", s.listen, "cluster", s.cluster, "data", s.data, "version", version())
	return n, nil
}

func (n *node) stompMetrics(e *admin.Exposition) {
	e.Family("quorate_stomp_replies_dropped_total", admin.Counter, "STOMP sends dropped because their temporary destination had gone.")
	e.Sample(float64(n.stomp.DroppedReplies()))
}

func clusterConfig(s *settings, name, advertise string, logger hclog.Logger) cluster.Config {
	return cluster.Config{
		Name:            name,
		DataDir:         s.data,
		Listen:          s.cluster,
		Advertise:       s.clusterAdvertise,
		ClientAddress:   advertise,
		Join:            s.join,
		Expect:          s.expect,
		Partitions:      s.partitions,
		Replicas:        s.replicas,
		Secret:          s.clusterSecret,
		ElectionTimeout: s.electionTimeout,
		SessionLease:    s.sessionLease,
		CacheBytes:      s.cacheBytes,
		DiskReserve:     s.diskReserve,
		ScrubInterval:   s.scrubInterval,
		CachedWrites:    !s.directWrites,
		Logger:          logger,

		Zone:                s.zone,
		Priority:            s.priority,
		AddressListBehavior: s.addressListBehavior,
		RepairAfter:         s.repairAfter,
		NoRebalance:         !s.rebalance,
	}
}

func listen(role, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot open the %s port %s: %w", role, address, op.Err)
	}
	return listener, err
}

// identity returns the node's name and the address that clients are told. The
// host name stands in for what the settings leave open.
func identity(s *settings) (name, address string, err error) {
	name, address = s.name, cmp.Or(s.advertise, s.listen)
	if name != "" && !isWildcard(address) {
		return name, address, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return "", "", fmt.Errorf("set --name and --advertise, since the host name is unknown: %w", err)
	}
	if isWildcard(address) {
		address = net.JoinHostPort(host, strconv.Itoa(portNumber(address)))
	}
	return cmp.Or(name, host), address, nil
}

// portNumber returns the port of an address that parseHostPort has accepted.
func portNumber(address string) int {
	_, text, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(text)
	return number
}

// watch logs changes of readiness, and reloads the certificates at each
// signal, until ctx ends or the node fails.
func (n *node) watch(ctx context.Context, reload <-chan os.Signal) error {
	wasReady := false
	for {
		health, changed := n.cluster.Health()
		switch {
		case health.Ready && !wasReady:
			n.logger.Info("ready")
			if n.remote && len(n.cluster.Catalog().Users()) == 0 {
				n.logger.Warn("there are no users, so only clients on loopback are admitted; put a [[user]] into the configuration file")
			}
		case !health.Ready && wasReady:
			n.logger.Warn("not ready", "reason", health.Reason)
		}
		wasReady = health.Ready
		select {
		case <-changed:
		case <-reload:
			n.reloadCertificates()
		case <-n.cluster.Failed():
			return n.cluster.Err()
		case <-ctx.Done():
			return nil
		}
	}
}

func (n *node) reloadCertificates() {
	if n.tls == nil {
		return
	}
	if err := n.tls.Reload(); err != nil {
		n.logger.Error("cannot reload the TLS certificates; the old ones stay in use", "error", err)
		return
	}
	n.logger.Info("reloaded the TLS certificates")
}

// close stops the front ends while the cluster can still take back the
// messages that their clients hold.
func (n *node) close() error {
	n.port.StopAccepting()
	n.openmq.Close()
	n.stomp.Close()
	n.tunnel.Close()
	n.admin.Close()
	n.port.Close()
	if n.adminPort != nil {
		n.adminPort.Close()
	}
	n.bridges.Close()
	n.broker.Close()
	return n.cluster.Close()
}
