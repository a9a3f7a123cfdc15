// Package roster keeps a front end's connections and goroutines, so that closing it ends them all.
package roster

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Roster holds connections of type C while they are served. Its methods are safe for concurrent use.
type Roster[C comparable] struct {
	closing context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	connections map[C]struct{}
}

// New returns an empty Roster, and a context that ends when Close is called.
func New[C comparable]() (*Roster[C], context.Context) {
	r := &Roster[C]{connections: make(map[C]struct{})}
	r.closing, r.cancel = context.WithCancel(context.Background())
	return r, r.closing
}

// Go starts work that ends with the context. Close waits for it, and must come later.
func (r *Roster[C]) Go(work func()) { r.running.Go(work) }

// Serve lists c for as long as serve runs. After Close it does nothing.
func (r *Roster[C]) Serve(c C, serve func()) {
	r.mu.Lock()
	if r.closing.Err() != nil {
		r.mu.Unlock()
		return
	}
	r.running.Add(1)
	r.connections[c] = struct{}{}
	r.mu.Unlock()

	defer r.running.Done()
	serve()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.connections, c)
}

// All returns the connections that are being served.
func (r *Roster[C]) All() []C {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.connections))
}

// Close admits no more connections, dismisses each that is left, and waits for all to end.
func (r *Roster[C]) Close(dismiss func(C)) {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	for _, c := range r.All() {
		dismiss(c)
	}
	r.running.Wait()
}
