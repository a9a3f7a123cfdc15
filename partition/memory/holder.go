package memory

import (
	"context"
	"sync/atomic"
)

// Holder counts the bytes that one party, such as a connection or a partition, has for one purpose.
// It needs no closing, but all that was acquired must be released. Its methods are safe for concurrent use.
type Holder struct {
	budget  *Budget
	purpose Purpose
	held    atomic.Int64
	// charged is what the budget last heard of held. It changes under the budget's lock.
	charged atomic.Int64
	// waiting counts its waiters, which are served in order. It too changes under the lock.
	waiting atomic.Int32
	lasting bool
	// refusedIn is the last round of grant in which one of its waiters was refused. The lock guards it.
	refusedIn uint64
}

// waiter is a call of Acquire that has to wait.
type waiter struct {
	holder  *Holder
	size    int64
	granted chan struct{}
}

// Holder returns a new holder, which has nothing.
func (b *Budget) Holder(p Purpose) *Holder { return &Holder{budget: b, purpose: p} }

// LastingHolder is Holder for a party that may keep its memory for ever, as the sends to a full queue do.
func (b *Budget) LastingHolder(p Purpose) *Holder {
	return &Holder{budget: b, purpose: p, lasting: true}
}

// Wanted reports whether anyone waits who could use what the holder has.
func (h *Holder) Wanted() bool {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.waiting.Load() > 0 || h.budget.accounts[h.purpose].claimed() > 0
}

// Held returns the bytes that were acquired and not released.
func (h *Holder) Held() int { return int(h.held.Load()) }

// Acquire waits until the holder may have size more bytes. If ctx ends first, it returns the cause.
func (h *Holder) Acquire(ctx context.Context, size int) error {
	if h.withinStep(int64(size)) {
		return nil
	}
	b, a := h.budget, &h.budget.accounts[h.purpose]
	b.mu.Lock()
	held := h.held.Load()
	if h.try(int64(size)) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{holder: h, size: int64(size), granted: make(chan struct{})}
	place := a.waiters.PushBack(w)
	if h.waiting.Add(1); h.held.Load() < held {
		b.grant(h.purpose) // a release that takes no lock may have missed this waiter
	}
	b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	default:
		a.waiters.Remove(place)
		h.waiting.Add(-1)
		b.grant(h.purpose) // others may have waited behind it
		return context.Cause(ctx)
	}
}

// TryAcquire is Acquire for a caller that cannot wait. It reports whether the holder got the bytes.
func (h *Holder) TryAcquire(size int) bool {
	if h.withinStep(int64(size)) {
		return true
	}
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.try(int64(size))
}

// Force counts bytes that exist already, or whose number something else bounds. Others then get less.
func (h *Holder) Force(size int) { h.change(int64(size)) }

// Release gives bytes back, in any portions.
func (h *Holder) Release(size int) { h.change(-int64(size)) }

func (h *Holder) change(by int64) {
	held := h.held.Add(by)
	// A holder with less than a Step gets more easily, so its own waiters must hear of even the smallest release.
	wakes := held < Step && by < 0 && h.waiting.Load() > 0
	if ahead := held - h.charged.Load(); !wakes && (ahead == 0 || max(ahead, -ahead) < Step && held > 0) {
		return
	}
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.charge() < 0 || wakes {
		for p := range Purposes {
			b.grant((h.purpose + p) % Purposes)
		}
		b.freed.Notify()
	}
}

// withinStep takes size bytes if the budget need not hear of them.
func (h *Holder) withinStep(size int64) bool {
	for {
		held := h.held.Load()
		if held+size-h.charged.Load() >= Step || held+size >= Step && h.waiting.Load() > 0 {
			return false
		}
		if h.held.CompareAndSwap(held, held+size) {
			return true
		}
	}
}

// The methods below need the budget's lock.

// charge tells the budget what the holder has, and returns the change.
func (h *Holder) charge() (change int64) {
	a := &h.budget.accounts[h.purpose]
	// A release that read the earlier value of charged may have left without the lock, so look again.
	for held := h.held.Load(); held != h.charged.Load(); {
		before := h.charged.Swap(held)
		a.light += lightPart(held) - lightPart(before)
		if h.lasting {
			a.lasting += held - before
		}
		h.budget.add(h.purpose, held-before)
		change += held - before
		if h.held.Load() == 0 {
			held = 0
		}
	}
	return change
}

func lightPart(held int64) int64 {
	if held > Small {
		return 0
	}
	return held
}

// try grants a new request, unless older ones need the memory.
func (h *Holder) try(size int64) bool {
	a := &h.budget.accounts[h.purpose]
	if !h.take(size, a.claimed(), h.waiting.Load() > 0) {
		a.short.Notify()
		return false
	}
	return true
}

// take grants a request if the rules allow it. claimed is kept free for an older
// request, and behind says that an older one of the same holder waits.
func (h *Holder) take(size, claimed int64, behind bool) bool {
	a, held := &h.budget.accounts[h.purpose], h.held.Load()
	free := h.budget.Free(h.purpose) - claimed
	switch {
	case held+size < Step, held+size <= Small && a.light+size <= a.minimum/4:
	case behind || !h.leavesEnough(size):
		return false
	case size <= free && held <= a.weight*(free-size):
	case held < Step && claimed == 0 && (a.used.Load() < a.minimum || free >= a.cap/4):
	default:
		return false
	}
	h.held.Add(size)
	h.charge()
	return true
}

// leavesEnough applies the rule for lasting holders. Together they have at most five eighths of what their
// purpose can get, and they share that part as all holders share the whole.
func (h *Holder) leavesEnough(size int64) bool {
	a, held := &h.budget.accounts[h.purpose], h.held.Load()
	if !h.lasting || a.lasting < Step {
		return true
	}
	free := h.budget.Free(h.purpose)
	room := min((a.used.Load()+free)/8*5-a.lasting, free-a.cap/8)
	if held < Step {
		return min(size, a.cap/4) <= room
	}
	return held <= room-size
}

// claim is what later requests must leave free. A request has no claim if others' releases would not be enough for it.
func (w *waiter) claim() int64 {
	if w.holder.held.Load() >= Step || !w.holder.leavesEnough(w.size) {
		return 0
	}
	return w.size
}

// claimed returns the oldest claim, or zero.
func (a *account) claimed() (size int64) {
	for e := a.waiters.Front(); e != nil && size == 0; e = e.Next() {
		size = e.Value.(*waiter).claim()
	}
	return size
}

// grant wakes the waiters whose requests now fit.
func (b *Budget) grant(p Purpose) {
	b.round++
	waiters, claimed := &b.accounts[p].waiters, int64(0)
	for e := waiters.Front(); e != nil; {
		w, next := e.Value.(*waiter), e.Next()
		if h := w.holder; h.take(w.size, claimed, h.refusedIn == b.round) {
			waiters.Remove(e)
			h.waiting.Add(-1)
			close(w.granted)
		} else if h.refusedIn = b.round; claimed == 0 {
			claimed = w.claim()
		}
		e = next
	}
}
