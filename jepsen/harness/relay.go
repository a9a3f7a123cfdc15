package harness

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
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

func (r *relay) relayStream(dialler net.Conn) {
	if abandoned(dialler) {
		return
	}
	var greeting []byte
	var id atomic.Value // the dialler's, once it has said it
	id.Store("")
	forth := func(data []byte) bool {
		if id.Load() == "" {
			greeting = append(greeting, data[:min(len(data), greetingSize-len(greeting))]...)
			id.Store(r.identify(greeting))
		}
		return r.pass(id.Load().(string), r.back)
	}
	Splice(r.ctx, dialler, r.back, forth, func([]byte) bool { return r.pass(r.back, id.Load().(string)) })
}

// identify returns the dialler's ID, or "" while its greeting is incomplete. After a preamble
// and a frame's length, a greeting names the cluster, the dialler and the node that it expects.
func (r *relay) identify(greeting []byte) string {
	const head = 7 + 4
	var hello struct{ From, To string }
	if _, err := cbor.UnmarshalFirst(greeting[min(head, len(greeting)):], &hello); err == nil && hello.To != "" {
		r.learn(hello.To, r.node)
	}
	return hello.From
}
