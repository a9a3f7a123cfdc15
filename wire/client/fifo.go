package client

import "slices"

// fifo is a queue that reuses its memory.
type fifo[T any] struct {
	slots []T
	head  int
}

func (q *fifo[T]) len() int   { return len(q.slots) - q.head }
func (q *fifo[T]) first() T   { return q.slots[q.head] }
func (q *fifo[T]) items() []T { return q.slots[q.head:] }

func (q *fifo[T]) push(item T) {
	if len(q.slots) == cap(q.slots) && q.head >= q.len() {
		q.slots, q.head = slices.Delete(q.slots, 0, q.head), 0
	}
	q.slots = append(q.slots, item)
}

func (q *fifo[T]) pop() T {
	var zero T
	item := q.first()
	q.slots[q.head] = zero
	q.head++
	return item
}

// prepend puts items before all the others.
func (q *fifo[T]) prepend(items []T) { q.slots, q.head = slices.Concat(items, q.items()), 0 }

// extract removes the items that match and returns them in order.
func (q *fifo[T]) extract(match func(T) bool) []T {
	var matched []T
	kept := slices.DeleteFunc(q.items(), func(item T) bool {
		if !match(item) {
			return false
		}
		matched = append(matched, item)
		return true
	})
	q.slots = q.slots[:q.head+len(kept)]
	return matched
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}
