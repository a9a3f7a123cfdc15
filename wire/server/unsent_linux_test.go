package server

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestConnectionsInheritTheLimitOfUnsentBytes(t *testing.T) {
	listener, err := Listen("client", "127.0.0.1:0")
	harness.Check(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	harness.Check(t, err)
	defer near.Close()
	far, err := listener.Accept()
	harness.Check(t, err)
	defer far.Close()
	socket, err := far.(*net.TCPConn).SyscallConn()
	harness.Check(t, err)
	harness.Check(t, socket.Control(func(fd uintptr) {
		if limit, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT); limit != maxUnsent {
			t.Errorf("the limit is %d: %v", limit, err)
		}
	}))
}
