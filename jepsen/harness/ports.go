package harness

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

// Blocks lie below the range from which Linux (32768 up) and macOS (49152 up)
// give out ports, so neither a listener on port 0 nor an outgoing connection
// can take a port while its node is down.
const (
	firstPort = 20000
	blockSize = 100
	blocks    = 120

	// MaxNodes is how many nodes fit in one block of ports.
	MaxNodes = blockSize / portStride

	portStride = 10
)

// ReservePorts returns a port p such that p+10i to p+10i+2 are free on
// loopback for i below MaxNodes, and stay reserved until the test ends.
//
// The reservation is a listener on the block's last port: every test process honours it, and the kernel releases it
// however its holder ends. Blocks are tried in random order only so that test processes do not all begin with the same
// one.
func ReservePorts(t testing.TB) int {
	t.Helper()
	for _, block := range rand.Perm(blocks) {
		base := firstPort + block*blockSize
		claim, err := net.Listen("tcp", Loopback(base+blockSize-1))
		if err != nil {
			continue
		}
		if blockIsFree(base) {
			t.Cleanup(func() { _ = claim.Close() })
			return base
		}
		_ = claim.Close()
	}
	t.Fatalf("no free block of ports from %d to %d", firstPort, firstPort+blocks*blockSize)
	return 0
}

// forking is held while ports are probed and while a process starts. The process would inherit the probes' sockets, and
// hold their ports until it execs.
var forking sync.Mutex

func blockIsFree(base int) bool {
	forking.Lock()
	defer forking.Unlock()
	for i := range MaxNodes {
		if port := base + i*portStride; !portIsFree(port) || !portIsFree(port+1) || !portIsFree(port+2) {
			return false
		}
	}
	return true
}

func portIsFree(port int) bool {
	tcp, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", Loopback(port))
	if err != nil {
		return false
	}
	defer udp.Close()
	return true
}

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
