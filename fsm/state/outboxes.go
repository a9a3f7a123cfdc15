package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// Outboxes holds the dead, expired, moved and redriven messages until their targets have committed them, and counts
// what each job has taken. The entries of an outbox have consecutive positions. The leader forwards them.
type Outboxes struct {
	env    *env
	bodies *Bodies
	queues *Queues

	byRoute map[Route]*outbox
	jobs    map[JobID]*job
}

// Route names one of a partition's outboxes. Each outbox is sent independently, so a full target delays no other.
// Expendable entries have their own outbox, so that they never wait behind an entry that waits for capacity.
type Route struct {
	Address
	// Expendable entries are dropped and counted by a target that is full. The others wait.
	Expendable bool
}

func compareRoutes(a, b Route) int {
	return cmp.Or(a.Destination.Compare(b.Destination), cmp.Compare(a.Subscription, b.Subscription),
		cmp.Compare(codec.FlagIf[byte](a.Expendable, 1), codec.FlagIf[byte](b.Expendable, 1)))
}

func (route *Route) code(f *codec.Coder) { f.Fields(route.Address.code, &route.Expendable) }

// outbox holds the messages on their way to one target. It stays when it is empty, so that positions are never used
// again.
type outbox struct {
	entries    ordered.Set[OutboxEntry]
	bytes      uint64
	tail       uint64 // the last position given out
	epoch      TargetEpoch
	counts     map[entryGroup]int // of the entries
	groupBytes map[entryGroup]uint64
	// withdrawn is by how much the positions in entries are too high. So a Withdraw need not number them all again.
	withdrawn uint64
}

// entryGroup is what an outbox counts its entries by.
type entryGroup struct {
	origin Address
	reason Disposition
	job    JobID
}

func (d OutboxEntry) group() entryGroup {
	return entryGroup{origin: d.Origin, reason: d.Reason, job: d.Job}
}

// from yields the entries from a position on.
func (box *outbox) from(position uint64) iter.Seq[OutboxEntry] {
	return func(yield func(OutboxEntry) bool) {
		for entry := range box.entries.From(ordered.Key{Minor: position + box.withdrawn}) {
			if entry.Position -= box.withdrawn; !yield(entry) {
				return
			}
		}
	}
}

func (box *outbox) has(test func(entryGroup) bool) bool {
	for from := range box.counts {
		if test(from) {
			return true
		}
	}
	return false
}

// OutboxEntry is a message in an outbox. It stays there until its target has committed it.
type OutboxEntry struct {
	// Position counts the outbox's entries from 1, without gaps.
	Position uint64
	// Reason is Expired, Failed, Undeliverable, Overflowed, Moved or Redriven.
	Reason Disposition
	// At is when it left its Origin, in epoch milliseconds.
	At     int64
	Origin Address
	Record Record
	// Job moved or redrove it, and Due is set if it was scheduled then.
	Job JobID
	Due int64
}

// OrderKey implements ordered.Item.
func (d OutboxEntry) OrderKey() ordered.Key { return ordered.Key{Minor: d.Position} }

func (d *OutboxEntry) append(dst []byte) []byte {
	dst = codec.AppendInt(append(codec.AppendUint(dst, d.Position), byte(d.Reason)), d.At)
	dst = d.Record.append(codec.AppendString(d.Origin.Destination.Append(dst), d.Origin.Subscription))
	return codec.AppendInt(codec.AppendUint(dst, uint64(d.Job)), d.Due)
}

func readOutboxEntry(r *codec.Reader) OutboxEntry {
	d := OutboxEntry{Position: r.Uint(), Reason: Disposition(r.Byte()), At: r.Int()}
	d.Origin, d.Record = Address{Destination: message.ReadDestination(r), Subscription: r.Text()}, readRecord(r)
	if r.Version() >= format.V2 {
		d.Job, d.Due = JobID(r.Uint()), r.Int()
	}
	return d
}

// post puts a message that has just left its queue into an outbox.
func (ob *Outboxes) post(route Route, entry OutboxEntry) {
	entry.At = ob.env.now
	ob.add(ob.open(route), entry)
	ob.env.observer.WorkPending()
}

func (ob *Outboxes) open(route Route) *outbox {
	if ob.byRoute[route] == nil {
		ob.byRoute[route] = new(outbox)
	}
	return ob.byRoute[route]
}

// add gives an entry the next position of an outbox.
func (ob *Outboxes) add(box *outbox, entry OutboxEntry) {
	box.tail++
	entry.Position = box.tail
	ob.insert(box, entry)
}

