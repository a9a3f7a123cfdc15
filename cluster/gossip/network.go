package gossip

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/quoratemq/quorate/cluster/transport"
)

// network is the cluster port as a memberlist.Transport.
type network struct {
	ctx        context.Context
	port       *transport.Port
	advertised *net.UDPAddr
	packets    chan *memberlist.Packet
	streams    chan net.Conn
	cutOff     func(address string) bool // nil outside tests

	mu       sync.Mutex
	refusals map[string]*transport.RefusedError // by address
}

func (n *network) receive() {
	buf := make([]byte, 1<<16)
	for n.ctx.Err() == nil {
		size, from, err := n.port.Packets().ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || size == 0 {
			continue
		}
		select {
		case n.packets <- &memberlist.Packet{Buf: bytes.Clone(buf[:size]), From: from, Timestamp: time.Now()}:
		case <-n.ctx.Done():
		}
	}
}

// stream is a connection that closes when gossip stops, and says when it has.
type stream struct {
	net.Conn
	closed <-chan struct{}
	cancel context.CancelFunc
}

func (n *network) newStream(conn net.Conn) *stream {
	ctx, cancel := context.WithCancel(n.ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &stream{conn, ctx.Done(), cancel}
}

func (s *stream) Close() error {
	s.cancel()
	return nil
}

func (n *network) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	if n.cutOff != nil && n.cutOff(address) {
		return nil, os.ErrDeadlineExceeded
	}
	ctx, cancel := context.WithTimeout(n.ctx, timeout)
	defer cancel()
	conn, err := n.port.Dial(ctx, transport.Target{Address: address}, transport.Route{Service: transport.Gossip})
	if err == nil {
		return n.newStream(conn), nil
	}
	if refused, ok := errors.AsType[*transport.RefusedError](err); ok {
		n.mu.Lock()
		n.refusals[address] = refused
		n.mu.Unlock()
	}
	return nil, err
}

func (n *network) takeRefusals() map[string]*transport.RefusedError {
	n.mu.Lock()
	defer n.mu.Unlock()
	refusals := n.refusals
	n.refusals = make(map[string]*transport.RefusedError)
	return refusals
}

func (n *network) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := net.ResolveUDPAddr("udp", address)
	if err == nil && (n.cutOff == nil || !n.cutOff(address)) {
		_, err = n.port.Packets().WriteTo(packet, to)
	}
	return time.Now(), err
}

func (n *network) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return n.advertised.IP, n.advertised.Port, nil
}

func (n *network) PacketCh() <-chan *memberlist.Packet { return n.packets }
func (n *network) StreamCh() <-chan net.Conn           { return n.streams }

// Shutdown wakes receive; the socket is the port's to close.
func (n *network) Shutdown() error {
	_ = n.port.Packets().SetReadDeadline(time.Now())
	return nil
}
