package state

import "github.com/quoratemq/quorate/fsm/format"

const (
	// CleanupMillis is how much of a leader's monotonic time passes between sweeps.
	CleanupMillis = 30_000
	// RememberedCleanups is how long resends, commits and fences are remembered: an hour.
	RememberedCleanups = 120

	// temporarySweeps keeps an absent owner's temporary destinations for 30 to 60 s.
	temporarySweeps = 2
	// globalSweeps, ten minutes, bounds how long an XA transaction waits for its
	// prepare, and how long its outcome is remembered.
	globalSweeps = 20

	// timedPerEntry bounds the delays, the expiries and the deleted messages that one entry handles.
	timedPerEntry = 4096
)

// scheduled is a record that is on its way to a queue.
type scheduled struct {
	due    int64
	queue  QueueID
	record Record
}

func (m scheduled) key() key { return key{major: uint64(m.due), minor: uint64(m.record.SortKey)} }

// expiry indexes a ready record that has a time to live.
type expiry struct {
	at    int64
	queue QueueID
	place SortKey
}

func (e expiry) key() key { return key{major: uint64(e.at), minor: uint64(e.place)} }

// advance moves time forward, never back, and handles what has come due.
func (s *State) advance(now int64) {
	if now/hourMillis > s.now/hourMillis {
		s.closeHour(now)
	}
	s.now = max(s.now, now)
	s.clearDeleted()
	s.recoverOverdue()
	for range timedPerEntry {
		m, ok := s.schedule.first()
		if !ok || m.due > s.now {
			break
		}
		q := s.queues[m.queue]
		if s.takeScheduled(q, m); q.deleted {
			s.discardWaiting(q, m.record)
			continue
		}
		if m.record.Failures > 0 {
			s.observer.Requeued(q.id, m.record.SortKey)
		} else {
			// It joins the tail, behind the messages that became ready while it waited.
			m.record.SortKey = s.nextPlace(m.record)
		}
		s.makeReady(q, m.record)
	}
	for range timedPerEntry {
		e, ok := s.expiries.first()
		if !ok || e.at > s.now {
			break
		}
		q := s.queues[e.queue]
		r, _ := q.ready.get(e.place.key())
		s.expireIfDue(q, r)
	}
}

// mustWait reports whether a new message belongs in the schedule. One that is
// already due does if it would overtake others that advance has yet to reach.
func (s *State) mustWait(due int64) bool {
	if due > s.now {
		return true
	}
	first, ok := s.schedule.first()
	return ok && first.due <= due
}

// expireIfDue dead-letters a ready record whose time has run out.
func (s *State) expireIfDue(q *queue, r Record) bool {
	if r.Expires == 0 || r.Expires > s.now {
		return false
	}
	if s.takeReady(q, r); q.deleted {
		s.discardWaiting(q, r)
	} else {
		s.deadLetter(q, r, Expired)
	}
	return true
}

// NextDue returns the time at which an entry, even an empty one, would release, expire, recover or discard a message.
func (s *State) NextDue() (at int64, ok bool) {
	if s.clearing.count > 0 {
		return 0, true
	}
	if m, delayed := s.schedule.first(); delayed {
		at, ok = m.due, true
	}
	if e, expiring := s.expiries.first(); expiring && (!ok || e.at < at) {
		at, ok = e.at, true
	}
	if a, set := s.alarms.first(); set && (!ok || a.at < at) {
		at, ok = a.at, true
	}
	return at, ok
}

// NeedsCleanup reports whether anything is waiting to age.
func (s *State) NeedsCleanup() bool {
	for _, p := range s.policies {
		if p.keys.count > 0 {
			return true
		}
	}
	return len(s.jobs)+len(s.namesakes.former)+len(s.retired)+len(s.clients)+len(s.prepared)+len(s.decisions)+len(s.tombstones)+len(s.globals)+len(s.concluded) > 0
}

func (s *State) aged(since, sweeps uint64) bool { return s.sweeps-since >= sweeps }

func (s *State) sweep() {
	s.sweeps++
	if s.entryVersion >= format.V2 {
		s.forgetDeletedTemporaries()
	}
	s.sweepNames()
	for _, c := range sorted(s.clients) {
		s.sweepClient(c)
	}
	for _, p := range s.policies {
		p.forget(s.now, keysPerSweep)
	}
	s.sweepRetired()
	s.sweepJobs()
	for id, since := range s.tombstones {
		if s.aged(since, RememberedCleanups) {
			delete(s.tombstones, id)
		}
	}
	for xid, outcome := range s.concluded {
		if s.aged(outcome.at, RememberedCleanups) || !outcome.untold && s.aged(outcome.at, globalSweeps) {
			delete(s.concluded, xid)
		} else if outcome.committed && len(outcome.branches) > 0 {
			outcome.branches = s.unfinishedBranches(outcome)
			s.concluded[xid] = outcome
		}
	}
	for xid, g := range sorted(s.globals) {
		if !g.prepared && s.aged(g.since, globalSweeps) {
			s.conclude(xid, conclusion{untold: true}, driver{})
		}
	}
	if len(s.prepared)+len(s.decisions) > 0 {
		s.observer.WorkPending()
	}
}

// forgetDeletedTemporaries drops the send numbers of temporary destinations that have gone, or a
// responder would leave an hour's worth behind. A resend is then told that there is no such destination.
func (s *State) forgetDeletedTemporaries() {
	for _, c := range s.clients {
		for k := range c.windows {
			if s.missing(k.destination) {
				delete(c.windows, k)
				c.latest = nil
			}
		}
	}
}

func (s *State) sweepClient(c *client) {
	for k, w := range c.windows {
		if s.aged(w.usedAt, RememberedCleanups) {
			delete(c.windows, k)
			c.latest = nil
		}
	}
	for k, mark := range c.commits {
		if s.aged(mark.at, RememberedCleanups) {
			delete(c.commits, k)
		}
	}
	if c.conn == nil && s.aged(c.leftAt, temporarySweeps) {
		s.destroyTemporaries(c)
	}
	if c.conn == nil && s.aged(c.leftAt, RememberedCleanups) {
		delete(s.clients, c.id)
	}
}
