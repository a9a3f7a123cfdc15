package client

import "github.com/quoratemq/quorate/fsm/fifo"

// fifoMap is a map for entries that are mostly removed in the order in which they were added. Those pass through a
// queue and are never hashed. An entry moves to the real map only when a later one is removed first, or when all is
// called.
type fifoMap[K, V comparable] struct {
	older  map[K]V
	recent fifo.Queue[fifoMapEntry[K, V]]
}

type fifoMapEntry[K, V comparable] struct {
	key   K
	value V
}

func (m *fifoMap[K, V]) len() int { return len(m.older) + m.recent.Len() }

func (m *fifoMap[K, V]) put(key K, value V) {
	if len(m.older) > 0 {
		delete(m.older, key)
	}
	m.recent.Push(fifoMapEntry[K, V]{key, value})
}

// take removes and returns the entry of a key that was put only once.
func (m *fifoMap[K, V]) take(key K) (V, bool) { return m.takeIf(key, func(V) bool { return true }) }

// remove takes out this very entry, and reports whether it was there.
func (m *fifoMap[K, V]) remove(key K, value V) bool {
	_, ok := m.takeIf(key, func(other V) bool { return other == value })
	return ok
}

func (m *fifoMap[K, V]) takeIf(key K, match func(V) bool) (none V, ok bool) {
	if value, ok := m.older[key]; ok && match(value) {
		delete(m.older, key)
		return value, true
	}
	for m.recent.Len() > 0 {
		e := m.recent.Pop()
		if e.key == key && match(e.value) {
			return e.value, true
		}
		m.index(e)
	}
	return none, false
}

// all returns every entry, the latest if a key has several. The caller may delete from the map.
func (m *fifoMap[K, V]) all() map[K]V {
	for m.recent.Len() > 0 {
		m.index(m.recent.Pop())
	}
	return m.older
}

func (m *fifoMap[K, V]) index(e fifoMapEntry[K, V]) {
	if m.older == nil {
		m.older = make(map[K]V)
	}
	m.older[e.key] = e.value
}
