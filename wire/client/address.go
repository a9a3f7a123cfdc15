package client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	schemeMapped       = "mq"
	schemeMappedTLS    = "mq+ssl"
	schemeDirect       = "mqtcp"
	schemeDirectTLS    = "mqssl"
	schemeTunnel       = "http"
	schemeTunnelTLS    = "https"
	schemeWebSocket    = "mqws"
	schemeWebSocketTLS = "mqwss"

	defaultHost = "localhost"
	defaultPort = 7676
	tlsService  = "ssljms"

	trustedQuery   = "isHostTrusted=true"
	untrustedQuery = "isHostTrusted=false"
)

// schemeDefaults has no port for the schemes whose addresses must give one.
var schemeDefaults = map[string]Address{
	schemeMapped:       {Port: defaultPort, Service: packet.JMSServiceName},
	schemeMappedTLS:    {Port: defaultPort, Service: packet.JMSServiceName},
	schemeDirect:       {Service: packet.JMSServiceName},
	schemeDirectTLS:    {Service: tlsService},
	schemeTunnel:       {Port: 80, Service: "imqhttp/tunnel"},
	schemeTunnelTLS:    {Port: 443, Service: "imqhttps/tunnel"},
	schemeWebSocket:    {Port: defaultPort, Service: "wsjms"},
	schemeWebSocketTLS: {Port: defaultPort, Service: "wssjms"},
}

// Address is one entry of an address list, with its defaults filled in.
type Address struct {
	// Scheme is one of those that [ParseAddressList] lists, in lower case.
	Scheme string
	// Host is a name or an IP address, without brackets.
	Host string
	Port int
	// Service is what follows the first slash: the name of a service, normally
	// "jms", or the path of a tunnel.
	Service string
	// Query is what follows the question mark, if there is one.
	Query string
}

// HostPort returns the address in the form that [net.Dial] takes.
func (a Address) HostPort() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// String returns the address as [ParseAddressList] reads it.
func (a Address) String() string {
	text := a.Scheme + "://" + a.HostPort() + "/" + a.Service
	if a.Query != "" {
		text += "?" + a.Query
	}
	return text
}

// TLS reports whether the address asks for TLS.
func (a Address) TLS() bool {
	switch a.Scheme {
	case schemeMappedTLS, schemeDirectTLS, schemeTunnelTLS, schemeWebSocketTLS:
		return true
	}
	return a.Scheme == schemeMapped && a.Service == tlsService
}

func (a Address) mapped() bool   { return a.Scheme == schemeMapped || a.Scheme == schemeMappedTLS }
func (a Address) tunneled() bool { return a.Scheme == schemeTunnel || a.Scheme == schemeTunnelTLS }
func (a Address) webSocket() bool {
	return a.Scheme == schemeWebSocket || a.Scheme == schemeWebSocketTLS
}

// ParseAddressList reads OpenMQ's imqAddressList syntax. Commas or spaces part
// the entries, each of which is one of
//
//	[mq://][host][:port][/service]   asks the port mapper; the service ssljms is TLS
//	mq+ssl://host[:port][/service]   asks it through TLS
//	mqtcp://host:port[/jms]          straight to the port
//	mqssl://host:port[/ssljms]       the same with TLS
//	http[s]://host[:port][/path]     the HTTP tunnel
//	mqws[s]://host[:port][/service]  WebSocket
//	port
//
// The defaults are localhost, 7676 and jms; a tunnel has the ports of HTTP. An
// empty list is one default entry. Any entry but a tunnel's may end in
// ?isHostTrusted=true or false, which overrides [WithHostTrusted].
func ParseAddressList(list string) ([]Address, error) {
	entries := splitAddressList(list)
	if len(entries) == 0 {
		entries = []string{defaultHost}
	}
	addresses := make([]Address, len(entries))
	for i, entry := range entries {
		var err error
		if addresses[i], err = parseAddress(entry); err != nil {
			return nil, invalid("address %q: %v", entry, err)
		}
	}
	return addresses, nil
}

func splitAddressList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parseAddress(entry string) (Address, error) {
	scheme, rest, found := strings.Cut(entry, "://")
	if !found {
		scheme, rest = schemeMapped, entry
	}
	scheme = strings.ToLower(scheme)
	a, known := schemeDefaults[scheme]
	if !known {
		return a, fmt.Errorf("the scheme %q is not one of mq, mq+ssl, mqtcp, mqssl, http, https, mqws and mqwss", scheme)
	}
	a.Scheme = scheme
	rest, query, _ := strings.Cut(rest, "?")
	authority, service, _ := strings.Cut(rest, "/")
	if err := a.setTail(service, query); err != nil {
		return a, err
	}
	host, port, err := splitAuthority(authority)
	if err != nil {
		return a, err
	}
	a.Host = cmp.Or(host, defaultHost)
	if port == "" && a.Port == 0 {
		return a, fmt.Errorf("%s needs a port", a.Scheme)
	}
	number, err := strconv.ParseUint(cmp.Or(port, strconv.Itoa(a.Port)), 10, 16)
	if err != nil || number == 0 {
		return a, fmt.Errorf("the port %q is not a number from 1 to 65535", port)
	}
	a.Port = int(number)
	return a, nil
}

func (a *Address) setTail(service, query string) error {
	if a.tunneled() {
		a.Service, a.Query = cmp.Or(service, a.Service), query
		if _, err := url.ParseRequestURI("/" + service + "?" + query); err != nil || strings.Contains(service+query, "#") {
			return errors.New("the path or the query is not that of a URL")
		}
		return nil
	}
	if service = strings.TrimSuffix(service, "/"); !isName(service) {
		return fmt.Errorf("%q is not the name of a service", service)
	}
	if lower := strings.ToLower(service); slices.Contains([]string{packet.JMSServiceName, tlsService, "wsjms", "wssjms"}, lower) {
		service = lower
	}
	a.Service = cmp.Or(service, a.Service)
	switch {
	case a.Service == tlsService && a.Scheme == schemeDirect:
		return errors.New("the service ssljms needs TLS: use mqssl")
	case strings.EqualFold(query, trustedQuery):
		a.Query = trustedQuery
	case strings.EqualFold(query, untrustedQuery):
		a.Query = untrustedQuery
	case query != "":
		return fmt.Errorf("%q is neither %s nor %s", query, trustedQuery, untrustedQuery)
	}
	return nil
}

func splitAuthority(authority string) (host, port string, err error) {
	if strings.Trim(authority, "0123456789") == "" {
		return "", authority, nil
	}
	if inner, bracketed := strings.CutPrefix(authority, "["); bracketed {
		host, rest, closed := strings.Cut(inner, "]")
		port, hasPort := strings.CutPrefix(rest, ":")
		if ip, err := netip.ParseAddr(host); err != nil || !ip.Is6() || !closed || !hasPort && rest != "" {
			return "", "", errors.New("expected [IPv6 address]:port")
		}
		return host, port, nil
	}
	host, port, _ = strings.Cut(authority, ":")
	switch {
	case strings.Contains(port, ":"):
		return "", "", errors.New("an IPv6 address needs brackets")
	case !isName(host):
		return "", "", fmt.Errorf("%q is not the name of a host", host)
	}
	return strings.ToLower(host), port, nil
}

// isName reports whether a text is empty, or can be the name of a host or a service.
var isName = regexp.MustCompile(`^[A-Za-z0-9._-]*$`).MatchString
