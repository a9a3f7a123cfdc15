// Package transport is the cluster port: one TCP and UDP port that carries all
// traffic between nodes.
//
// Every TCP connection begins with a versioned handshake that names a Route and
// checks the cluster and the target node, so traffic never reaches the wrong
// process when addresses are reused. With a secret, nothing is accepted from a
// peer that lacks it, and all but a seven-byte preamble is encrypted.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	handshakeTimeout = 5 * time.Second
	// formingWait is how long a member's connection waits for this node to learn
	// that their cluster has been created.
	formingWait     = time.Second
	warningInterval = 10 * time.Second
)

var (
	// maxHandshakes bounds the accepted connections that have not passed the handshake.
	maxHandshakes = min(max(vfs.DescriptorLimit()/16, 16), 512)
	// maxCalls bounds the calls under way to one node, each of which has a connection.
	maxCalls = min(max(vfs.DescriptorLimit()/64, 8), 256)
)

// Descriptors returns how many file descriptors a Port needs for handshakes and for calls to and from so many nodes.
func Descriptors(peers int) int { return maxHandshakes + 2*peers*maxCalls }

// Config describes a Port.
type Config struct {
	Node   string // this node's ID
	Listen string // host:port; port 0 picks a free one
	Secret string // empty for plain text
	Logger hclog.Logger
}

// Handler decides on a connection that has passed the handshake's checks. It
// returns the function that serves it, or an error, which the dialler is told.
// It may wait until ctx ends. The connection is closed when serve returns or
// the port closes.
type Handler func(ctx context.Context, route Route) (serve func(net.Conn), err error)

// Port is a node's cluster port. Its methods are safe for concurrent use.
type Port struct {
	node   string
	keys   *keys // nil without a secret
	logger hclog.Logger
	tcp    net.Listener
	udp    net.PacketConn

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	joined  chan struct{} // closed once cluster is set
	cluster string
	version atomic.Uint32 // a format.Version

	mu          sync.Mutex
	lastWarning time.Time
	idle        map[callee][]idleConn
	calls       map[string]*gate // by address
	gates       map[string]*gate // by address
	unclaimed   []*attempt
}

