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

// Proxy is the network between two sites: a relay in front of each client port of the far site.
type Proxy struct {
	Addresses []string
	mu        sync.Mutex
	down      bool
	sockets   []net.Conn
	tap       func([]byte) bool
}

// NewProxy starts a relay to each address.
func NewProxy(t *testing.T, far ...string) *Proxy {
	p := new(Proxy)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		p.Cut()
		relays.Wait()
	})
	for _, address := range far {
		listener, err := net.Listen("tcp", harness.Loopback(0))
		harness.Check(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		p.Addresses = append(p.Addresses, listener.Addr().String())
		relays.Go(func() {
			for {
				near, err := listener.Accept()
				if err != nil {
					return
				}
				relays.Go(func() { p.relay(near, address) })
			}
		})
	}
	return p
}

// Direct returns the proxy's address list, in the form that bypasses the port mapper.
func (p *Proxy) Direct() string {
	return "mqtcp://" + strings.Join(p.Addresses, "/jms,mqtcp://") + "/jms"
}

func (p *Proxy) relay(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	p.mu.Lock()
	down := p.down
	p.sockets = append(p.sockets, near, far)
	p.mu.Unlock()
	if down {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	})
	_, _ = io.Copy(far, tapped{near, p})
	_ = far.Close()
	back.Wait()
}

type tapped struct {
	io.Reader
	proxy *Proxy
}

func (t tapped) Read(data []byte) (int, error) {
	n, err := t.Reader.Read(data)
	t.proxy.mu.Lock()
	pass := t.proxy.tap == nil || t.proxy.tap(data[:n])
	if !pass {
		t.proxy.tap = nil
	}
	t.proxy.mu.Unlock()
	if !pass {
		t.proxy.Cut()
		return 0, io.EOF
	}
	return n, err
}

// Cut closes all sockets, and new ones until Heal.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
	p.down, p.sockets = true, nil
}

// Heal ends a cut.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = false
}

// IsDown reports whether the proxy is cut.
func (p *Proxy) IsDown() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down
}

// CutAt cuts the proxy instead of passing on the next packet of a type. Each step of XA waits for an answer, so each is
// at the start of a read.
func (p *Proxy) CutAt(t packet.Type) {
	p.Tap(func(data []byte) bool {
		return len(data) < packet.HeaderSize || packet.Type(binary.BigEndian.Uint16(data[6:])) != t
	})
}

// Tap calls pass with all data for the far site. If that returns false, the data is dropped and the proxy is cut.
func (p *Proxy) Tap(pass func([]byte) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tap = pass
}

// AwaitCut waits until a tap has cut the proxy.
func (p *Proxy) AwaitCut(t *testing.T) {
	t.Helper()
	wait.For(t, "the proxy to be cut", p.IsDown)
}
