package bridgetest

import (
	"context"
	"encoding/binary"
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

	mu sync.Mutex
	// up ends at a cut, and with it every connection that began before the next Heal.
	up  context.Context
	cut context.CancelFunc
	tap harness.Gate
}

// NewProxy starts a relay to each address.
func NewProxy(t *testing.T, far ...string) *Proxy {
	p := new(Proxy)
	p.up, p.cut = context.WithCancel(context.Background())
	listening, stop := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	t.Cleanup(func() {
		stop()
		p.Cut()
		relays.Wait()
	})
	for _, address := range far {
		listener, err := net.Listen("tcp", harness.Loopback(0))
		harness.Check(t, err)
		p.Addresses = append(p.Addresses, listener.Addr().String())
		relay := func(near net.Conn) {
			harness.Splice(p.current(), near, address, p.admit, func([]byte) bool { return true })
		}
		relays.Go(func() { harness.Serve(listening, listener, relay) })
	}
	return p
}

// Direct returns the proxy's address list, in the form that bypasses the port mapper.
func (p *Proxy) Direct() string {
	return "mqtcp://" + strings.Join(p.Addresses, "/jms,mqtcp://") + "/jms"
}

func (p *Proxy) current() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.up
}

func (p *Proxy) admit(data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tap == nil || p.tap(data) {
		return true
	}
	p.tap = nil
	p.cut()
	return false
}

// Cut closes all sockets, and new ones until Heal.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Heal ends a cut.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.up.Err() != nil {
		p.up, p.cut = context.WithCancel(context.Background())
	}
}

// CutAt cuts the proxy instead of passing on the next packet of a type. Each step of XA waits for an answer, so each is
// at the start of a read.
func (p *Proxy) CutAt(t packet.Type) {
	p.Tap(func(data []byte) bool {
		return len(data) < packet.HeaderSize || packet.Type(binary.BigEndian.Uint16(data[6:])) != t
	})
}

// Tap calls pass with all data for the far site. If that returns false, the data is dropped and the proxy is cut.
func (p *Proxy) Tap(pass harness.Gate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tap = pass
}

// AwaitCut waits until a tap has cut the proxy.
func (p *Proxy) AwaitCut(t *testing.T) {
	t.Helper()
	wait.For(t, "the proxy to be cut", func() bool { return p.current().Err() != nil })
}