// Listen binds the port. Connections wait until Serve is called.
func Listen(c Config) (*Port, error) {
	p := &Port{node: c.Node, logger: c.Logger, joined: make(chan struct{}), idle: make(map[callee][]idleConn), gates: make(map[string]*gate), calls: make(map[string]*gate)}
	if p.logger == nil {
		p.logger = hclog.NewNullLogger()
	}
	var err error
	if c.Secret != "" {
		if p.keys, err = deriveKeys(c.Secret); err != nil {
			return nil, err
		}
	}
	if p.tcp, p.udp, err = bind(c.Listen); errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cluster port %s: %w", c.Listen, syscall.EADDRINUSE)
	} else if err != nil {
		return nil, fmt.Errorf("cluster port %s: %w", c.Listen, err)
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

func bind(address string) (net.Listener, net.PacketConn, error) {
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	for attempt := 1; ; attempt++ {
		tcp, err := net.ListenTCP("tcp", want)
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err == nil {
			return tcp, udp, nil
		}
		_ = tcp.Close()
		// The kernel picks a port that is free for TCP, but perhaps not for UDP.
		if want.Port != 0 || attempt == 10 {
			return nil, nil, err
		}
	}
}

// Addr returns the bound address.
func (p *Port) Addr() net.Addr { return p.tcp.Addr() }

// Packets returns the UDP socket, which the Port closes. Packets are not
// checked here; their user encrypts them with PacketKey.
func (p *Port) Packets() net.PacketConn { return p.udp }

// PacketKey returns a 32-byte key derived from the secret, or nil without one.
func (p *Port) PacketKey() []byte {
	if p.keys == nil {
		return nil
	}
	return p.keys.gossip
}

// SetCluster names the cluster that this node belongs to, which opens the
// services other than Bootstrap. It may be called only once.
func (p *Port) SetCluster(id string) {
	p.cluster = id
	close(p.joined)
}

// SetClusterVersion has the port refuse nodes whose release does not support v.
func (p *Port) SetClusterVersion(v format.Version) { p.version.Store(uint32(v)) }

func (p *Port) clusterVersion() format.Version {
	return max(format.Version(p.version.Load()), format.V2)
}

func (p *Port) clusterID() string {
	select {
	case <-p.joined:
		return p.cluster
	default:
		return ""
	}
}

// Serve starts accepting connections and returns. It may be called only once.
func (p *Port) Serve(h Handler) {
	p.wg.Go(func() {
		handshakes := admission.NewTable(admission.Limits{Pending: maxHandshakes, Grace: handshakeTimeout})
		for p.ctx.Err() == nil {
			conn, err := p.tcp.Accept()
			if err == nil {
				ticket, _ := handshakes.Admit(p.ctx, conn.RemoteAddr(), func() { _ = conn.Close() })
				p.wg.Go(func() { p.serve(conn, h, ticket) })
				continue
			}
			p.warn("cannot accept on the cluster port", p.Addr(), err)
			clock.Sleep(p.ctx, 50*time.Millisecond) // most likely it is out of file descriptors
		}
	})
}

func (p *Port) serve(raw net.Conn, h Handler, ticket *admission.Ticket) {
	defer raw.Close()
	defer ticket.Leave()
	defer context.AfterFunc(p.ctx, func() { _ = raw.Close() })()
	conn, serve, err := p.accept(raw, h, ticket)
	if err == nil {
		ticket.LoggedIn()
		serve(conn)
	} else if !routine(err) {
		p.warn("refused a connection to the cluster port", raw.RemoteAddr(), err)
	}
}

// routine reports whether a failed handshake is one that restarts, abandoned
// dials and port checks cause in a healthy cluster.
func routine(err error) bool {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Refusal == WrongNode || refused.Refusal == Unavailable
	}
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (p *Port) accept(raw net.Conn, h Handler, ticket *admission.Ticket) (net.Conn, func(net.Conn), error) {
	_ = raw.SetDeadline(time.Now().Add(handshakeTimeout))
	err := readPreamble(raw, p.clusterVersion(), p.keys != nil)
	if _, refused := errors.AsType[*RefusedError](err); err == nil || refused {
		// Our own preamble lets a refused dialler work out why.
		_, writeErr := raw.Write(preamble(p.clusterVersion(), p.keys != nil))
		err = errors.Join(err, writeErr)
	}
	if err != nil {
		return nil, nil, err
	}
	// The dialler may wait for its turn now, and its own clock starts after that.
	deadline := time.Now().Add(2 * handshakeTimeout)
	_ = raw.SetDeadline(deadline)
	done := func() {}
	conn, err := p.keys.secure(p.ctx, raw, func(raw net.Conn, config *tls.Config) *tls.Conn {
		raw, done = ticket.Paced(raw, deadline)
		return tls.Server(raw, config)
	})
	if done(); err != nil {
		return nil, nil, fmt.Errorf("TLS failed, as it does when cluster secrets differ: %w", err)
	}
	greeting, err := Receive[hello](conn)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
	defer cancel()
	serve, refused := p.admit(ctx, greeting, h)
	if err := Send(conn, refused); err != nil {
		return nil, nil, err
	}
	if refused != nil {
		return nil, nil, refused
	}
	return conn, serve, raw.SetDeadline(time.Time{})
}

func (p *Port) admit(ctx context.Context, greeting hello, h Handler) (func(net.Conn), *RefusedError) {
	if greeting.To != "" && greeting.To != p.node {
		return nil, &RefusedError{WrongNode, "another node now has that address"}
	}
	membersOnly := greeting.Route.Service != Bootstrap
	if membersOnly && greeting.Cluster == "" {
		return nil, &RefusedError{WrongCluster, "the dialling node has not joined the cluster"}
	}
	if membersOnly && p.clusterID() == "" {
		select {
		case <-p.joined:
		case <-ctx.Done():
		case <-time.After(formingWait):
		}
	}
	switch cluster := p.clusterID(); {
	case cluster == "" && membersOnly:
		return nil, &RefusedError{Unavailable, "that node has not joined a cluster yet"}
	case cluster != "" && greeting.Cluster != "" && greeting.Cluster != cluster:
		return nil, &RefusedError{WrongCluster, fmt.Sprintf("the nodes belong to different clusters, %.40q and %.40q", greeting.Cluster, cluster)}
	}
	serve, err := h(ctx, greeting.Route)
	if err != nil {
		return nil, &RefusedError{Unavailable, err.Error()}
	}
	return serve, nil
}

// warn logs at a bounded rate, because anyone who reaches the port can cause it.
func (p *Port) warn(what string, peer net.Addr, err error) {
	p.mu.Lock()
	due := time.Since(p.lastWarning) >= warningInterval
	if due {
		p.lastWarning = time.Now()
	}
	p.mu.Unlock()
	level := hclog.Debug
	if due && p.ctx.Err() == nil {
		level = hclog.Warn
	}
	p.logger.Log(level, what, "address", peer.String(), "error", err)
}

// spawn runs work that Close waits for, unless the port is closed already.
func (p *Port) spawn(work func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.wg.Go(work)
	return true
}

// Close frees the port, closes the connections that it accepted and waits for
// their handlers. Connections returned by Dial stay their callers' to close.
func (p *Port) Close() error {
	p.mu.Lock() // so that nothing is spawned after the wait below has begun
	p.cancel()
	p.mu.Unlock()
	err := errors.Join(p.tcp.Close(), p.udp.Close())
	p.wg.Wait()
	p.closeIdle(time.Now())
	return err
}
