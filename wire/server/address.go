package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
)

// Listen binds a TCP port. Its error names the port by its role, such as "client".
func Listen(role, address string) (net.Listener, error) {
	config := net.ListenConfig{Control: limitUnsent}
	config.SetMultipathTCP(false) // older kernels refuse that limit on such a socket
	listener, err := config.Listen(context.Background(), "tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot open the %s port %s: %w", role, address, op.Err)
	}
	return listener, err
}

// setIdentity settles the node's name and the address that clients are told.
// The host name is used for whichever the configuration leaves open.
func (c *Config) setIdentity() error {
	node := &c.Cluster
	node.ClientAddress = cmp.Or(node.ClientAddress, c.Listen)
	if node.Name != "" && !IsWildcard(node.ClientAddress) {
		return nil
	}
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("set --name and --advertise, since the host name is unknown: %w", err)
	}
	if IsWildcard(node.ClientAddress) {
		node.ClientAddress = net.JoinHostPort(host, strconv.Itoa(PortNumber(node.ClientAddress)))
	}
	node.Name = cmp.Or(node.Name, host)
	return nil
}

// IsWildcard reports whether a host:port means every interface, and so cannot be dialled.
func IsWildcard(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// PortNumber returns the port of a host:port, or 0.
func PortNumber(address string) int {
	_, text, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(text)
	return number
}
