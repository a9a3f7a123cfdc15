//go:build unix

package client

import (
	"net"
	"syscall"
)

// immediateWriter returns a function that writes as much as the socket takes without waiting,
// or nil if the socket has none. It reports no errors, since the next ordinary write meets them too.
func immediateWriter(netConn net.Conn) func([]byte) int {
	// This must be the concrete type, because a wrapper around a connection must see all its writes.
	tcp, ok := netConn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var pending []byte
	var written int
	attempt := func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), pending)
		return true
	}
	return func(data []byte) int {
		pending, written = data, 0
		_ = raw.Write(attempt)
		return max(written, 0)
	}
}
