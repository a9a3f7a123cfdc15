package server

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent bounds what the kernel holds for a client, apart from what is on its way there.
const maxUnsent = 256 << 10

// limitUnsent sets maxUnsent on a listener, whose connections inherit it. Otherwise the kernel takes megabytes, and lets a
// writer go on only when a third of them have left. A client that reads slowly would then look like one that has stopped.
func limitUnsent(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // the port works without it
	})
}
