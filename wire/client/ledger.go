package client

import "github.com/quoratemq/quorate/fsm/fifo"

// ledger is a map for entries that mostly leave in the order in which they came. Those
// pass through a queue and are never hashed. Only one that is overtaken, or searched for, is.
type ledger[K, V comparable] struct {
	older  map[K]V
	recent fifo.Queue[ledgerEntry[K, V]]
}

type ledgerEntry[K, V comparable] struct {
	key   K
	value V
}

func (l *ledger[K, V]) len() int { return len(l.older) + l.recent.Len() }

func (l *ledger[K, V]) put(key K, value V) {
	if len(l.older) > 0 {
		delete(l.older, key)
	}
	l.recent.Push(ledgerEntry[K, V]{key, value})
}

// take removes and returns the entry of a key that was put only once.
func (l *ledger[K, V]) take(key K) (value V, ok bool) {
	if value, ok = l.older[key]; ok {
		delete(l.older, key)
		return value, true
	}
	for l.recent.Len() > 0 {
		e := l.recent.Pop()
		if e.key == key {
			return e.value, true
		}
		l.index(e)
	}
	return value, false
}

// remove takes out this very entry, and reports whether it was there.
func (l *ledger[K, V]) remove(key K, value V) bool {
	if len(l.older) > 0 && l.older[key] == value {
		delete(l.older, key)
		return true
	}
	for l.recent.Len() > 0 {
		e := l.recent.Pop()
		if e.value == value && e.key == key {
			return true
		}
		l.index(e)
	}
	return false
}

// all returns every entry, the latest if a key has several. The caller may delete from the map.
func (l *ledger[K, V]) all() map[K]V {
	for l.recent.Len() > 0 {
		l.index(l.recent.Pop())
	}
	return l.older
}

func (l *ledger[K, V]) index(e ledgerEntry[K, V]) {
	if l.older == nil {
		l.older = make(map[K]V)
	}
	l.older[e.key] = e.value
}
