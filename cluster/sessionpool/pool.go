// Package sessionpool keeps this node's partition session (a route.Session) with each partition.
//
// Invariant: a partition that the pool lists has a session. Partitions are never
// removed, so a session lasts until Close.
package sessionpool

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/peers"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
)

// Pool is safe for concurrent use, and reading it takes no lock. Set its exported fields before any use.
type Pool struct {
	Peers    *peers.Directory
	Replicas *replicas.Manager
	Memory   *memory.Budget
	Logger   hclog.Logger

	layout   atomic.Pointer[meta.Layout]
	sessions atomic.Pointer[[]*route.Session] // of partitions 1, 2 and so on

	mu     sync.Mutex // orders Update and Close
	closed bool
}

// Update opens a session with each new partition of a layout, and tells all sessions the cluster version.
func (p *Pool) Update(l *meta.Layout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.layout.Store(l)
	sessions := slices.Clone(p.all())
	for len(sessions)+1 < len(l.Groups) && !p.closed {
		sessions = append(sessions, p.open(uint32(len(sessions)+1)))
	}
	for _, s := range sessions {
		s.SetClusterVersion(l.Format())
	}
	p.sessions.Store(&sessions)
}

func (p *Pool) open(id uint32) *route.Session {
	return route.Open(route.Config{
		Node: p.Peers.Self.ID, Memory: p.Memory, Logger: p.Logger.Named(datadir.GroupName(id)),
		Local: func() (*partition.Partition, <-chan struct{}) {
			r, changed := p.Replicas.Watch(id)
			if r == nil {
				return nil, changed
			}
			return r.Partition, changed
		},
		Replicas: func() []string { return p.layout.Load().Groups[id].Nodes() },
		Dial: func(ctx context.Context, node string) (net.Conn, error) {
			return p.Peers.Dial(ctx, node, transport.Route{Service: transport.PartitionSession, Group: id})
		},
	})
}

func (p *Pool) all() []*route.Session {
	if sessions := p.sessions.Load(); sessions != nil {
		return *sessions
	}
	return nil
}

// Partitions returns the IDs of the partitions, ascending from 1.
func (p *Pool) Partitions() []uint32 {
	ids := make([]uint32, len(p.all()))
	for i := range ids {
		ids[i] = uint32(i + 1)
	}
	return ids
}

// Session returns the session with a partition, or nil if the pool does not list it.
func (p *Pool) Session(partition uint32) *route.Session {
	if all := p.all(); partition > 0 && int(partition) <= len(all) {
		return all[partition-1]
	}
	return nil
}

// InMemory reports whether a partition forgets everything when its node stops.
func (p *Pool) InMemory(partition uint32) bool {
	return p.Session(partition) != nil && p.layout.Load().Groups[partition].InMemory
}

// Leader returns the node to which a partition's session is attached, and a channel that closes when that changes.
func (p *Pool) Leader(partition uint32) (node string, changed <-chan struct{}, err error) {
	s := p.Session(partition)
	if s == nil {
		return "", nil, errors.New("this node has not heard of it")
	}
	_, changed = s.Attached()
	if node = s.Leader(); node == "" {
		err = errors.New("it has no leader")
	}
	return node, changed, err
}

// Close closes all sessions, and opens no more. It may be called again.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	var closing sync.WaitGroup
	for _, s := range p.all() {
		closing.Go(s.Close)
	}
	closing.Wait()
}
