package catalog

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// changeWait is how long the leader holds an awaitChangeMethod. It answers before the caller gives up.
	changeWait = rpc.FirstAttemptTimeout * 3 / 4
	// maxReleasing bounds the retirements under way in one partition.
	maxReleasing = 16
)

var (
	confirmMethod     = rpc.MetadataMethod[rpc.None]{Name: "catalog.confirm"}
	createMethod      = rpc.MetadataMethod[createRequest]{Name: "catalog.create"}
	editMethod        = rpc.MetadataMethod[[]byte]{Name: "catalog.edit"} // an encoded meta.Command
	awaitChangeMethod = rpc.MetadataMethod[metacache.Position]{Name: "catalog.await-change", Unconfirmed: true}
	// releaseMethod returns whether the partition has given the destination up.
	releaseMethod = rpc.PartitionMethod[state.Delete, bool]{Name: "catalog.release"}
)

type createRequest struct {
	Destination message.Destination
	Always      bool // even if auto_create is off
}

// ServeLeader makes the node answer the calls of Resolvers and Editors while it leads the metadata group.
func (r *Resolver) ServeLeader(g *metagroup.Group) {
	metagroup.Handle(g, r.RPC, confirmMethod, func(ctx context.Context, l *metagroup.Leader, _ rpc.None) error { return l.Barrier(ctx) })
	metagroup.Handle(g, r.RPC, createMethod, func(ctx context.Context, l *metagroup.Leader, q createRequest) error {
		if len(q.Destination.Name) > message.MaxNameSize {
			return rpc.Refuse("the name is too long")
		}
		allowed := func() bool { return q.Always || r.Cache.Catalog().AutoCreate() }
		return l.Create(ctx, meta.CreateDestination{Destination: q.Destination, Limit: r.Limit}, allowed)
	})
	metagroup.Handle(g, r.RPC, editMethod, func(ctx context.Context, l *metagroup.Leader, encoded []byte) error {
		c, err := l.Decode(encoded)
		if err != nil {
			return err
		}
		return l.Edit(ctx, c)
	})
	metagroup.Handle(g, r.RPC, awaitChangeMethod, func(ctx context.Context, _ *metagroup.Leader, has metacache.Position) error {
		l, amended := r.Cache.WatchLayout()
		c, changed := r.Cache.WatchCatalog()
		if l.Version <= has.LayoutVersion && c.Revision() <= has.CatalogRevision {
			select {
			case <-amended:
			case <-changed:
			case <-ctx.Done():
			case <-time.After(changeWait):
			}
		}
		return nil
	})
}

// FinishRetirements runs on the metadata leader until ctx ends. For each destination that is being
// moved or deleted, it asks the partition to release it and commits the answer. That includes
// the retirements that an earlier leader began.
func FinishRetirements(ctx context.Context, l *metagroup.Leader, cache *metacache.Cache, e *rpc.Endpoint) {
	var workers sync.WaitGroup
	defer workers.Wait()
	limits := make(map[uint32]*semaphore.Weighted) // by partition, so that one without a leader holds up no other
	for seen := uint64(0); ; {
		c, changed := cache.WatchCatalog()
		for d := range c.ChangedSince(seen) {
			if d.Retirement == nil {
				continue
			}
			if limits[d.Partition] == nil {
				limits[d.Partition] = semaphore.NewWeighted(maxReleasing)
			}
			limit := limits[d.Partition]
			workers.Go(func() {
				if limit.Acquire(ctx, 1) != nil {
					return
				}
				defer limit.Release(1)
				for retire(ctx, l, e, d) != nil && clock.Sleep(ctx, time.Second) {
					continue
				}
			})
		}
		seen = c.Revision()
		if !watch.Wait(ctx, changed) {
			return
		}
	}
}

func retire(ctx context.Context, l *metagroup.Leader, e *rpc.Endpoint, d *meta.Destination) error {
	r := d.Retirement
	released, err := releaseMethod.Call(ctx, e, d.Partition, state.Delete{Destination: d.Name, Version: r.Version, IfEmpty: r.IfEmpty})
	if err != nil {
		return err
	}
	return l.Edit(ctx, meta.Conclude{Destination: d.Name, Version: r.Version, Released: released})
}
