package state

import "math"

// Editor makes the changes that turn the state of a stopped cluster into the first state of a new one. They are not in
// any log, so they are never made to a running replica. Package recovery decides on them.
type Editor struct{ s *State }

// Offline returns the editor of a state.
func Offline(s *State) Editor {
	e := Editor{s}
	e.settleAll()
	return e
}

// settleAll does what later entries would, since there are none.
func (e Editor) settleAll() { e.s.store.settleSome(math.MaxInt) }

// EndSessions ends every session, and forgets the clients and their temporary destinations.
func (e Editor) EndSessions() {
	cl := e.s.Clients
	for _, id := range cl.Sessions() {
		cl.endSession(id)
	}
	for _, c := range sorted(cl.byID) {
		cl.destroyUpTo(c, math.MaxInt)
	}
	clear(cl.byID)
	e.settleAll()
}

// Finish ends a prepared transaction, as the command Finish does.
func (e Editor) Finish(id TxID, acks Disposition) {
	e.s.Transactions.finish(id, acks)
	e.settleAll()
}

// ConcludeXA gives an XA transaction its outcome. It does not finish the branches.
func (e Editor) ConcludeXA(xid string, committed bool) {
	e.s.Transactions.conclude(xid, xaOutcome{committed: committed, unreported: !committed}, driver{})
}

// RenumberOutbox drops an outbox's entries up to a position, and numbers the rest from 1.
func (e Editor) RenumberOutbox(route Route, forwarded uint64) {
	e.s.Outboxes.dropForwarded(route, forwarded)
	box := e.s.Outboxes.byRoute[route]
	box.tail, box.withdrawn, box.epoch = 0, 0, TargetEpoch{}
	box.entries.Rewrite(func(entry *OutboxEntry) {
		box.tail++
		entry.Position = box.tail
	})
}

// ForgetCluster drops what has a meaning only in the old cluster: commit decisions and XA branches, which must have
// been finished, receipts, tombstones, and the versions of settings, which a new cluster counts from the start.
func (e Editor) ForgetCluster() {
	ts, ps := e.s.Transactions, e.s.Policies
	clear(ts.decisions)
	for xid, outcome := range ts.xaOutcomes {
		outcome.branches = nil
		ts.xaOutcomes[xid] = outcome
	}
	clear(e.s.inbox.receipts)
	clear(ps.tombstones)
	ps.lapsed = 0
	for _, p := range ps.byDestination {
		p.version = 0
	}
}

// MarkDelivered counts every waiting or prepared message as delivered at least once.
func (e Editor) MarkDelivered() {
	mark := func(r *Record) { r.Deliveries = max(r.Deliveries, 1) }
	for _, q := range e.s.Queues.byID {
		q.ready.Rewrite(mark)
	}
	e.s.store.schedule.Rewrite(func(m *queuedRecord) { mark(&m.record) })
	for _, tx := range e.s.Transactions.prepared {
		for i := range tx.sends {
			mark(&tx.sends[i].record)
		}
	}
}

// CopyWildcardsFrom gives the replacement of a lost partition the durable wildcard subscriptions that another has,
// without their messages. They would otherwise miss what its topics get from now on.
func (e Editor) CopyWildcardsFrom(other *State) {
	for _, q := range sorted(other.Queues.byID) {
		if q.subscription != nil && q.subscription.wildcard() && q.lasting() && e.s.Queues.byKey[q.subscription.Key] == nil {
			e.s.Queues.create("", new(*q.subscription))
		}
	}
}
