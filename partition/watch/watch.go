// Package watch lets any number of goroutines wait for a change.
//
// Invariant: a waiter that takes the channel before it reads the state misses
// no change. The zero Signal and the zero Value are ready to use, and a change
// costs no allocation or lock while nobody waits.
package watch

import (
	"context"
	"sync"
	"sync/atomic"
)

// Signal wakes all who wait for it.
type Signal struct {
	mu      sync.Mutex
	changed chan struct{}
	// awaited is whether changed is set. It spares Notify the lock while nobody waits.
	awaited atomic.Bool
}

// Next returns a channel that the next Notify closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
		s.awaited.Store(true)
	}
	return s.changed
}

// Notify wakes the waiters. It never blocks.
func (s *Signal) Notify() {
	if !s.awaited.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
		s.awaited.Store(false)
	}
}

// Await checks done now and after each Notify, until it holds or ctx ends.
func (s *Signal) Await(ctx context.Context, done func() bool) error {
	for {
		changed := s.Next()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Offer sends v, unless the channel is full.
func Offer[T any](ch chan<- T, v T) {
	select {
	case ch <- v:
	default:
	}
}

// Wake wakes the one goroutine that receives from a channel with a buffer of one. It never blocks.
func Wake(ch chan<- struct{}) { Offer(ch, struct{}{}) }

// Value holds a value that is replaced as a whole, never modified.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed Signal
}

// Get returns the value, and a channel that the next Set closes.
func (v *Value[T]) Get() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value, v.changed.Next()
}

// Set replaces the value and wakes the waiters.
func (v *Value[T]) Set(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value = value
	v.changed.Notify()
}
