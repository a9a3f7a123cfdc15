// Package slab pools the buffers into which small messages are copied, one behind another. Allocating
// memory for each message would cost more than everything else that a send does.
//
// A Pool is safe for concurrent use. A Slab is not: its owner locks it.
package slab

import (
	"math/bits"
	"sync"
)

// Slab is a buffer that several messages share.
type Slab[T any] struct {
	// Bytes is appended to, within its capacity.
	Bytes []byte
	// Users counts the messages that may still be read. The owner returns the slab when it falls to zero.
	Users int
	// Extra is for the owner. It stays with the slab in the pool.
	Extra T
}

// Pool keeps unused slabs by size class. The zero value is ready to use.
type Pool[T any] struct{ classes [bits.UintSize]sync.Pool }

// Get returns an empty slab whose capacity is size, rounded up to a power of two.
func (p *Pool[T]) Get(size int) *Slab[T] {
	class := bits.Len(uint(size - 1))
	if s, ok := p.classes[class].Get().(*Slab[T]); ok {
		return s
	}
	return &Slab[T]{Bytes: make([]byte, 0, 1<<class)}
}

// Put takes back a slab that has no users.
func (p *Pool[T]) Put(s *Slab[T]) {
	s.Bytes = s.Bytes[:0]
	p.classes[bits.Len(uint(cap(s.Bytes)-1))].Put(s)
}
