package client

import (
	"cmp"
	"fmt"
	"net"
	"strings"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// brokerProperties are the properties that say where the brokers are.
type brokerProperties struct {
	list               string
	kind, handlerKind  string // the direct scheme of the connection type, and of the handler class
	host, service, url string
	port, servicePort  int
}

var connectionTypes = map[string]string{"TCP": schemeDirect, "TLS": schemeDirectTLS, "HTTP": schemeTunnel}

func (b brokerProperties) addressList() string {
	kind := cmp.Or(b.kind, b.handlerKind, schemeDirect)
	switch {
	case len(splitAddressList(b.list)) > 0:
		return b.list
	case kind == schemeTunnel:
		return cmp.Or(b.url, "http://localhost/imq/tunnel")
	}
	a := Address{Scheme: schemeMapped, Host: cmp.Or(b.host, defaultHost), Port: cmp.Or(b.port, defaultPort)}
	if a.Service = cmp.Or(b.service, packet.JMSServiceName); kind == schemeDirectTLS {
		a.Service = cmp.Or(b.service, tlsService)
	}
	if b.servicePort != 0 {
		a.Scheme, a.Port = kind, b.servicePort
	}
	return a.String()
}

// handlerClass reads the Java classes that stand for a connection type.
func handlerClass(class string) (string, error) {
	switch strings.TrimPrefix(class, "com.sun.messaging.jmq.jmsclient.protocol.") {
	case "", "tcp.TCPStreamHandler":
		return schemeDirect, nil
	case "ssl.SSLStreamHandler":
		return schemeDirectTLS, nil
	case "http.HTTPStreamHandler":
		return schemeTunnel, nil
	}
	return "", fmt.Errorf("the Java class %.200q cannot run in Go; use the option WithDialer", class)
}

// isStandardTLS accepts the Java classes that stand for the platform's own TLS.
func isStandardTLS(class string) error {
	if class == "" || class == "com.sun.net.ssl.internal.ssl.Provider" || class == "sun.security.ssl.SunJSSE" {
		return nil
	}
	return fmt.Errorf("the Java class %.200q cannot run in Go; use the option WithTLS", class)
}

func validAddressList(list string) (string, error) {
	_, err := ParseAddressList(list)
	return list, err
}

func hostName(text string) (string, error) {
	host := strings.Trim(text, "[]")
	if _, _, err := splitAuthority(net.JoinHostPort(host, "1")); err != nil {
		return "", fmt.Errorf("%.80q is not the name or the IP address of a host", text)
	}
	return host, nil
}

func serviceName(name string) (string, error) {
	if !isName(name) {
		return "", fmt.Errorf("%.80q is not the name of a service", name)
	}
	return name, nil
}

func tunnelURL(url string) (string, error) {
	if a, err := parseAddress(url); url != "" && (err != nil || !a.tunneled() || len(splitAddressList(url)) != 1) {
		return "", fmt.Errorf("%.80q is not an http or https URL", url)
	}
	return url, nil
}
