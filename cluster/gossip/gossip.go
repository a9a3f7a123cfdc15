// Package gossip tells a node which other nodes of its cluster exist, where
// they are, and whether they seem alive. It runs memberlist over the cluster port.
//
// What it reports is a hint. Nothing that must be safe or fast depends on it:
// a stale address is caught by the port's handshake, and elections have their
// own timers.
package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/memberlist"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/codec"
)

const (
	streamTimeout = 3 * time.Second
	leaveTimeout  = 500 * time.Millisecond
)

// Config describes a Gossip.
type Config struct {
	Port    *transport.Port
	Cluster string
	Self    Member
	// Packets is where other nodes send this one's UDP packets: Self.Address, resolved.
	Packets *net.UDPAddr
	Seeds   []string // host:port; a DNS name may stand for many nodes
	Known   []Member // remembered from before, and taken as down until seen
	// Invite, if set, is called when a node without a cluster is found at the
	// address of a seed or a member.
	Invite func(ctx context.Context, address string)
	Logger hclog.Logger

	// For tests.
	probeInterval time.Duration // 0 = memberlist's default for a LAN
	cutOff        func(address string) bool
}

// Gossip is this node's part in the gossip. Its methods are safe for concurrent use.
type Gossip struct {
	config  Config
	table   table
	network *network
	list    *memberlist.Memberlist
	cancel  context.CancelFunc
	wg      sync.WaitGroup

	refusals atomic.Pointer[map[string]*transport.RefusedError] // of the last attempt to rejoin, by address
}

// Start begins to gossip and returns without waiting for other nodes. The
// port's Gossip service must be handed to Serve.
func Start(c Config) (*Gossip, error) {
	c.Logger = cmp.Or(c.Logger, hclog.NewNullLogger())
	meta := codec.Append([]byte{metaVersion}, c.Self.Code)
	if len(meta) > memberlist.MetaMaxSize {
		return nil, errors.New("the node's name and addresses are too long to gossip")
	}
	g := &Gossip{
		config: c,
		table:  table{self: c.Self.ID, logger: c.Logger, members: make(map[string]Member), forgotten: make(map[string]bool)},
	}
	for _, m := range c.Known {
		if m.Alive = false; m.ID != c.Self.ID {
			g.table.members[m.ID] = m
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	g.cancel = cancel
	g.network = &network{
		ctx: ctx, port: c.Port, advertised: c.Packets, cutOff: c.cutOff,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn), refusals: make(map[string]*transport.RefusedError),
	}

	mc := memberlist.DefaultLANConfig()
	mc.Name = c.Self.gossipName()
	// Packets pass no handshake. Releases of data format 1 have the bare ID as their label, so each side drops the other's.
	mc.Label = c.Cluster + "/2"
	mc.SecretKey = c.Port.PacketKey()
	mc.Transport = g.network
	mc.Delegate = delegate(meta)
	mc.Events = &g.table
	// memberlist reports every missed probe and stray packet as an error. The table logs what an operator needs.
	mc.Logger = c.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	mc.TCPTimeout = streamTimeout
	mc.GossipInterval = 200 * time.Millisecond // sends only when something has changed, but wakes an idle node each time
	mc.PushPullInterval = 10 * time.Second
	mc.EnableCompression = false
	if c.probeInterval != 0 {
		mc.ProbeInterval, mc.ProbeTimeout = c.probeInterval, c.probeInterval/2
		mc.GossipToTheDeadTime = 0 // as after a long absence
	}
	var err error
	if g.list, err = memberlist.Create(mc); err != nil {
		cancel()
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	g.wg.Go(g.network.receive)
	g.wg.Go(func() { g.rejoin(ctx) })
	return g, nil
}

// Serve takes an inbound connection of the Gossip service and returns when it is done.
func (g *Gossip) Serve(conn net.Conn) {
	s := g.network.newStream(conn)
	defer s.cancel()
	select {
	case g.network.streams <- s:
		<-s.closed
	case <-s.closed:
	}
}

// Leave tells the other nodes that this one is going, waiting briefly for the
// message to spread. It must not be called after Close.
func (g *Gossip) Leave() {
	if err := g.list.Leave(leaveTimeout); err != nil {
		g.config.Logger.Debug("left without confirmation", "error", err)
	}
}

// Close stops gossiping. Without Leave the other nodes see it as a failure.
// A probe under way outlives it by up to eight seconds, and has no effect.
func (g *Gossip) Close() error {
	g.cancel()
	err := g.list.Shutdown()
	g.wg.Wait()
	return err
}

// delegate gives memberlist this node's metadata and nothing else.
type delegate []byte

func (d delegate) NodeMeta(int) []byte           { return d }
func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
