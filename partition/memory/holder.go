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
}

// waiter is a call of Acquire that has to wait.
type waiter struct {
	holder  *Holder
	size    int64
	granted chan struct{}
}

// Holder returns a new holder, which has nothing.
func (b *Budget) Holder(p Purpose) *Holder { return &Holder{budget: b, purpose: p} }

// Held returns the bytes that were acquired and not released.
func (h *Holder) Held() int { return int(h.held.Load()) }

// Acquire waits until the holder may have size more bytes. If ctx ends first, it returns the cause.
func (h *Holder) Acquire(ctx context.Context, size int) error {
	if h.withinStep(int64(size)) {
		return nil
	}
	b, a := h.budget, &h.budget.accounts[h.purpose]
	b.mu.Lock()
	if h.try(int64(size)) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{holder: h, size: int64(size), granted: make(chan struct{})}
	place := a.waiters.PushBack(w)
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
	if ahead := held - h.charged.Load(); ahead == 0 || max(ahead, -ahead) < Step && held > 0 {
		return
	}
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.charge() < 0 {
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
		if held+size-h.charged.Load() >= Step {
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

// try grants a new request if it leaves what the oldest large one waits for.
func (h *Holder) try(size int64) bool {
	a, claimed := &h.budget.accounts[h.purpose], int64(0)
	for e := a.waiters.Front(); e != nil && claimed == 0; e = e.Next() {
		claimed = e.Value.(*waiter).claim()
	}
	if !h.take(size, claimed) {
		a.short.Notify()
		return false
	}
	return true
}

// take grants a request if the rules allow it. claimed is kept free for an older request.
func (h *Holder) take(size, claimed int64) bool {
	a, held := &h.budget.accounts[h.purpose], h.held.Load()
	left := h.budget.Free(h.purpose) - claimed - size
	switch {
	case left >= 0 && held <= a.weight*left:
	case held+size <= Small && a.light+size <= a.minimum/4:
	case held < Step && claimed == 0 && a.used.Load() < a.minimum:
	default:
		return false
	}
	h.held.Add(size)
	h.charge()
	return true
}

// claim is what later requests must leave free. A holder that has memory already waits for its own, and claims none.
func (w *waiter) claim() int64 {
	if w.holder.held.Load() >= Step {
		return 0
	}
	return w.size
}

// grant wakes the waiters whose requests now fit.
func (b *Budget) grant(p Purpose) {
	waiters, claimed := &b.accounts[p].waiters, int64(0)
	for e := waiters.Front(); e != nil; {
		w, next := e.Value.(*waiter), e.Next()
		if w.holder.withinStep(w.size) || w.holder.take(w.size, claimed) {
			waiters.Remove(e)
			close(w.granted)
		} else if claimed == 0 {
			claimed = w.claim()
		}
		e = next
	}
}
