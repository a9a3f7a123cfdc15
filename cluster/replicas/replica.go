package replicas

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// Replica is this node's running copy of the metadata group or of a partition.
type Replica struct {
	GroupID   uint32
	ID        meta.ReplicaID
	Store     datadir.Store
	Group     *consensus.Group
	Partition *partition.Partition // nil for the metadata group

	// service is the Partition if there is one, and otherwise the Group.
	service interface {
		Failed() <-chan struct{}
		Err() error
		Close() error
	}
	commits, syncs prometheus.Histogram
	closed         chan struct{}
	watcher        sync.WaitGroup
}

// open starts a replica. partitions is how many share the node's disk.
func (m *Manager) open(g *meta.Group, id meta.ReplicaID, partitions int) (*Replica, error) {
	c, logger := &m.config, m.config.Logger.Named(datadir.GroupName(g.ID))
	store, err := m.openStore(g, id, partitions, logger)
	if err != nil {
		return nil, err
	}
	r := &Replica{GroupID: g.ID, ID: id, Store: store, closed: make(chan struct{}), commits: newLatencyHistogram(), syncs: newLatencyHistogram()}
	observer := consensus.Observer{
		Commit: func(d time.Duration) { r.commits.Observe(d.Seconds()) },
		Sync:   func(d time.Duration) { r.syncs.Observe(d.Seconds()) },
	}
	dial := func(ctx context.Context, peer string) (net.Conn, error) {
		to := meta.ParseReplicaID(peer)
		return c.Peers.Dial(ctx, to.Node, transport.Route{Service: transport.Raft, Group: g.ID, Replica: to.Number})
	}
	opened := make(chan struct{}) // closed once r is complete
	if g.ID == meta.MetadataGroup {
		c.Metadata.Reset()
		r.Group, err = consensus.Open(consensus.Config{
			Self: id.String(), Stores: store.Stores, Machine: c.Metadata, Logger: logger,
			Dial: dial, ElectionTimeout: c.ElectionTimeout, Lead: c.Metadata.Lead, Observe: observer, Memory: c.Memory,
		})
		r.service = r.Group
	} else {
		config := partition.Config{
			ID: g.ID, Self: id.String(), Store: store.Messages, Memory: c.Memory, CatchUps: m.catchUps, Logger: logger, Observe: observer,
			Dial: dial, ElectionTimeout: c.ElectionTimeout, SessionLease: c.SessionLease, DiskReserve: c.DiskReserve,
			WhileLeading: func(ctx context.Context, leader *partition.Leader) {
				select {
				case <-opened:
					c.WhileLeading(ctx, r, leader, logger)
				case <-ctx.Done():
				}
			},
		}
		if g.InMemory {
			configureMemory(&config, id)
		}
		if r.Partition, err = partition.Open(config); err == nil {
			r.Group, r.service = r.Partition.Group(), r.Partition
		}
	}
	if err != nil {
		_ = store.Close()
		return nil, err
	}
	close(opened)
	r.watcher.Go(func() {
		select {
		case <-r.service.Failed():
			watch.Wake(m.stopped)
		case <-r.closed:
		}
	})
	if g.InMemory {
		r.watcher.Go(func() { r.countLog(c.Memory) })
	}
	return r, nil
}

func (m *Manager) openStore(g *meta.Group, id meta.ReplicaID, partitions int, logger hclog.Logger) (datadir.Store, error) {
	if g.InMemory {
		return openMemory(g.ID, id, m.config.Memory, logger)
	}
	o, dir := m.config.Storage, m.config.Dir.ForReplica(g, m.self)
	o.Logger, o.Replicas, o.CacheMemory = logger, partitions, m.config.Memory.Holder(memory.Cache)
	if dir != m.config.Dir {
		o.FormatMarker = m.config.Dir.FormatMarker(g.ID)
	}
	return dir.OpenReplica(g.ID, o)
}

func (r *Replica) close() error {
	close(r.closed)
	r.watcher.Wait()
	if err := errors.Join(r.service.Close(), r.Store.Close()); err != nil {
		return fmt.Errorf("%s: %w", datadir.GroupName(r.GroupID), err)
	}
	return nil
}

// TransferLeadership asks a replica that leads to pass the lead to another, and logs the result.
func (m *Manager) TransferLeadership(ctx context.Context, r *Replica, to meta.ReplicaID) error {
	err, group, name := r.Group.Transfer(ctx, to.String()), datadir.GroupName(r.GroupID), m.config.Peers.NameOf(to.Node)
	if err != nil {
		m.logger.Debug("kept the lead", "group", group, "to", name, "error", err)
	} else {
		m.logger.Info("handed over the lead", "group", group, "to", name)
	}
	return err
}

// Handle serves a method with this node's replica of the partition that a call names.
func Handle[Q, A any](m *Manager, e *rpc.Endpoint, method rpc.PartitionMethod[Q, A], h func(*partition.Partition, context.Context, Q) (A, error)) {
	method.Handle(e, func(ctx context.Context, group uint32, q Q) (a A, err error) {
		r := m.Get(group)
		if r == nil || r.Partition == nil {
			return a, partition.ErrNotLeader
		}
		a, err = h(r.Partition, ctx, q)
		return a, AsRefusal(err)
	})
}

// HandleQuery is Handle for a method of partition.Queries.
func HandleQuery[Q, A any](m *Manager, e *rpc.Endpoint, method rpc.PartitionMethod[Q, A], h func(partition.Queries, Q) (A, error)) {
	Handle(m, e, method, func(p *partition.Partition, _ context.Context, q Q) (A, error) { return h(p.Queries, q) })
}

// HandleCommand is Handle for a method of partition.Operator that returns only an error.
func HandleCommand[Q any](m *Manager, e *rpc.Endpoint, method rpc.PartitionMethod[Q, rpc.None], h func(partition.Operator, context.Context, Q) error) {
	Handle(m, e, method, func(p *partition.Partition, ctx context.Context, q Q) (rpc.None, error) {
		return rpc.None{}, h(p.Operator, ctx, q)
	})
}

// AsRefusal turns those errors of a partition that no retry would mend into an rpc.RefusedError.
func AsRefusal(err error) error {
	switch {
	case errors.Is(err, partition.ErrNoSubscription):
		return rpc.NotFound("%v", err)
	case errors.Is(err, partition.ErrInvalid) || errors.Is(err, partition.ErrInUse) || errors.Is(err, partition.ErrPrepared):
		return rpc.Refuse("%v", err)
	}
	return err
}
