package bridgetest

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Line is the network between two sites: a relay before each of the far one's client ports.
type Line struct {
	Addresses []string
	mu        sync.Mutex
	down      bool
	sockets   []net.Conn
	tap       func([]byte) bool
}

// NewLine starts a relay to each address.
func NewLine(t *testing.T, far ...string) *Line {
	l := new(Line)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		l.Cut()
		relays.Wait()
	})
	for _, address := range far {
		listener, err := net.Listen("tcp", harness.Loopback(0))
		Check(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		l.Addresses = append(l.Addresses, listener.Addr().String())
		relays.Go(func() {
			for {
				near, err := listener.Accept()
				if err != nil {
					return
				}
				relays.Go(func() { l.relay(near, address) })
			}
		})
	}
	return l
}

// Direct returns the line's address list, which passes by the port mapper.
func (l *Line) Direct() string {
	return "mqtcp://" + strings.Join(l.Addresses, "/jms,mqtcp://") + "/jms"
}

func (l *Line) relay(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	down := l.down
	l.sockets = append(l.sockets, near, far)
	l.mu.Unlock()
	if down {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	})
	_, _ = io.Copy(far, tapped{near, l})
	_ = far.Close()
	back.Wait()
}

type tapped struct {
	io.Reader
	line *Line
}

func (t tapped) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	t.line.mu.Lock()
	pass := t.line.tap == nil || t.line.tap(p[:n])
	if !pass {
		t.line.tap = nil
	}
	t.line.mu.Unlock()
	if !pass {
		t.line.Cut()
		return 0, io.EOF
	}
	return n, err
}

// Cut closes all sockets, and new ones until Heal.
func (l *Line) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
	l.down, l.sockets = true, nil
}

// Heal ends a cut.
func (l *Line) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

// IsDown reports whether the line is cut.
func (l *Line) IsDown() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.down
}

// CutAt has the line break in place of the next packet of a type. The steps of XA each wait for an answer, so each begins a read.
func (l *Line) CutAt(t packet.Type) {
	l.Tap(func(data []byte) bool {
		return len(data) < packet.HeaderSize || packet.Type(binary.BigEndian.Uint16(data[6:])) != t
	})
}

// Tap shows pass what goes to the far site. If it returns false the line is cut in place of passing that on.
func (l *Line) Tap(pass func([]byte) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tap = pass
}

// AwaitCut waits until a tap has cut the line.
func (l *Line) AwaitCut(t *testing.T) {
	t.Helper()
	wait.For(t, "the line to be cut", l.IsDown)
}
