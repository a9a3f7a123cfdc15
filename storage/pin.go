package storage

import (
	"slices"
	"sync"
)

// Pin keeps bodies readable although later snapshots leave them out. It lives in
// memory only. ReadBody is for one goroutine; Close may come from any, and twice.
type Pin struct {
	store  *store
	index  uint64
	loader bulkLoader
}

// pins is the set of open Pins.
type pins struct {
	mu   sync.Mutex
	open []*Pin
}

// Pin keeps every body that is live at index, which the state machine must not
// have passed. The files that hold them stay as they are, and later ones are freed as usual.
func (r *Replica) Pin(index uint64) *Pin {
	p, set := &Pin{store: r.store, index: index}, &r.store.pins
	set.mu.Lock()
	defer set.mu.Unlock()
	set.open = append(set.open, p)
	return p
}

// ReadBody is Replica.ReadBody for refs in ascending order. It leaves the cache alone.
func (p *Pin) ReadBody(ref Ref) ([]byte, error) {
	body, err := p.store.readBody(ref, p.loader.load)
	return body, p.store.noteDamage(err)
}

// Close lets the bodies go.
func (p *Pin) Close() {
	set := &p.store.pins
	set.mu.Lock()
	set.open = slices.DeleteFunc(set.open, func(other *Pin) bool { return other == p })
	set.mu.Unlock()
	p.store.wakeReclaimer()
}

// spare removes the pinned files from a list. The reclaimer must call it after it has chosen its snapshots. A Pin is
// opened before any snapshot that is newer than it, so the reclaimer then cannot miss one that matters.
func (set *pins) spare(files []*dataFile) []*dataFile {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, p := range set.open {
		files = slices.DeleteFunc(files, func(f *dataFile) bool { return f.first <= p.index })
	}
	return files
}
