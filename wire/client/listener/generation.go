package listener

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

// generation is a listener's workers and sessions, for as long as one connection lasts.
type generation struct {
	*Listener
	receiveCtx, handleCtx context.Context
	end                   context.CancelCauseFunc
	shared                *pooled // by its workers; nil with CacheNone
	goroutines            sync.WaitGroup

	workers []*worker
	spare   []spareSession // the most recently used is last
}

type spareSession struct {
	session
	since time.Time
}

// runGeneration reports whether it got as far as receiving, and why it ended.
func (l *Listener) runGeneration(r *run) (received bool, err error) {
	g := &generation{Listener: l, handleCtx: r.handleCtx}
	g.receiveCtx, g.end = context.WithCancelCause(r.receiveCtx)
	defer g.end(nil)
	var broken <-chan struct{}
	if l.config.Cache.keeps(CacheConnection) {
		if g.shared, err = l.pool.acquire(g.receiveCtx); err != nil {
			return false, err
		}
		defer l.pool.release(g.shared)
		broken = g.shared.Done()
	}
	first := g.newWorker()
	if err := first.open(); err != nil {
		first.keepOnly(CacheNone)
		return false, err
	}

	l.announce(EventReceiving, nil)
	l.mu.Lock()
	l.generation = g
	g.startWorker(first)
	g.scaleWorkers()
	l.mu.Unlock()
	if !closed(r.receiving) {
		close(r.receiving)
	}

	err = g.reapUntil(broken)
	l.mu.Lock()
	g.end(err) // under the lock, so that no worker is started from here on
	l.mu.Unlock()
	g.goroutines.Wait()
	g.closeSpare(time.Now())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.generation = nil
	return true, context.Cause(g.receiveCtx)
}

// reapUntil closes unused sessions until the generation ends or its connection breaks.
func (g *generation) reapUntil(broken <-chan struct{}) error {
	every := cmp.Or(g.config.SessionReapTime, g.container.reapTime)
	unused := cmp.Or(g.config.SessionUnusedTimeout, g.container.unusedTimeout)
	every, unused = cmp.Or(every, unused), cmp.Or(unused, every)
	var ticks <-chan time.Time
	if every > 0 && unused > 0 {
		ticks = time.Tick(every)
	}
	for {
		select {
		case now := <-ticks:
			g.closeSpare(now.Add(-unused))
		case <-broken:
			return g.shared.Err()
		case <-g.receiveCtx.Done():
			return nil
		}
	}
}

// closeSpare closes the sessions that have not been used after that time.
func (g *generation) closeSpare(limit time.Time) {
	g.mu.Lock()
	n := 0
	for n < len(g.spare) && !g.spare[n].since.After(limit) {
		n++
	}
	old := slices.Clone(g.spare[:n])
	g.spare = slices.Delete(g.spare, 0, n)
	g.mu.Unlock()
	closeQuietly(old...)
}

// takeSpare returns nil if there is none.
func (g *generation) takeSpare() session {
	g.mu.Lock()
	defer g.mu.Unlock()
	last := len(g.spare) - 1
	if last < 0 {
		return nil
	}
	spare := g.spare[last]
	g.spare = slices.Delete(g.spare, last, last+1)
	return spare.session
}

func (g *generation) newWorker() *worker {
	w := &worker{generation: g}
	w.accepting, w.stopAccepting = context.WithCancel(g.receiveCtx)
	return w
}

// The methods from here to scaleWorkers expect the lock to be held.

func (g *generation) startWorker(w *worker) {
	g.lastWorker++
	w.id = g.lastWorker
	g.workers = append(g.workers, w)
	g.goroutines.Go(w.run)
}

// activeWorkers returns the workers that have not been told to stop, oldest first.
func (g *generation) activeWorkers() []*worker {
	return slices.DeleteFunc(slices.Clone(g.workers), func(w *worker) bool { return w.accepting.Err() != nil })
}

// scaleWorkers brings the number of workers within its limits, and adds one if all are busy. Workers that are stopping
// count against the maximum until they have ended.
func (g *generation) scaleWorkers() {
	if g.receiveCtx.Err() != nil {
		return
	}
	least, most := g.minWorkers, cmp.Or(g.maxWorkers, g.minWorkers)
	active := g.activeWorkers()
	for _, w := range active[min(most, len(active)):] {
		w.stopAccepting()
	}
	wanted := least - len(active)
	if !slices.ContainsFunc(active, func(w *worker) bool { return !w.busy }) {
		wanted = max(wanted, 1)
	}
	for range min(wanted, most-len(g.workers)) {
		g.startWorker(g.newWorker())
	}
}

func (g *generation) consumerOptions() []client.ConsumerOption {
	c := &g.config
	prefetch, threshold := 0, 50
	// A consumer that is closed after each message has no use for prefetched ones.
	if c.Batch > 1 && g.settings.HandlerBatches && c.Cache.keeps(CacheConsumer) {
		prefetch = c.Batch
	}
	if c.ThrottleLowEqualsHigh {
		threshold = 100
	}
	options := []client.ConsumerOption{
		client.WithSelector(c.Selector), client.WithPrefetch(prefetch), client.WithPrefetchThreshold(threshold),
	}
	switch {
	case c.Durable && c.Shared:
		options = append(options, client.WithSharedDurableSubscription(c.Subscription))
	case c.Durable:
		options = append(options, client.WithDurableSubscription(c.Subscription))
	case c.Shared:
		options = append(options, client.WithSharedSubscription(c.Subscription))
	}
	if c.NoLocal {
		options = append(options, client.WithNoLocal())
	}
	return options
}

// sessionMode is never one that acknowledges before the handler runs, except
// for XA, where a worker receives only inside a branch.
func (g *generation) sessionMode() client.AckMode {
	switch g.config.transactions() {
	case TransactionsLocal:
		return client.Transacted
	case TransactionsXA:
		return client.AutoAck
	}
	return client.ClientAck
}
