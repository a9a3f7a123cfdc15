package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"

	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/tunnel/carrier"
)

// findRoute returns where packets go: the link's address, or the one that its
// port mapper names.
func (l *link) findRoute(ctx context.Context) (Address, error) {
	route := l.address
	if !route.mapped() {
		return route, nil
	}
	services, err := l.askPortMapper(ctx)
	if err != nil {
		return route, err
	}
	secure := route.TLS()
	_, samePort := services.Find(packet.QuorateServiceName)
	if !samePort || route.Service != packet.JMSServiceName && route.Service != tlsService {
		service, ok := services.Find(route.Service)
		switch {
		case !ok || service.Protocol != "tcp" && service.Protocol != "tls":
			return route, fmt.Errorf("the port mapper offers no service %q over TCP", route.Service)
		case secure && service.Protocol != "tls":
			return route, fmt.Errorf("the port mapper offers the service %q only without TLS", route.Service)
		}
		route.Port, secure = service.Port, service.Protocol == "tls"
	}
	if route.Scheme = schemeDirect; secure {
		route.Scheme = schemeDirectTLS
	}
	return route, nil
}

func (l *link) askPortMapper(ctx context.Context) (services packet.PortMap, err error) {
	config := &l.conn.config
	var socket net.Conn
	err = step(ctx, config.connectTimeout, func(ctx context.Context) (err error) {
		socket, err = config.openSocket(ctx, l.address, l.address.Scheme == schemeMappedTLS)
		return err
	})
	if socket != nil {
		defer socket.Close()
	}
	if err != nil {
		return services, err
	}
	err = step(ctx, config.portMapperTimeout, func(ctx context.Context) (err error) {
		defer closeWhenDone(ctx, socket)()
		if _, err = io.WriteString(socket, packet.PortMapQuery); err == nil {
			services, err = packet.ReadPortMap(socket)
		}
		return err
	})
	return services, err
}

func (l *link) dial(ctx context.Context, route Address) (net.Conn, error) {
	config := &l.conn.config
	if !route.tunneled() && !route.webSocket() {
		return config.openSocket(ctx, route, route.TLS())
	}
	dialer := carrier.Dialer{Dial: config.dial, TLS: config.tlsFor(route)}
	if route.tunneled() {
		return dialer.DialHTTP(ctx, route.String())
	}
	scheme := schemeTunnel
	if route.TLS() {
		scheme = schemeTunnelTLS
	}
	return dialer.DialWebSocket(ctx, scheme+"://"+route.HostPort()+"/"+route.Service+"/mqjms")
}

func (c *config) openSocket(ctx context.Context, to Address, secure bool) (net.Conn, error) {
	socket, err := c.dial(ctx, "tcp", to.HostPort())
	if err != nil || !secure {
		return socket, err
	}
	secured := tls.Client(socket, c.tlsFor(to))
	if err := secured.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, fmt.Errorf("TLS handshake: %w", plainly(err))
	}
	return abruptTLS{secured}, nil
}

// abruptTLS closes without TLS's farewell, which would wait for a silent broker.
// The protocol has its own.
type abruptTLS struct{ *tls.Conn }

func (c abruptTLS) Close() error { return c.NetConn().Close() }

// announced reads an address that the broker gave in p. Brokers name only their
// port mappers, so it takes on the link's transport: no announcement can lead a
// Conn from TLS to plain text.
func (l *link) announced(entry string, p *packet.Packet) (Address, bool) {
	given, err := parseAddress(entry)
	if err != nil {
		return given, false
	}
	next := l.address
	next.Host, next.Port = given.Host, given.Port
	switch samePort := l.extended || p.Has(packet.QuorateCause); {
	case next.Scheme == schemeDirect || next.Scheme == schemeMapped && next.Service == packet.JMSServiceName:
		return given, true
	case next.mapped() || samePort:
		return next, true
	case next.Scheme == schemeDirectTLS:
		next.Scheme, next.Service = schemeMapped, tlsService
		return next, true
	}
	return Address{}, false // OpenMQ does not say where its tunnels and WebSockets are
}
