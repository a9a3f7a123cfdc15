package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

// maxReleasing bounds the retirements under way in one partition.
const maxReleasing = 16

// releaseTask answers whether the partition has given the destination up.
var releaseTask = task[state.Delete, bool]{"release", func(ctx context.Context, _ *member, r *replica, d state.Delete) (bool, error) {
	err := r.partition.Delete(ctx, d)
	if errors.Is(err, partition.ErrNotEmpty) || errors.Is(err, partition.ErrPrepared) || errors.Is(err, partition.ErrStale) {
		return false, nil
	}
	return err == nil, err
}}

// retire ends the retirements in the catalog, a predecessor's too, while this node leads the metadata group.
func (m *member) retire(ctx context.Context, term *consensus.Term) {
	var workers sync.WaitGroup
	defer workers.Wait()
	slots := make(map[uint32]chan struct{}) // by partition, so that one without a leader holds up no other
	for seen := uint64(0); ; {
		c, changed := m.node.WatchCatalog()
		for d := range c.ChangedSince(seen) {
			if d.Retirement == nil {
				continue
			}
			if slots[d.Partition] == nil {
				slots[d.Partition] = make(chan struct{}, maxReleasing)
			}
			slot := slots[d.Partition]
			workers.Go(func() {
				select {
				case slot <- struct{}{}:
					defer func() { <-slot }()
				case <-ctx.Done():
				}
				for m.conclude(ctx, term, d) != nil {
					if !clock.Sleep(ctx, maxRoundPause) {
						return
					}
				}
			})
		}
		seen = c.Revision()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) conclude(ctx context.Context, term *consensus.Term, d *meta.Destination) error {
	r := d.Retirement
	released, err := releaseTask.on(ctx, m, d.Partition, state.Delete{Destination: d.Name, Version: r.Version, IfEmpty: r.IfEmpty})
	if err != nil {
		return err
	}
	m.editing.Lock()
	defer m.editing.Unlock()
	return m.propose(ctx, term, meta.Conclude{Destination: d.Name, Version: r.Version, Released: released})
}
