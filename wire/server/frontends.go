package server

import (
	"net/http"

	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/amqp"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/tunnel"
)

// frontEnds is what the client protocols add to a node.
type frontEnds struct {
	// protocols share the client port, which tells them apart by a connection's first bytes.
	protocols []port.Protocol
	// mounts are the HTTP paths that carry a protocol, such as a WebSocket.
	mounts     map[string]http.Handler
	webSockets []admin.WebSocket
	metrics    []func(*admin.Exposition)
	// closers run in order at shutdown. Each returns once its clients have left.
	closers []func()
}

// startFrontEnds is the one place where a protocol is registered.
func startFrontEnds(c Config, node conn.Node, broker *session.Broker, certificates *port.TLS) frontEnds {
	openMQServer := openmq.NewServer(openmq.Config{
		Broker:      broker,
		Node:        node,
		Logger:      c.Logger.Named("openmq"),
		Version:     c.Version,
		Port:        PortNumber(c.Cluster.ClientAddress),
		TLS:         certificates != nil,
		TLSRequired: certificates.Required(),
		DisableHA:   c.DisableHA,
	})
	tunnelServer := tunnel.NewServer(openMQServer.ServeCarried)
	stompServer := stomp.NewServer(stomp.Config{Broker: broker, Node: node, Logger: c.Logger.Named("stomp"), Version: c.Version})
	amqpServer := amqp.NewServer(amqp.Config{
		Broker: broker, Node: node, Logger: c.Logger.Named("amqp"), Version: c.Version, CertificateLogin: c.TLS.ClientLogin,
	})

	mounts := tunnelServer.Mounts()
	for _, pattern := range stomp.WebSocketPatterns {
		mounts[pattern] = stompServer
	}
	return frontEnds{
		protocols: []port.Protocol{
			{Prefixes: openmq.PortMapperPrefixes, Serve: openMQServer.ServePortMapper, Public: true},
			{Prefixes: openmq.Prefixes, Serve: openMQServer.ServePackets},
			{Prefixes: stomp.Prefixes, Serve: stompServer.ServeConn},
			{Prefixes: amqp.Prefixes, Serve: amqpServer.ServeConn},
		},
		mounts:     mounts,
		webSockets: []admin.WebSocket{{Subprotocols: amqp.Subprotocols, Handler: amqpServer}},
		metrics: []func(*admin.Exposition){func(e *admin.Exposition) {
			e.Family("quorate_stomp_replies_dropped_total", admin.Counter, "STOMP sends dropped because their temporary destination had gone.")
			e.Sample(float64(stompServer.DroppedReplies()))
		}},
		closers: []func(){amqpServer.Close, openMQServer.Close, stompServer.Close, tunnelServer.Close},
	}
}
