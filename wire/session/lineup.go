package session

import "github.com/quoratemq/quorate/fsm/message"

// lineup is a set of holdings. Clients mostly settle them in the order of delivery, so they
// wait in a list, and only those that a search passes are indexed. All of those are older than the list.
type lineup struct {
	indexed     twins
	first, last *holding
}

func (l *lineup) empty() bool { return l.first == nil && len(l.indexed) == 0 }

func (l *lineup) add(h *holding) {
	if l.first == nil {
		l.first = h
	} else {
		l.last.next = h
	}
	l.last = h
}

// find returns the oldest holding with an ID, or nil.
func (l *lineup) find(id message.ID) *holding {
	if len(l.indexed) > 0 {
		if h := l.indexed[id]; h != nil {
			return h
		}
	}
	for l.first != nil && l.first.id != id {
		l.indexed.add(l.pop())
	}
	return l.first
}

// remove is for a holding that is in l.
func (l *lineup) remove(h *holding) {
	if h.previous != nil {
		l.indexed.remove(h)
		return
	}
	for passed := l.pop(); passed != h; passed = l.pop() {
		l.indexed.add(passed)
	}
}

func (l *lineup) pop() *holding {
	h := l.first
	if l.first, h.next = h.next, nil; l.first == nil {
		l.last = nil
	}
	return h
}

func (l *lineup) indexAll() twins {
	for l.first != nil {
		l.indexed.add(l.pop())
	}
	return l.indexed
}

// each reports whether yield took every holding.
func (l *lineup) each(yield func(*holding) bool) bool {
	for _, h := range l.indexed {
		for ; h != nil; h = l.indexed.after(h) {
			if !yield(h) {
				return false
			}
		}
	}
	for h := l.first; h != nil; h = h.next {
		if !yield(h) {
			return false
		}
	}
	return true
}

// twins holds, for each message ID, the oldest of a ring of holdings. Clients
// choose IDs, so any number of messages can have the same.
type twins map[message.ID]*holding

func (t *twins) add(h *holding) {
	if oldest := (*t)[h.id]; oldest != nil {
		h.previous, h.next = oldest.previous, oldest
		h.previous.next, oldest.previous = h, h
		return
	}
	if *t == nil {
		*t = twins{}
	}
	h.previous, h.next, (*t)[h.id] = h, h, h
}

func (t *twins) remove(h *holding) {
	if h.next == h {
		delete(*t, h.id)
	} else if (*t)[h.id] == h {
		(*t)[h.id] = h.next
	}
	h.previous.next, h.next.previous = h.next, h.previous
	h.previous, h.next = nil, nil
}

// after returns the twin that follows h, or nil.
func (t *twins) after(h *holding) *holding {
	if h == nil || h.next == h || h.next == (*t)[h.id] {
		return nil
	}
	return h.next
}
