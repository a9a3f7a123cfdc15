package state

import (
	"cmp"
	"hash/fnv"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// What operators are shown of the messages in outboxes.

// OutboxCount counts the letters that are on their way from one place to another for one reason.
type OutboxCount struct {
	Origin, Target Address
	Reason         Disposition
	Job            JobID
	Letters        int
}

// Counts accounts for every letter, in no order.
func (x *Outboxes) Counts() (all []OutboxCount) {
	s := (*State)(x)
	for route, box := range s.outboxes {
		for from, letters := range box.senders {
			all = append(all, OutboxCount{Origin: from.origin, Target: route.Address, Reason: from.reason, Job: from.job, Letters: letters})
		}
	}
	return all
}

// mayReturnTo reports whether a Withdraw could still take letters back to d.
func (s *State) mayReturnTo(d message.Destination) bool {
	for _, box := range s.outboxes {
		if box.has(func(from sender) bool { return from.reason.byOperator() && from.origin.Destination == d }) {
			return true
		}
	}
	return false
}

// Covers reports whether a names other, or is the topic of which other is a subscription.
func (a Address) Covers(other Address) bool {
	if a.Subscription != "" {
		return a.Subscription == other.Subscription
	}
	return a.Destination == other.Destination
}

// rank orders the outboxes in a listing. It is a Cursor's Due, and is negative so that it is no time.
func (route Route) rank() int64 {
	hash := fnv.New64a()
	_, _ = hash.Write(route.append(nil)) // a hash never fails
	return int64(hash.Sum64() | 1<<63)
}

// List is List for PhaseOutgoing and PhaseIncoming. The queue at the address need not exist.
func (x *Outboxes) List(a Address, phase Phase, from Cursor, limit int) (page []ListedMessage, next Cursor, more bool) {
	s := (*State)(x)
	var routes []Route
	for route, box := range s.outboxes {
		concerned := phase == PhaseIncoming && a.Covers(route.Address) ||
			phase == PhaseOutgoing && box.has(func(from sender) bool { return a.Covers(from.origin) })
		if concerned && (from.Due == 0 || route.rank() >= from.Due) {
			routes = append(routes, route)
		}
	}
	slices.SortFunc(routes, func(a, b Route) int { return cmp.Compare(a.rank(), b.rank()) })
	examined := 0
	for _, route := range routes {
		rank, start := route.rank(), key{}
		if rank == from.Due {
			start.minor = uint64(from.SortKey)
		}
		for letter := range s.outboxes[route].letters.from(start) {
			at := Cursor{Due: rank, SortKey: SortKey(letter.Position)}
			if examined++; examined > scheduleStride || len(page) == limit {
				return page, at, true
			}
			if phase == PhaseIncoming || a.Covers(letter.Origin) {
				page = append(page, ListedMessage{Cursor: at, Record: letter.Record, Arrived: letter.At, Origin: letter.Origin, Target: route.Address})
			}
		}
	}
	return page, Cursor{}, false
}
