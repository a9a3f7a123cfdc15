package harness

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// greetingSize bounds the bytes in which a connection names the nodes at its ends.
const greetingSize = 256

// relay passes what arrives at a node's advertised address, over TCP and UDP, to its cluster port.
type relay struct {
	*network
	node        *Node
	front, back string
	listener    net.Listener // nil while the node is down, so that dials are refused
}

func (n *network) newRelay(node *Node) *relay {
	n.t.Helper()
	r := &relay{network: n, node: node, front: node.proxyAddress, back: node.ClusterAddress}
	n.learn(r.back, node)
	packets, err := net.ListenPacket("udp", r.front)
	Check(n.t, err)
	context.AfterFunc(n.ctx, func() { _ = packets.Close() })
	target, err := net.ResolveUDPAddr("udp", r.back)
	Check(n.t, err)
	n.workers.Go(func() { r.relayPackets(packets, target) })
	return r
}

func (r *relay) open() {
	r.t.Helper()
	if r.listener != nil {
		return
	}
	forking.Lock()
	listener, err := net.Listen("tcp", r.front)
	forking.Unlock()
	Check(r.t, err)
	r.listener = listener
	r.workers.Go(func() { Serve(r.ctx, listener, r.relayStream) })
}

// abandoned reports whether the dialler has already given up. A relay that is short of CPU
// and serves such connections falls so far behind that every later dial gives up too.
func abandoned(conn net.Conn) (gone bool) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	return err != nil || raw.Control(func(fd uintptr) { gone = peerHasClosed(int(fd)) }) != nil || gone
}

func (r *relay) close() {
	if r.listener != nil {
		_ = r.listener.Close()
		r.listener = nil
	}
}

func (r *relay) relayPackets(packets net.PacketConn, to *net.UDPAddr) {
	buffer := make([]byte, 1<<16)
	for {
		size, from, err := packets.ReadFrom(buffer)
		if err != nil {
			return
		}
		if link := r.link(from.String(), r.back); !link.Cut && from.String() != r.back {
			packet := bytes.Clone(buffer[:size])
			time.AfterFunc(link.Delay, func() { _, _ = packets.WriteTo(packet, to) }) // packets may be lost
		}
	}
}

// stream is one relayed connection.
type stream struct {
	*relay

	greeted  sync.Mutex
	greeting []byte
	dialler  string // its ID, once it has said it
}

func (r *relay) relayStream(dialler net.Conn) {
	if abandoned(dialler) {
		return
	}
	s := &stream{relay: r}
	Splice(r.ctx, dialler, r.back,
		func(data []byte) bool { return s.pass(s.identify(data), s.back) },
		func([]byte) bool { return s.pass(s.back, s.identify(nil)) })
}

// identify takes what the dialler wrote, and returns its ID once that is known. After a preamble
// and a frame's length, a greeting names the cluster, the dialler and the node that it expects.
func (s *stream) identify(written []byte) string {
	const head = 7 + 4
	s.greeted.Lock()
	defer s.greeted.Unlock()
	if s.dialler == "" && len(written) > 0 {
		s.greeting = append(s.greeting, written[:min(len(written), greetingSize-len(s.greeting))]...)
		var hello struct{ From, To string }
		if _, err := cbor.UnmarshalFirst(s.greeting[min(head, len(s.greeting)):], &hello); err == nil {
			if s.dialler = hello.From; hello.To != "" {
				s.learn(hello.To, s.node)
			}
		}
	}
	return s.dialler
}
