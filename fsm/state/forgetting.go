package state

import (
	"maps"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// A partition remembers absent clients, send windows and commits for RememberedCleanups. A client that reconnects in a
// loop, or sends to ever new names, can make a great many. Then the oldest go early, and for as long as one of those
// could be asked about, the partition answers that it does not know. It never takes a missing record for a "no".

const (
	// maxRemembered is how many of those records a cleanup leaves, beyond those that are younger than minRememberedCleanups.
	maxRemembered = 1 << 18
	// minRememberedCleanups is 60 to 90 s, which is enough for an ordinary reconnect.
	minRememberedCleanups = 3
)

// forgetting says when send windows or commits were last forgotten early.
type forgetting struct {
	cleanup uint64 // zero if that no longer matters
	// before is a time, in epoch milliseconds, that is later than the last use of any of them.
	before int64
}

func (f forgetting) some() bool { return f.cleanup > 0 }

func codeForgotten(s *State, f *codec.Coder) {
	f.Fields(&s.Clients.forgot.cleanup, codec.Uint(&s.Clients.forgot.before))
}

// ForgottenBefore decodes the data of a Verify's NoTransaction. That says nothing of a transaction that began
// before this time, in epoch milliseconds.
func (r Result) ForgottenBefore() int64 {
	if r.Status != NoTransaction || len(r.Data) == 0 {
		return 0
	}
	return codec.NewReader(r.Data).Int()
}

// retention returns for how many cleanups there is room to remember records.
func (cl *Clients) retention() uint64 {
	if cl.env.version < format.V2 {
		return RememberedCleanups
	}
	var byAge [RememberedCleanups + 1]int
	count := func(since uint64) { byAge[min(cl.env.cleanups-since, RememberedCleanups)]++ }
	for _, c := range cl.byID {
		if c.conn == nil {
			count(c.leftAt)
		}
		for _, w := range c.windows {
			count(w.usedAt)
		}
		for _, m := range c.commits {
			count(m.at)
		}
	}
	records := 0
	for age, n := range byAge {
		if records += n; records > maxRemembered {
			return max(uint64(age), minRememberedCleanups)
		}
	}
	return RememberedCleanups
}

func (cl *Clients) cleanup() {
	if cl.env.cleanups%RememberedCleanups == 0 {
		cl.producers.age()
	}
	if cl.env.aged(cl.forgot.cleanup, RememberedCleanups) {
		cl.forgot = forgetting{}
	}
	for _, c := range cl.byID {
		c.latest = nil
		// The send numbers of a deleted temporary destination go at once, or a client that answers requests would leave
		// an hour's worth behind. A resend is then told that there is no such destination.
		maps.DeleteFunc(c.windows, func(k windowKey, _ *sendWindow) bool {
			return cl.env.version >= format.V2 && cl.temporaries.missing(k.destination)
		})
	}
	retention := cl.retention()
	forgets := func(since uint64) bool {
		if cl.env.aged(since, retention) && !cl.env.aged(since, RememberedCleanups) {
			// One interval is lost to rounding, and another allows for the difference between the nodes' clocks.
			cl.forgot = forgetting{cleanup: cl.env.cleanups, before: max(cl.forgot.before, cl.env.now-int64(retention-2)*CleanupMillis)}
		}
		return cl.env.aged(since, retention)
	}
	gone := map[uint64]*client{} // only these need an order
	for _, c := range cl.byID {
		maps.DeleteFunc(c.windows, func(_ windowKey, w *sendWindow) bool { return forgets(w.usedAt) })
		maps.DeleteFunc(c.commits, func(_ slotKey, m commitMark) bool { return forgets(m.at) })
		if c.conn == nil && (len(c.temporaries) > 0 && cl.env.aged(c.leftAt, temporaryCleanups) || cl.env.aged(c.leftAt, retention)) {
			gone[c.id] = c
		}
	}
	for _, c := range sorted(gone) {
		if cl.destroyTemporaries(c); len(c.temporaries) == 0 && cl.env.aged(c.leftAt, retention) {
			delete(cl.byID, c.id)
		}
	}
}
