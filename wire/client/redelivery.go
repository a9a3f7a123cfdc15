package client

// The broker may deliver a message that the connection still has: after a
// reconnect, or after taking it back for lack of an acknowledgement. Two rules
// hold then. A confirmed acknowledgement leaves no copy to be received, and a
// failed one leaves no copy hidden.

// absorb reports whether m, which has just arrived, stays out of the buffer.
func (s *source) absorb(m *Message) bool {
	fresh, held := m.delivery, s.earlierCopy(m)
	switch {
	case held == nil || held.tx != nil && held.tx.givenUp:
	case held.link != fresh.link || held.acked && m.Redelivered:
		held.link, held.holder = fresh.link, fresh.holder
		if held.acked {
			held.withheld = m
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
		e.withheld = m
	}
	return true
}

// reveal passes on a withheld copy, which the broker takes for delivered.
func reveal(m *Message) {
	d := m.delivery
	switch c := d.holder; {
	case d.link.err != nil: // the broker has taken it back
	case c.released:
		d.link.redeliver([]*delivery{d}, true, nil)
	default:
		m.Redelivered = true
		if !c.source.replaceBuffered(m) {
			c.prefetch.push(m)
			c.changed.broadcast()
		}
	}
}
