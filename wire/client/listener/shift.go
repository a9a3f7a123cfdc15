package listener

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

// shift is a listener's workers and sessions, for as long as one connection lasts.
type shift struct {
	*Listener
	intake, work context.Context
	end          context.CancelCauseFunc
	shared       *pooled // by its workers; nil with CacheNone
	goroutines   sync.WaitGroup

	workers  []*worker
	handling int            // workers that have a message
	spare    []spareSession // the most recently used is last
}

type spareSession struct {
	session
	since time.Time
}

// runShift reports whether it got as far as receiving, and why it ended.
func (l *Listener) runShift(r *run) (received bool, err error) {
	s := &shift{Listener: l, work: r.work}
	s.intake, s.end = context.WithCancelCause(r.intake)
	defer s.end(nil)
	var broken <-chan struct{}
	if l.config.Cache.keeps(CacheConnection) {
		if s.shared, err = l.pool.acquire(s.intake); err != nil {
			return false, err
		}
		defer l.pool.release(s.shared)
		broken = s.shared.Done()
	}
	first := s.newWorker()
	if err := first.open(); err != nil {
		first.keepOnly(CacheNone)
		return false, err
	}

	l.announce(EventReceiving, nil)
	l.mu.Lock()
	l.shift = s
	s.hire(first)
	s.staff()
	l.mu.Unlock()
	if !closed(r.receiving) {
		close(r.receiving)
	}

	err = s.reapUntil(broken)
	l.mu.Lock()
	s.end(err) // under the lock, so that nobody is hired from here on
	l.mu.Unlock()
	s.goroutines.Wait()
	s.closeSpare(time.Now())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shift = nil
	return true, context.Cause(s.intake)
}

// reapUntil closes unused sessions until the shift is over or its connection broken.
func (s *shift) reapUntil(broken <-chan struct{}) error {
	every := cmp.Or(s.config.SessionReapTime, s.container.reapTime)
	unused := cmp.Or(s.config.SessionUnusedTimeout, s.container.unusedTimeout)
	every, unused = cmp.Or(every, unused), cmp.Or(unused, every)
	var ticks <-chan time.Time
	if every > 0 && unused > 0 {
		ticks = time.Tick(every)
	}
	for {
		select {
		case now := <-ticks:
			s.closeSpare(now.Add(-unused))
		case <-broken:
			return s.shared.Err()
		case <-s.intake.Done():
			return nil
		}
	}
}

// closeSpare closes the sessions that have not been used after that time.
func (s *shift) closeSpare(limit time.Time) {
	s.mu.Lock()
	n := 0
	for n < len(s.spare) && !s.spare[n].since.After(limit) {
		n++
	}
	old := slices.Clone(s.spare[:n])
	s.spare = slices.Delete(s.spare, 0, n)
	s.mu.Unlock()
	for _, spare := range old {
		letGo(spare)
	}
}

// takeSpare returns nil if there is none.
func (s *shift) takeSpare() session {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.spare) - 1
	if last < 0 {
		return nil
	}
	spare := s.spare[last]
	s.spare = slices.Delete(s.spare, last, last+1)
	return spare.session
}

func (s *shift) newWorker() *worker {
	w := &worker{shift: s}
	w.employed, w.dismiss = context.WithCancel(s.intake)
	return w
}

// The methods from here to staff expect the lock to be held.

func (s *shift) hire(w *worker) {
	s.lastWorker++
	w.id = s.lastWorker
	s.workers = append(s.workers, w)
	s.goroutines.Go(w.run)
}

// staying returns the workers that have not been dismissed, oldest first.
func (s *shift) staying() []*worker {
	return slices.DeleteFunc(slices.Clone(s.workers), func(w *worker) bool { return w.employed.Err() != nil })
}

// staff brings the number of workers within its limits, and adds one if all are
// busy. Dismissed workers count against the maximum until they have gone.
func (s *shift) staff() {
	if s.intake.Err() != nil {
		return
	}
	least, most := s.minWorkers, cmp.Or(s.maxWorkers, s.minWorkers)
	staying := s.staying()
	for _, w := range staying[min(most, len(staying)):] {
		w.dismiss()
	}
	wanted := least - len(staying)
	if !slices.ContainsFunc(staying, func(w *worker) bool { return !w.busy }) {
		wanted = max(wanted, 1)
	}
	for range min(wanted, most-len(s.workers)) {
		s.hire(s.newWorker())
	}
}

func (s *shift) consumerOptions() []client.ConsumerOption {
	c := &s.config
	prefetch, threshold := 0, 50
	// A consumer that lasts for one message would fetch the others in vain.
	if c.Batch > 1 && s.settings.HandlerBatches && c.Cache.keeps(CacheConsumer) {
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
func (s *shift) sessionMode() client.AckMode {
	switch s.config.transactions() {
	case TransactionsLocal:
		return client.Transacted
	case TransactionsXA:
		return client.AutoAck
	}
	return client.ClientAck
}
