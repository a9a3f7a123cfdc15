// Package fifo holds a first-in, first-out queue that uses its memory again, where
// a slice that is cut at the front and appended to would allocate for ever.
//
// A Queue refers to nothing that has left it. It is not safe for concurrent use.
package fifo

import "slices"

// keptSlots is the most capacity that an emptied queue keeps, which bounds what a burst leaves behind.
const keptSlots = 2048

// Queue is empty as its zero value.
type Queue[T any] struct {
	slots []T
	head  int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.slots) - q.head }

// First returns the oldest item, which must exist.
func (q *Queue[T]) First() T { return q.slots[q.head] }

// Items returns the items in order. The slice is valid until the queue changes.
func (q *Queue[T]) Items() []T { return q.slots[q.head:] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if len(q.slots) == cap(q.slots) && q.head >= q.Len() {
		q.slots, q.head = slices.Delete(q.slots, 0, q.head), 0
	}
	q.slots = append(q.slots, item)
}

// Pop removes and returns the oldest item, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.slots[q.head]
	q.slots[q.head] = zero
	if q.head++; q.head == len(q.slots) {
		q.rewind()
	}
	return item
}

// Drop removes the n oldest items.
func (q *Queue[T]) Drop(n int) {
	clear(q.Items()[:n])
	if q.head += n; q.head == len(q.slots) {
		q.rewind()
	}
}

func (q *Queue[T]) rewind() {
	if q.slots, q.head = q.slots[:0], 0; cap(q.slots) > keptSlots {
		q.slots = nil
	}
}

// Prepend puts items before all the others.
func (q *Queue[T]) Prepend(items []T) { q.slots, q.head = slices.Concat(items, q.Items()), 0 }

// Extract removes the items that match and returns them in order.
func (q *Queue[T]) Extract(match func(T) bool) []T {
	var matched []T
	kept := slices.DeleteFunc(q.Items(), func(item T) bool {
		if !match(item) {
			return false
		}
		matched = append(matched, item)
		return true
	})
	q.slots = q.slots[:q.head+len(kept)]
	return matched
}
