package session

import (
	"context"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/state"
)

// maxWastedBytes bounds what a transaction writes to the log in attempts that find a destination full.
const maxWastedBytes = 64 << 20

// reservation holds a transaction back, for a bounded time, while a destination that blocks has no capacity
// for its sends. Free capacity is announced to every waiting producer, so another may take it first.
// The sends therefore go ahead of the commit, which reserves it, and go again if they lose.
type reservation struct {
	tx     *Transaction
	pipe   *pipeline
	serial uint64
}

func (tx *Transaction) reserve(ctx context.Context) {
	r, partitions := reservation{tx: tx, pipe: tx.all.pipe}, []uint32(nil)
	r.pipe.locked(func() {
		tx.all.access.review()
		for _, l := range tx.loads {
			if l.blocks() && tx.ahead == nil {
				partitions = append(partitions, l.partition)
			}
		}
		if len(partitions) > 0 {
			tx.ahead, r.serial = map[uint32]int{}, tx.serial
		}
	})
	if len(partitions) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, r.pipe.node.capacityTimeout)
	defer cancel()
	// In order, or two transactions could each hold the capacity that the other waits for.
	slices.Sort(partitions)
	for _, partition := range slices.Compact(partitions) {
		// It waits first if other sends are blocked, so as not to overtake them, or if there will be only one attempt.
		var waitFirst bool
		if r.step(func() { waitFirst = tx.all.blocked.any() || !r.canWaitFor(partition) }); waitFirst {
			r.awaitCapacity(ctx, partition)
		}
		for wasted := 0; wasted < maxWastedBytes && ctx.Err() == nil; {
			refused := r.sendAhead(ctx, partition)
			if wasted += refused; refused == 0 {
				break
			}
			r.awaitCapacity(ctx, partition)
		}
	}
}

// step takes the lock for a step, which it leaves out if the work has been submitted, discarded or doomed meanwhile.
func (r reservation) step(step func()) {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	if r.tx.ahead != nil && r.tx.serial == r.serial && r.tx.doomed == nil {
		step()
	}
}

// canWaitFor reports whether waiting cures any lack of capacity in a partition.
func (r reservation) canWaitFor(partition uint32) bool {
	for _, l := range r.tx.loads {
		depth, bytes := uint64(l.settings.MaxDepth), uint64(l.settings.MaxBytes)
		neverFits := depth > 0 && l.messages > depth || bytes > 0 && l.bytes > bytes
		if l.partition == partition && (neverFits || l.rejects()) {
			return false
		}
	}
	return true
}

// sendAhead submits the sends to a partition. If one finds its destination full, it withdraws them all and returns their size.
func (r reservation) sendAhead(ctx context.Context, partition uint32) (refused int) {
	unanswered, full := 0, false
	count := func(result state.Result) {
		full = full || result.Status == state.Full
		if unanswered--; unanswered == 0 {
			r.pipe.changed.Notify()
		}
	}
	r.step(func() {
		if commands := r.tx.sends[partition]; r.canWaitFor(partition) {
			unanswered, r.tx.ahead[partition] = len(commands), len(commands)
			for _, command := range commands {
				r.pipe.submitEncoded(partition, submission{then: count}, command)
			}
		}
	})
	_ = r.pipe.until(ctx, func() bool { return unanswered == 0 }) // the commit then finds out
	r.step(func() {
		if full {
			// The partition has doomed its share, so this only drops that.
			r.pipe.submit(partition, &state.Prepare{Serial: r.serial, Coordinator: partition}, nil)
			delete(r.tx.ahead, partition)
			refused = sizeOf(r.tx.sends[partition])
		}
	})
	return refused
}

// awaitCapacity waits among the blocked sends until each of the transaction's destinations in a partition has had capacity.
func (r reservation) awaitCapacity(ctx context.Context, partition uint32) {
	waiting, cancel := false, func() {}
	r.step(func() {
		loads := slices.DeleteFunc(slices.Collect(maps.Values(r.tx.loads)), func(l *load) bool { return l.partition != partition || !l.blocks() })
		waiting = true
		cancel = r.tx.all.blocked.awaitCapacity(loads, func(bool, error) {
			waiting = false
			r.pipe.changed.Notify()
		})
	})
	_ = r.pipe.until(ctx, func() bool { return !waiting }) // the commit then finds out
	r.pipe.locked(cancel)
}
