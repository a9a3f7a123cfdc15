package harness

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
)

// greetingSize bounds the bytes in which a connection names the node that dialled.
const greetingSize = 256

// network is the relays before a cluster's ports. It tells a packet's sender by
// its address, and a connection's by the ID in its greeting, so it works only
// without a cluster secret.
type network struct {
	t       testing.TB
	ctx     context.Context
	workers sync.WaitGroup

	mu      sync.Mutex
	side    []string // the IDs and addresses of the nodes that are cut off
	changed chan struct{}
}

func newNetwork(t testing.TB) *network {
	ctx, cancel := context.WithCancel(context.Background())
	n := &network{t: t, ctx: ctx, changed: make(chan struct{})}
	t.Cleanup(func() {
		cancel()
		n.workers.Wait()
	})
	return n
}

func (n *network) divide(side []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.side, n.changed = side, make(chan struct{})
}

func (n *network) division() (side []string, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.side, n.changed
}

// relay passes what arrives at front, over TCP and UDP, to back.
func (n *network) relay(front, back string) {
	n.t.Helper()
	listener, err := net.Listen("tcp", front)
	if err != nil {
		n.t.Fatal(err)
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	packets, err := net.ListenPacket("udp", front)
	if err != nil {
		n.t.Fatal(err)
	}
	context.AfterFunc(n.ctx, func() { _ = packets.Close() })
	target, err := net.ResolveUDPAddr("udp", back)
	if err != nil {
		n.t.Fatal(err)
	}
	n.workers.Go(func() { n.relayPackets(packets, target) })
	n.workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { n.relayStream(conn, back) })
		}
	})
}

func (n *network) relayPackets(packets net.PacketConn, to *net.UDPAddr) {
	buffer := make([]byte, 1<<16)
	for {
		size, from, err := packets.ReadFrom(buffer)
		if err != nil {
			return
		}
		side, _ := n.division()
		if from.String() != to.String() && slices.Contains(side, from.String()) == slices.Contains(side, to.String()) {
			_, _ = packets.WriteTo(buffer[:size], to) // packets may be lost
		}
	}
}

// stream is one relayed connection.
type stream struct {
	*network
	to       string
	greeting []byte // guarded by mu
}

func (n *network) relayStream(dialler net.Conn, to string) {
	defer dialler.Close()
	node, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	hangUp := func() {
		_ = dialler.Close()
		_ = node.Close()
	}
	defer context.AfterFunc(n.ctx, hangUp)()
	s := &stream{network: n, to: to}
	n.workers.Go(func() {
		s.pump(dialler, node, false)
		hangUp()
	})
	s.pump(node, dialler, true)
	hangUp()
}

// pump holds data, and the end of it, for as long as the stream crosses the cut.
func (s *stream) pump(to, from net.Conn, fromDialler bool) {
	buffer := make([]byte, 32<<10)
	for {
		size, err := from.Read(buffer)
		if fromDialler {
			s.mu.Lock()
			s.greeting = append(s.greeting, buffer[:min(size, greetingSize-len(s.greeting))]...)
			s.mu.Unlock()
		}
		if !s.awaitPassage() {
			return
		}
		if _, failure := to.Write(buffer[:size]); failure != nil || err != nil {
			return
		}
	}
}

func (s *stream) awaitPassage() bool {
	for {
		side, changed := s.division()
		if from, known := s.dialler(); !known || slices.Contains(side, from) == slices.Contains(side, s.to) {
			return true
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return false
		}
	}
}

// dialler returns the ID of the node that dialled, once it has said so: after a
// preamble, a frame's length and the cluster's ID.
func (s *stream) dialler() (id string, known bool) {
	const head = 7 + 4
	s.mu.Lock()
	defer s.mu.Unlock()
	r := codec.NewReader(s.greeting[min(head, len(s.greeting)):])
	_, id = r.Text(), r.Text()
	return id, r.Err() == nil
}
