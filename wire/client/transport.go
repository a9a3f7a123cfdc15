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

// findRoute returns where packets go: the address itself, or the one that its port mapper names.
func (c *config) findRoute(ctx context.Context, route Address) (Address, error) {
	if !route.mapped() {
		return route, nil
	}
	services, err := c.askPortMapper(ctx, route)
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

func (c *config) askPortMapper(ctx context.Context, at Address) (services packet.PortMap, err error) {
	var netConn net.Conn
	err = withTimeout(ctx, c.connectTimeout, func(ctx context.Context) (err error) {
		netConn, err = c.dialTCP(ctx, at, at.Scheme == schemeMappedTLS)
		return err
	})
	if netConn != nil {
		defer netConn.Close()
	}
	if err != nil {
		return services, err
	}
	err = withTimeout(ctx, c.portMapperTimeout, func(ctx context.Context) (err error) {
		defer closeWhenDone(ctx, netConn)()
		if _, err = io.WriteString(netConn, packet.PortMapQuery); err == nil {
			services, err = packet.ReadPortMap(netConn)
		}
		return err
	})
	return services, err
}

func (c *config) dialRoute(ctx context.Context, route Address) (net.Conn, error) {
	if !route.tunneled() && !route.webSocket() {
		return c.dialTCP(ctx, route, route.TLS())
	}
	dialer := carrier.Dialer{Dial: c.dial, TLS: c.tlsFor(route)}
	if route.tunneled() {
		return dialer.DialHTTP(ctx, route.String())
	}
	scheme := schemeTunnel
	if route.TLS() {
		scheme = schemeTunnelTLS
	}
	return dialer.DialWebSocket(ctx, scheme+"://"+route.HostPort()+"/"+route.Service+"/mqjms")
}

func (c *config) dialTCP(ctx context.Context, to Address, secure bool) (net.Conn, error) {
	netConn, err := c.dial(ctx, "tcp", to.HostPort())
	if err != nil || !secure {
		return netConn, err
	}
	secured := tls.Client(netConn, c.tlsFor(to))
	if err := secured.HandshakeContext(ctx); err != nil {
		netConn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", withoutAddresses(err))
	}
	return abruptTLS{secured}, nil
}

// abruptTLS closes without TLS's close_notify alert, whose write could block on a silent broker. The protocol's GOODBYE
// serves the same purpose.
type abruptTLS struct{ *tls.Conn }

func (c abruptTLS) Close() error { return c.NetConn().Close() }
