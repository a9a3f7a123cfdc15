package client

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	schemeMapped = "mq"
	schemeDirect = "mqtcp"
	defaultHost  = "localhost"
	defaultPort  = 7676
)

// Address is one entry of an address list, with its defaults filled in.
type Address struct {
	// Scheme is "mq", which asks the port mapper, or "mqtcp", which does not.
	Scheme string
	// Host is a name or an IP address, without brackets.
	Host string
	Port int
	// Service is what the port mapper is asked for, normally "jms".
	Service string
}

// HostPort returns the address in the form that [net.Dial] takes.
func (a Address) HostPort() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// String returns the address as [ParseAddressList] reads it.
func (a Address) String() string { return a.Scheme + "://" + a.HostPort() + "/" + a.Service }

// ParseAddressList reads OpenMQ's imqAddressList syntax. Commas or spaces part
// the entries, each of which is one of
//
//	[mq://][host][:port][/service]
//	mqtcp://host:port[/service]
//	port
//
// The defaults are localhost, 7676 and jms. An empty list is one default entry.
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
	authority, service, _ := strings.Cut(rest, "/")
	a := Address{Scheme: strings.ToLower(scheme), Host: defaultHost, Port: defaultPort, Service: strings.TrimSuffix(service, "/")}
	if a.Scheme != schemeMapped && a.Scheme != schemeDirect {
		return a, fmt.Errorf("the scheme %q is not supported; use mq or mqtcp", scheme)
	}
	switch {
	case a.Service == "" || strings.EqualFold(a.Service, packet.JMSServiceName):
		a.Service = packet.JMSServiceName
	case strings.EqualFold(a.Service, "ssljms"):
		return a, errors.New("the service ssljms needs TLS, which is not supported")
	case !isName(a.Service):
		return a, fmt.Errorf("%q is not the name of a service", a.Service)
	}
	host, port, err := splitAuthority(authority)
	if err != nil {
		return a, err
	}
	if host != "" {
		a.Host = host
	}
	if port == "" {
		if a.Scheme == schemeDirect {
			return a, errors.New("mqtcp needs a port")
		}
		return a, nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return a, fmt.Errorf("the port %q is not a number from 1 to 65535", port)
	}
	a.Port = int(number)
	return a, nil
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

func isName(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
	})
}
