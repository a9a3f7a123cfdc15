package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Withdraw takes letters out of an outbox again: those of cancelled jobs, or all if their target has
// gone. Moved and redriven messages return to their old places. Dead ones, and those whose own queue
// has gone, are sent to the dead message queue. The letters that stay are numbered again, without gaps.
// That passes over the whole outbox, so it is done once and not in steps.
//
// Like Steer it ends a leg, which must have been sealed so that no letter both arrives and returns.
// It answers Stale if that leg is not the present one.
type Withdraw struct {
	Route Route
	// Ends and Position are as in Steer.
	Ends, Position uint64
	TargetGone     bool
}

func (*Withdraw) kind() byte { return kindWithdraw }
func (*Withdraw) operation() {}

func (c *Withdraw) append(dst []byte) []byte {
	return codec.AppendBool(codec.AppendUint(codec.AppendUint(c.Route.append(dst), c.Ends), c.Position), c.TargetGone)
}

func (c *Withdraw) read(r *codec.Reader) {
	r.Require(format.V2)
	c.Route, c.Ends, c.Position, c.TargetGone = readRoute(r), r.Uint(), r.Uint(), r.Bool()
}

func (c *Withdraw) apply(s *State, _ invocation) Result {
	box := s.outboxes[c.Route]
	if box == nil || box.leg.Number != c.Ends {
		return Result{Status: Stale}
	}
	box.leg.Number++
	s.dropTransferred(c.Route, c.Position)
	letters := box.letters
	*box = outbox{tail: box.tail - uint64(letters.count), leg: box.leg}
	for letter := range letters.all() {
		if c.TargetGone || s.cancelled(letter.Job) {
			s.takeBack(letter, c.Route)
		} else {
			s.enter(box, letter)
		}
	}
	if box.letters.count == 0 {
		box.leg.Partition = 0
	}
	s.observer.WorkPending()
	return Result{}
}

func (s *State) takeBack(letter OutboxEntry, from Route) {
	onward := Route{Address: Address{Destination: deadMessageQueue}, Expendable: from.Expendable}
	if letter.Reason.byOperator() {
		s.touchJob(letter.Job).returned++
		switch q := s.originQueue(letter.Origin); {
		case q == nil:
			letter.Reason, letter.Job, letter.Due, letter.Record.Deliveries = Undeliverable, 0, 0, 0
		case letter.Job == 0 && letter.Reason == Moved && letter.Origin.Receives():
			// Version 1 had no jobs and kept no Due. Sent as a new message, a delayed one gets that from its header.
			onward.Address = letter.Origin
		default:
			s.readmit(q, letter.Record, letter.Due)
			return
		}
	}
	s.enter(s.outbox(onward), letter)
}

// originQueue returns the queue that is now at a letter's origin, if there is one.
func (s *State) originQueue(origin Address) *queue {
	if queues := s.at(origin); len(queues) == 1 && queues[0].address() == origin && (origin.Subscription != "" || queues[0].subscription == nil) {
		return queues[0]
	}
	return nil
}

// readmit undoes a record's leaving, whatever the queue's limits.
func (s *State) readmit(q *queue, r Record, due int64) {
	q.depth++
	if q.bytes += s.size(r); due != 0 {
		s.postpone(q, r, due)
		return
	}
	s.makeReady(q, r)
	s.observer.Requeued(q.id, r.SortKey)
}

// byOperator reports whether a message that left its queue for this reason is alive and on its way to another.
func (d Disposition) byOperator() bool { return d == Moved || d == Redriven }

// Subscribed reports whether the subscription with an address's key exists, and still covers its topic.
func (x *Queues) Subscribed(a Address) bool {
	s := (*State)(x)
	q := s.subscriptions[a.Subscription]
	return q != nil && message.MatchTopic(q.subscription.Topic, a.Destination.Name)
}
