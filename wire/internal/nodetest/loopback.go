package nodetest

import "net"

// Loopback makes one end of a net.Pipe look like a socket from this machine, from which the user guest may log in.
type Loopback struct{ net.Conn }

// RemoteAddr returns the loopback address.
func (Loopback) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
