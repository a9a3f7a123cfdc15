// Package peers turns the ID of a node into its name, its address or a
// connection to it. It combines what gossip sees with what the layout records.
//
// Invariant: an address is looked up at each dial, because nodes change address.
// Gossip is believed before the layout, and the port's handshake catches a wrong guess.
package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	maxInvitations  = 16
	invitationPause = 200 * time.Millisecond
)

// Directory is safe for concurrent use. It knows only this node until SetGossip.
type Directory struct {
	Self gossip.Member

	port     *transport.Port
	layout   func() *meta.Layout
	gossip   atomic.Pointer[gossip.Gossip]
	toInvite chan string // addresses
}

// New returns the directory of a node. layout returns the newest layout.
func New(self gossip.Member, port *transport.Port, layout func() *meta.Layout) *Directory {
	return &Directory{Self: self, port: port, layout: layout, toInvite: make(chan string, maxInvitations)}
}

// SetGossip is called once the node has a cluster.
func (d *Directory) SetGossip(g *gossip.Gossip) { d.gossip.Store(g) }

// Gossip returns nil until SetGossip.
func (d *Directory) Gossip() *gossip.Gossip { return d.gossip.Load() }

// Gossiped returns the other nodes that gossip knows, alive or not, in order of name.
func (d *Directory) Gossiped() (members []gossip.Member) {
	if g := d.Gossip(); g != nil {
		members, _ = g.Members()
	}
	return members
}

// find returns the latest that is known of a node.
func (d *Directory) find(node string) gossip.Member {
	if node == d.Self.ID {
		return d.Self
	}
	if g := d.Gossip(); g != nil {
		if peer, ok := g.Member(node); ok {
			return peer
		}
	}
	if recorded, ok := d.layout().Member(node); ok {
		return gossip.Member{Name: recorded.Name, Address: recorded.Address}
	}
	return gossip.Member{Name: node}
}

// NameOf returns the latest known name of a node, or else its ID.
func (d *Directory) NameOf(node string) string { return d.find(node).Name }

// Alive reports whether gossip sees a node alive. That is a hint, and lags by seconds.
func (d *Directory) Alive(node string) bool { return node == d.Self.ID || d.find(node).Alive }

// Everyone returns the IDs of this node, of the layout's members, and of other nodes that gossip sees alive.
func (d *Directory) Everyone() []string {
	nodes := []string{d.Self.ID}
	for _, m := range d.layout().Members {
		nodes = append(nodes, m.ID)
	}
	for _, p := range d.Gossiped() {
		if p.Alive {
			nodes = append(nodes, p.ID)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Dial opens a stream to a node.
func (d *Directory) Dial(ctx context.Context, node string, route transport.Route) (net.Conn, error) {
	return contact(d, node, func(to transport.Target) (net.Conn, error) { return d.port.Dial(ctx, to, route) })
}

// Call sends one request of package rpc to a node, and returns the reply.
func (d *Directory) Call(ctx context.Context, node string, request []byte) ([]byte, error) {
	return contact(d, node, func(to transport.Target) ([]byte, error) { return d.port.Call(ctx, to, transport.Calls, request) })
}

// contact runs use with a node's address. If another ID answers there, that may be the same node with
// an empty disk, so it is invited. Gossip would invite it too, but only after declaring the old ID dead.
func contact[T any](d *Directory, node string, use func(transport.Target) (T, error)) (result T, err error) {
	peer := d.find(node)
	if peer.Address == "" {
		return result, fmt.Errorf("the address of %s is not known", peer.Name)
	}
	result, err = use(transport.Target{Address: peer.Address, Node: node})
	if refused, ok := errors.AsType[*transport.RefusedError](err); ok && refused.Refusal == transport.WrongNode {
		watch.Offer(d.toInvite, peer.Address) // if too many wait, the next dial finds it again
	}
	return result, err
}

// SendInvitations calls invite, until ctx ends, for each member's address at which another ID answers.
func (d *Directory) SendInvitations(ctx context.Context, invite func(ctx context.Context, address string)) {
	for {
		select {
		case address := <-d.toInvite:
			invite(ctx, address)
			clock.Sleep(ctx, invitationPause)
		case <-ctx.Done():
			return
		}
	}
}

// ClientAddresses returns the client addresses of the other nodes that gossip sees
// alive and that are not drained, by priority or shuffled, and then this node's.
func (d *Directory) ClientAddresses(shuffle bool) (addresses []string) {
	l, others := d.layout(), d.Gossiped()
	recorded := func(p gossip.Member) meta.Member {
		found, _ := l.Member(p.ID)
		return found
	}
	if shuffle {
		rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	} else {
		slices.SortStableFunc(others, func(a, b gossip.Member) int { return cmp.Compare(recorded(b).Priority, recorded(a).Priority) })
	}
	for _, p := range others {
		// For a few seconds after a node has lost its disk, its old and its new ID share an address.
		a := p.ClientAddress
		if p.Alive && recorded(p).State == meta.Active && a != "" && a != d.Self.ClientAddress && !slices.Contains(addresses, a) {
			addresses = append(addresses, a)
		}
	}
	if d.Self.ClientAddress != "" {
		addresses = append(addresses, d.Self.ClientAddress)
	}
	return addresses
}
