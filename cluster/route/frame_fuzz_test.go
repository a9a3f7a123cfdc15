package route

import (
	"bufio"
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func FuzzFrames(f *testing.F) {
	f.Add([]byte{0, 0, 0, 2, 1, 'h', 'i'})
	f.Add([]byte{0, 0, 0, 3, frameFailure, 0, 1, 'x'})
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, maxFrame+allocation.Usual)
		socket, _ := net.Pipe() // only for its deadlines
		defer socket.Close()
		frames := framer{socket: socket, in: bufio.NewReader(bytes.NewReader(data))}
		if _, payload, err := frames.read(time.Minute); err == nil && payload.Len() > len(data)-frameHeader {
			t.Fatalf("%d bytes gave a payload of %d", len(data), payload.Len())
		}
	})
}
