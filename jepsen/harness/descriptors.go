package harness

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// BinaryWithDescriptors returns a program for Options.Binary that runs a node under a soft and hard limit on file descriptors.
func BinaryWithDescriptors(t testing.TB, limit int) string {
	path := filepath.Join(t.TempDir(), "quorate")
	Check(t, os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\nulimit -n %d && exec '%s' \"$@\"\n", limit, Binary(t)), 0o700)) //nolint:gosec // it is a program
	return path
}

// OpenIdle opens sockets from a loopback address, such as 127.0.1.1, writes greeting to each, and leaves them open until the test ends.
func OpenIdle(t testing.TB, from, to string, count int, greeting string) {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}, Timeout: time.Minute}
	for range count {
		socket, err := dialer.DialContext(t.Context(), "tcp", to)
		Check(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		_, _ = socket.Write([]byte(greeting)) // the node may have closed it already
	}
}
