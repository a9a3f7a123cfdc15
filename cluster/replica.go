package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/forward"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// store is the files of one replica.
type store struct {
	consensus.Stores
	io.Closer
	messages *storage.Replica // nil for the metadata group
}

func openStore(dir string, group uint32, o storage.Options) (store, error) {
	if group == metadataGroup {
		s, err := storage.OpenMetadata(dir, o)
		if err != nil {
			return store{}, err
		}
		return store{Stores: consensus.Stores{Log: s.Log, Stable: s.Stable, Snapshots: s.Snapshots}, Closer: s}, nil
	}
	s, err := storage.OpenReplica(dir, o)
	if err != nil {
		return store{}, err
	}
	return store{Stores: consensus.Stores{Log: s.Log, Stable: s.Stable, Snapshots: s.Snapshots}, Closer: s, messages: s}, nil
}

// The partition in memory refuses sends once its log has grown to within the reserve of the capacity.
const (
	memoryCapacity = 1 << 30
	memoryReserve  = 128 << 20
	memorySegment  = 4 << 20
)

// openMemory returns an empty group of one. Forgetting its votes is safe because it never has a peer.
func openMemory(group uint32, seat meta.ReplicaID, logger hclog.Logger) (store, error) {
	memory := vfs.NewVolatile(memoryCapacity)
	s, err := openStore(groupName(group), group, storage.Options{
		FS: memory, Volatile: true, Logger: logger, CacheBytes: memorySegment, SegmentBytes: memorySegment,
	})
	if err != nil {
		return store{}, err
	}
	if err := consensus.Bootstrap(s.Stores, seat.String(), []string{seat.String()}); err != nil {
		return store{}, errors.Join(err, s.Close())
	}
	return s, nil
}

// incarnation grows each time that a partition in memory starts empty: with its
// seat on another node, and with the clock on the same one.
func incarnation(g *meta.Group, seat meta.ReplicaID) uint64 {
	const clockBits = 42
	if !g.InMemory {
		return 0
	}
	return seat.Number<<clockBits | uint64(time.Now().UnixMilli())&(1<<clockBits-1)
}

// replica is this node's copy of the metadata group or of a partition.
type replica struct {
	id        uint32
	seat      meta.ReplicaID
	store     store
	group     *consensus.Group
	partition *partition.Partition // nil for the metadata group

	carrier        carrier
	commits, syncs latencies

	opened  chan struct{} // closed once the fields above are set
	closed  chan struct{}
	watcher sync.WaitGroup
}

// openReplica opens one of the node's replicas, whose partitions share its cache and its disk.
func (m *member) openReplica(id uint32, seat meta.ReplicaID, partitions int) (*replica, error) {
	c, name := &m.node.config, groupName(id)
	g, logger, reserve := &m.layout().Groups[id], c.Logger.Named(name), c.DiskReserve
	cacheBytes := c.CacheBytes
	if cacheBytes > 0 {
		cacheBytes = max(1, cacheBytes/int64(partitions))
	}
	var s store
	var err error
	if g.InMemory {
		reserve = memoryReserve
		s, err = openMemory(id, seat, logger)
	} else {
		home, marker := whereIs(g, c.DataDir, m.node.ID()), ""
		if home != c.DataDir {
			marker = filepath.Join(c.DataDir, name+formatSuffix)
		}
		dir := filepath.Join(home, name)
		if err = checkPresent(dir); err == nil {
			s, err = openStore(dir, id, storage.Options{
				FS: c.fs, Logger: logger, CacheBytes: cacheBytes, CachedWrites: c.CachedWrites,
				ScrubInterval: c.ScrubInterval, Replicas: partitions, FormatMarker: marker,
			})
		}
	}
	if err != nil {
		return nil, err
	}
	r := &replica{id: id, seat: seat, store: s, opened: make(chan struct{}), closed: make(chan struct{})}
	r.carrier.turn = make(chan struct{}, 1)
	observer := consensus.Observer{Commit: r.commits.observe, Sync: r.syncs.observe}
	dial := func(ctx context.Context, peer string) (net.Conn, error) {
		to := meta.ParseReplicaID(peer)
		return m.dial(ctx, to.Node, transport.Route{Service: transport.Raft, Group: id, Replica: to.Number})
	}
	if id == metadataGroup {
		m.machine.Reset()
		r.group, err = consensus.Open(consensus.Config{
			Self: seat.String(), Stores: s.Stores, Machine: m.machine, Logger: logger,
			Dial: dial, ElectionTimeout: c.ElectionTimeout, Lead: m.leadMetadata, Observe: observer,
		})
	} else {
		r.partition, err = partition.Open(partition.Config{
			ID: id, Self: seat.String(), Store: s.messages, Logger: logger,
			Dial: dial, ElectionTimeout: c.ElectionTimeout, SessionLease: c.SessionLease, DiskReserve: reserve,
			Incarnation: incarnation(g, seat), Observe: observer,
			WhileLeading: func(ctx context.Context, leader *partition.Leader) { m.lead(ctx, r, leader, logger) },
		})
		if err == nil {
			r.group = r.partition.Group()
		}
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	close(r.opened)
	return r, nil
}

// lead runs the duties of a partition's leader.
func (m *member) lead(ctx context.Context, r *replica, leader *partition.Leader, logger hclog.Logger) {
	select {
	case <-r.opened:
	case <-ctx.Done():
		return
	}
	var duties sync.WaitGroup
	defer duties.Wait()
	duties.Go(func() { m.carrySettings(ctx, r) })
	forward.Run(ctx, leader, m.node, logger)
}

// machinery is what a partition and a bare group have in common.
type machinery interface {
	Failed() <-chan struct{}
	Err() error
	Close() error
}

// running returns the outermost part of the replica, which answers for the rest.
func (r *replica) running() machinery {
	if r.partition != nil {
		return r.partition
	}
	return r.group
}

// watch sends on failed, unless that is full, when the replica stops itself.
func (r *replica) watch(failed chan<- struct{}) {
	r.watcher.Go(func() {
		select {
		case <-r.running().Failed():
			select {
			case failed <- struct{}{}:
			default:
			}
		case <-r.closed:
		}
	})
}

func (r *replica) close() error {
	close(r.closed)
	r.watcher.Wait()
	if err := errors.Join(r.running().Close(), r.store.Close()); err != nil {
		return fmt.Errorf("%s: %w", groupName(r.id), err)
	}
	return nil
}
