package harness

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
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
	stop := context.AfterFunc(r.ctx, func() { _ = listener.Close() })
	r.workers.Go(func() {
		defer stop()
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if abandoned(conn) {
				_ = conn.Close()
				continue
			}
			r.workers.Go(func() { r.relayStream(conn) })
		}
	})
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
	defer dialler.Close()
	node, err := net.Dial("tcp", r.back)
	if err != nil {
		return
	}
	hangUp := func() {
		_ = dialler.Close()
		_ = node.Close()
	}
	defer context.AfterFunc(r.ctx, hangUp)()
	s := &stream{relay: r}
	r.workers.Go(func() {
		pump(dialler, node, func([]byte) bool { return s.pass(s.back, s.identify(nil)) })
		hangUp()
	})
	pump(node, dialler, func(data []byte) bool { return s.pass(s.identify(data), s.back) })
	hangUp()
}

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// pump copies data until either side fails. It calls admit before it passes on each read, and before the end of the
// data.
func pump(to, from net.Conn, admit func([]byte) bool) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		size, err := from.Read(buffer[:])
		if !admit(buffer[:size]) {
			return
		}
		if _, failure := to.Write(buffer[:size]); failure != nil || err != nil {
			return
		}
	}
}

// identify takes what the dialler wrote, and returns its ID once that is known. After a preamble
// and a frame's length, a greeting names the cluster, the dialler and the node that it expects.
func (s *stream) identify(written []byte) string {
	const head = 7 + 4
	s.greeted.Lock()
	defer s.greeted.Unlock()
	if s.dialler == "" && len(written) > 0 {
		s.greeting = append(s.greeting, written[:min(len(written), greetingSize-len(s.greeting))]...)
		r := codec.NewReader(s.greeting[min(head, len(s.greeting)):])
		if _, from, to := r.Text(), r.Text(), r.Text(); r.Err() == nil {
			if s.dialler = from; to != "" {
				s.learn(to, s.node)
			}
		}
	}
	return s.dialler
}
