package client

// The broker may deliver a message that the connection still has: after a reconnect, or after it took the message back
// for lack of an acknowledgement. Two rules hold then. After a confirmed acknowledgement, the application receives no
// other copy. After a failed one, it does receive the copy.

// deduplicate merges m, which has just arrived, with any earlier copy. It reports whether m must stay out of the
// buffer.
func (s *source) deduplicate(m *Message) bool {
	fresh, held := m.delivery, s.earlierCopy(m)
	switch {
	case held == nil || held.tx != nil && held.tx.abandoned:
	case held.socket != fresh.socket || held.acked && m.Redelivered:
		held.socket, held.deliveredBy = fresh.socket, fresh.deliveredBy
		if held.acked {
			held.hiddenCopy = m
		}
		return true
	case m.Redelivered && held.serial != 0:
		fresh.earlier = held
	}
	return m.Redelivered && s.replaceBuffered(m)
}

// replaceBuffered removes an older copy of m that nobody has received yet, and
// reports whether m has taken its place.
func (s *source) replaceBuffered(m *Message) bool {
	for _, c := range s.consumers {
		old := c.prefetch.find(m.ID)
		switch {
		case old == nil:
		case c == m.delivery.consumer:
			s.forget(old.delivery)
			c.prefetch.bytes += m.delivery.size - old.delivery.size
			*old = *m
			return true
		default:
			c.discard(func(other *Message) bool { return other == old })
			c.refill()
		}
	}
	return false
}

// superseded reports whether m, which is next to be received, must not be because
// the application is acknowledging an earlier copy, or has.
func superseded(m *Message) bool {
	e := m.delivery.earlier
	m.delivery.earlier = nil
	if e == nil || !e.acked || e.err != nil {
		return false
	}
	if !e.done {
		e.hiddenCopy = m
	}
	return true
}

// restoreHiddenCopy gives a hidden copy to the application, or returns it to the broker, which counts it as delivered.
func restoreHiddenCopy(m *Message) {
	d := m.delivery
	switch c := d.deliveredBy; {
	case d.socket.err != nil: // the broker has taken it back
	case c.released:
		d.socket.redeliver([]*delivery{d}, true, nil)
	default:
		m.Redelivered = true
		if !c.source.replaceBuffered(m) {
			c.prefetch.push(m)
			c.changed.Notify()
		}
	}
}
