package conn

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/session"
)

// DrainTimeout is the grace period of a connection that is dismissed because its node is draining or shutting down.
const DrainTimeout = time.Second

// Options are one protocol's limits. A zero field with a default gets that default.
type Options struct {
	Logger hclog.Logger // default: none
	// Limit is the node's connection limit, which all protocols share.
	Limit *session.ConnectionLimit
	// Memory is the node's budget. Nil means one of the default size.
	Memory *memory.Budget
	// LoginTimeout bounds the whole login. Default: 10 s.
	LoginTimeout time.Duration
	// StallTimeout is how long a client may take to read one write, or 256 KiB of a longer one. Default: 2 minutes.
	StallTimeout time.Duration
	// WatchInterval is the period of Server.Watch. Default: 2 s.
	WatchInterval time.Duration
	// MaxBacklog is how many bytes of replies may be unwritten before the reader waits. Browsers have the same bound.
	MaxBacklog int64
	// CloseTimeout is how long a client has to read its last frames once the Queue is sealed.
	CloseTimeout time.Duration
	// AddUnusedGrace adds to CloseTimeout whatever is left of the grace period.
	AddUnusedGrace bool
	// EndSessionFirst ends the session before the closing frame is written, so that a client that reconnects at once finds
	// its client ID and its messages free. Otherwise the session lasts, and can be called, until the connection ends.
	EndSessionFirst bool
}

// Server is a front end's set of connections, each with a Handler of type H. Its methods are safe for concurrent use.
type Server[H Handler] struct {
	options    Options
	newHandler func(*Conn) H
	ctx        context.Context
	cancel     context.CancelFunc
	running    sync.WaitGroup
	// buffers and scratch are shared by the connections' readers; see requests.
	buffers, scratch *memory.Holder

	mu       sync.Mutex
	handlers map[*Conn]H
}

// NewServer returns a Server that calls newHandler for each new connection.
func NewServer[H Handler](options Options, newHandler func(*Conn) H) *Server[H] {
	if options.Logger == nil {
		options.Logger = hclog.NewNullLogger()
	}
	options.Memory = options.Memory.OrDefault()
	options.LoginTimeout = cmp.Or(options.LoginTimeout, 10*time.Second)
	options.StallTimeout = cmp.Or(options.StallTimeout, 2*time.Minute)
	options.WatchInterval = cmp.Or(options.WatchInterval, 2*time.Second)
	s := &Server[H]{options: options, newHandler: newHandler, handlers: map[*Conn]H{}}
	s.buffers, s.scratch = options.Memory.Holder(memory.Connections), options.Memory.Holder(memory.Connections)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Options returns the options, with their defaults filled in.
func (s *Server[H]) Options() Options { return s.options }

// Context returns a context that ends when Close is called.
func (s *Server[H]) Context() context.Context { return s.ctx }

// Serve serves one client until its connection ends, and closes client.
func (s *Server[H]) Serve(client net.Conn, peer auth.Peer) {
	s.serve(newConn(&s.options, newSocket(client), peer))
}

func (s *Server[H]) serve(c *Conn) {
	defer c.socket.Close()
	c.requests = requests{buffers: s.buffers, scratch: s.scratch, running: s.options.Memory.LastingHolder(memory.Connections)}
	defer c.requests.end()
	c.memory = s.options.Memory.Holder(memory.Connections)
	defer func() { c.memory.Release(c.memory.Held()) }()
	if tunnel, ok := c.socket.Conn.(interface{ LimitBuffer(func(int) bool) }); ok {
		tunnel.LimitBuffer(c.GrowBuffer)
	}
	h := s.newHandler(c)
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return
	}
	s.running.Add(1)
	s.handlers[c] = h
	s.mu.Unlock()

	defer s.running.Done()
	c.run(h)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.handlers, c)
}

// All returns the handlers of the connections that are being served.
func (s *Server[H]) All() []H {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.handlers))
}

// Watch starts a goroutine in which a front end watches the node, so that it can dismiss clients from one that is draining
// or cut off. Until Close, it calls check: at once, when the channel that check returned closes, and in every
// WatchInterval. Only in the last case is periodic true.
func (s *Server[H]) Watch(check func(periodic bool) (changed <-chan struct{})) {
	s.running.Go(func() {
		for periodic := false; s.ctx.Err() == nil; {
			select {
			case <-check(periodic):
				periodic = false
			case <-clock.Next(s.options.WatchInterval):
				periodic = true
			case <-s.ctx.Done():
			}
		}
	})
}

// Close refuses new connections, calls dismiss for each existing one, and waits until all have ended.
func (s *Server[H]) Close(dismiss func(H)) {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	for _, h := range s.All() {
		dismiss(h)
	}
	s.running.Wait()
}

// Node is what a front end asks of the cluster directly. Everything else goes through wire/session.
type Node interface {
	// Health also returns a channel that closes at the next change.
	Health() (readiness.Health, <-chan struct{})
	// ClientAddresses returns the client ports of the nodes that can serve, in the order to try them. This node is the last.
	ClientAddresses() []string
	ClusterID() string
	Catalog() *meta.Catalog
}
