package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Only the partition that stored a forwarded message can recognize a repeat of it, and a target can move to another
// partition. So the source's log names an outbox's target partition before anything is sent. Before the outbox is sent
// elsewhere, or entries are taken out of it, that partition is sealed and says how much it took.

// TargetEpoch is a period in which an outbox is sent to one partition.
type TargetEpoch struct {
	Number uint64
	// Partition is zero if no entry of the outbox can have been sent anywhere.
	Partition uint32
}

// Retarget begins a route's next TargetEpoch. It answers Stale if the one that it ends is not the current one.
type Retarget struct {
	Route Route
	// Ends is the number of the current epoch, whose partition has committed the entries up to Position and will take no more.
	Ends, Position uint64
	Partition      uint32
}

func (*Retarget) operation() {}

func (c *Retarget) code(f *codec.Coder) {
	f.Fields(c.Route.code, &c.Ends, &c.Position, &c.Partition)
}

func (c *Retarget) apply(s *State, _ invocation) Result {
	box := s.Outboxes.byRoute[c.Route]
	if box == nil || box.epoch.Number != c.Ends {
		return Result{Status: Stale}
	}
	box.epoch = TargetEpoch{Number: c.Ends + 1, Partition: c.Partition}
	s.Outboxes.dropForwarded(c.Route, c.Position)
	return Result{}
}

// MaxWithdrawn is the most entries that one Withdraw takes.
const MaxWithdrawn = timedPerEntry

// Withdraw takes entries out of an outbox again: those of cancelled jobs, or all if their target has gone. Moved and
// redriven messages return to their old positions. Dead letters, and messages whose own queue has gone, are sent to the
// dead message queue. The entries that stay are numbered again, without gaps. It takes the first MaxWithdrawn, and
// passes few others on the way: a job adds nothing to an outbox that is long.
//
// Like Retarget it ends a TargetEpoch, which must have been sealed so that no message both arrives and returns. It
// answers Stale if that one is not the current one.
type Withdraw struct {
	Route Route
	// Ends and Position are as in Retarget.
	Ends, Position uint64
	TargetGone     bool
}

func (*Withdraw) operation() {}

func (c *Withdraw) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(c.Route.code, &c.Ends, &c.Position, &c.TargetGone)
}

func (c *Withdraw) apply(s *State, _ invocation) Result {
	box := s.Outboxes.byRoute[c.Route]
	if box == nil || box.epoch.Number != c.Ends {
		return Result{Status: Stale}
	}
	box.epoch.Number++
	s.Outboxes.dropForwarded(c.Route, c.Position)
	for _, entry := range c.takeOut(s.Outboxes, box) {
		c.takeBack(s, entry)
	}
	if box.entries.Len() == 0 {
		box.epoch.Partition = 0
	}
	s.env.observer.WorkPending()
	return Result{}
}

// takeOut removes the entries to be withdrawn, and closes the gaps.
func (c *Withdraw) takeOut(ob *Outboxes, box *outbox) (taken []OutboxEntry) {
	wanted := 0
	for from, entries := range box.counts {
		if c.TargetGone || ob.cancelled(from.job) {
			wanted += entries
		}
	}
	var passed []OutboxEntry
	for len(taken) < min(wanted, MaxWithdrawn) {
		if entry := ob.takeFirst(box); c.TargetGone || ob.cancelled(entry.Job) {
			taken = append(taken, entry)
		} else {
			passed = append(passed, entry)
		}
	}
	box.tail, box.withdrawn = box.tail-uint64(len(taken)), box.withdrawn+uint64(len(taken))
	for _, entry := range slices.Backward(passed) {
		entry.Position = box.tail - uint64(box.entries.Len())
		ob.insert(box, entry)
	}
	return taken
}

// takeBack returns an entry to its origin, or else passes it to another outbox.
func (c *Withdraw) takeBack(s *State, entry OutboxEntry) {
	onward := Route{Address: Address{Destination: deadMessageQueue}, Expendable: c.Route.Expendable}
	if entry.Reason.byOperator() {
		s.Outboxes.touchJob(entry.Job).returned++
		switch q := s.Queues.origin(entry.Origin); {
		case q == nil:
			entry.Reason, entry.Job, entry.Due, entry.Record.Deliveries = Undeliverable, 0, 0, 0
		case entry.Job == 0 && entry.Reason == Moved && entry.Origin.Receives():
			// Version 1 had no jobs and kept no Due. So this is sent back as a new message, which takes its delay from its header.
			onward.Address = entry.Origin
		default:
			s.store.readmit(q, entry.Record, entry.Due)
			return
		}
	}
	s.Outboxes.add(s.Outboxes.open(onward), entry)
}