func (ob *Outboxes) insert(box *outbox, entry OutboxEntry) {
	if box.counts == nil {
		box.counts, box.groupBytes = map[entryGroup]int{}, map[entryGroup]uint64{}
	}
	entry.Position += box.withdrawn
	box.entries.Insert(entry)
	box.counts[entry.group()]++
	box.groupBytes[entry.group()] += ob.bodies.size(entry.Record)
	box.bytes += ob.bodies.size(entry.Record)
}

// takeFirst undoes the insert of an outbox's first entry.
func (ob *Outboxes) takeFirst(box *outbox) OutboxEntry {
	d := *box.entries.Front()
	box.entries.DropFront()
	box.groupBytes[d.group()] -= ob.bodies.size(d.Record)
	if box.counts[d.group()]--; box.counts[d.group()] == 0 {
		delete(box.counts, d.group())
		delete(box.groupBytes, d.group())
	}
	box.bytes -= ob.bodies.size(d.Record)
	return d
}

// dropForwarded drops an outbox's entries up to a position, which their target has committed.
func (ob *Outboxes) dropForwarded(route Route, position uint64) {
	box := cmp.Or(ob.byRoute[route], new(outbox))
	for box.entries.Len() > 0 && box.entries.Front().Position-box.withdrawn <= position {
		d := ob.takeFirst(box)
		if d.Job != 0 {
			if q := ob.queues.origin(d.Origin); q != nil {
				q.totals.Moved++
			}
		}
		ob.bodies.release(d.Record)
	}
	if box.entries.Len() == 0 {
		// No entry can be on its way, so later ones can go to any partition without a Seal.
		box.epoch.Partition = 0
	}
}

// mayReturnTo reports whether a Withdraw could still take entries back to d.
func (ob *Outboxes) mayReturnTo(d message.Destination) bool {
	for _, box := range ob.byRoute {
		if box.has(func(from entryGroup) bool { return from.reason.byOperator() && from.origin.Destination == d }) {
			return true
		}
	}
	return false
}

// Backlog is how many entries wait on a route.
type Backlog struct {
	Route
	Entries int
	// Last is the position of the latest.
	Last uint64
	// Since is when the first of them left its queue, in epoch milliseconds.
	Since int64
	// Alive says that some were moved or redriven and so are not dead letters, and Cancelled that some of those are due for a Withdraw.
	Alive, Cancelled bool
}

// Backlogs describes the outboxes that are not empty.
func (ob *Outboxes) Backlogs() (all []Backlog) {
	for route, box := range ob.byRoute {
		if first, ok := box.entries.First(); ok {
			all = append(all, Backlog{
				Route: route, Entries: box.entries.Len(), Last: box.tail, Since: first.At,
				Alive:     box.has(func(from entryGroup) bool { return from.reason.byOperator() }),
				Cancelled: box.has(func(from entryGroup) bool { return ob.cancelled(from.job) }),
			})
		}
	}
	// Only these are sorted. The empty outboxes stay for ever, and may be many.
	slices.SortFunc(all, func(a, b Backlog) int { return compareRoutes(a.Route, b.Route) })
	return all
}

// Entries yields a route's entries after a position, in order.
func (ob *Outboxes) Entries(route Route, after uint64) iter.Seq[OutboxEntry] {
	return cmp.Or(ob.byRoute[route], new(outbox)).from(after + 1)
}

// Waiting returns how many entries wait on a route.
func (ob *Outboxes) Waiting(route Route) int {
	return cmp.Or(ob.byRoute[route], new(outbox)).entries.Len()
}

// TargetEpoch returns a route's current epoch.
func (ob *Outboxes) TargetEpoch(route Route) TargetEpoch {
	return cmp.Or(ob.byRoute[route], new(outbox)).epoch
}

// LastPositions returns, for every outbox that was ever used, the last position that it has given out.
func (ob *Outboxes) LastPositions() map[Route]uint64 {
	all := map[Route]uint64{}
	for route, box := range ob.byRoute {
		all[route] = box.tail
	}
	return all
}

// OutboxCount counts the entries that are on their way from one place to another for one reason.
type OutboxCount struct {
	Origin, Target Address
	Reason         Disposition
	Job            JobID
	Entries        int
}

// Counts accounts for every entry, in no order.
func (ob *Outboxes) Counts() (all []OutboxCount) {
	for route, box := range ob.byRoute {
		for from, entries := range box.counts {
			all = append(all, OutboxCount{Origin: from.origin, Target: route.Address, Reason: from.reason, Job: from.job, Entries: entries})
		}
	}
	return all
}
