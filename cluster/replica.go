package cluster

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/quoratemq/quorate/cluster/courier"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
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

// replica is this node's copy of the metadata group or of a partition.
type replica struct {
	placement meta.Partition
	store     store
	group     *consensus.Group
	partition *partition.Partition // nil for the metadata group
}

func (m *member) openReplica(placement meta.Partition, cacheBytes int64) (*replica, error) {
	c, name := &m.node.config, groupName(placement.ID)
	logger := c.Logger.Named(name)
	s, err := openStore(filepath.Join(c.DataDir, name), placement.ID, storage.Options{Logger: logger, CacheBytes: cacheBytes, ScrubInterval: c.ScrubInterval})
	if err != nil {
		return nil, err
	}
	r := &replica{placement: placement, store: s}
	dial := m.dialer(transport.Route{Channel: transport.Raft, Group: placement.ID})
	if placement.ID == metadataGroup {
		r.group, err = consensus.Open(consensus.Config{
			Self: m.node.ID(), Stores: s.Stores, Machine: m.catalog, Logger: logger,
			Dial: dial, ElectionTimeout: c.ElectionTimeout, Lead: m.leadMetadata,
		})
	} else {
		r.partition, err = partition.Open(partition.Config{
			ID: placement.ID, Self: m.node.ID(), Store: s.messages, Logger: logger,
			Dial: dial, ElectionTimeout: c.ElectionTimeout, SessionLease: c.SessionLease, DiskReserve: c.DiskReserve,
			Duties: func(ctx context.Context, leader *partition.Leader) { courier.Run(ctx, leader, m.node, logger) },
		})
		if err == nil {
			r.group = r.partition.Group()
		}
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return r, nil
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

func (r *replica) close() error { return errors.Join(r.running().Close(), r.store.Close()) }
