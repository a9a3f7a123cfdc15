package session

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// itemsPerCommand keeps a list of ranges or fingerprints well inside one command.
	itemsPerCommand = 8192
	// rollbackWait is how long a recovered receiver waits for the XA rollback that should follow.
	rollbackWait = 2 * time.Second
)

// Outcome is what a client has made of a delivery.
type Outcome state.Disposition

// A message that goes back returns to its old place, ahead of those that the client has not been sent yet.
const (
	// Accepted consumes the message.
	Accepted = Outcome(state.Consumed)
	// Released sends it back unmarked: the application has not seen it.
	Released = Outcome(state.Unseen)
	// Interrupted sends it back marked as redelivered, and counts no failure against it.
	Interrupted = Outcome(state.Interrupted)
	// Failed sends it back, and counts towards redelivery_limit.
	Failed = Outcome(state.Failed)
	// NotHere is Failed, and its receiver does not get the message again. One whose time has run out expires.
	NotHere = Outcome(state.NotHere)
	// Rejected sends it to the dead message queue.
	Rejected = Outcome(state.Undeliverable)
	// Expired is Rejected for a message whose time ran out at the client.
	Expired = Outcome(state.Expired)
)

// Settlement ends some deliveries in one way.
type Settlement struct {
	Tags    []Tag
	Outcome Outcome
	// IDs, if not nil, has the message ID for each tag, and cannot go with Cumulative. Outside a transaction, Accepted
	// then also consumes a message that has no delivery here: one that the client got before a reconnect, or before
	// its receiver closed, and that has gone back to its queue. This is called a late acknowledgement.
	IDs []message.ID
	// Cumulative has each tag also cover the earlier deliveries of its receiver that the client has yet to settle.
	Cumulative bool
	// Transaction, if not nil, holds the settlement back. Accepted then takes effect if
	// it commits, and Failed when it ends either way. It takes no other outcome.
	Transaction *Transaction
	// Early says that the client hands the one accepted message to its application only once it has the answer.
	// The front end must call AnswerArrived when it knows that the client has read a successful one. See earlyAck.
	Early bool
}

// Settle ends deliveries. For Accepted, Rejected and Expired, done is called when a majority has committed that.
// For the other outcomes, and in a transaction, it is called at once.
//
// ErrStale means that an accepted delivery had ended already, so its message may come again. In a transaction
// that fails the commit instead. Other outcomes ignore such tags, and doom a transaction that had accepted the delivery.
func (c *Connection) Settle(s Settlement, done Done) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if c.pipe.over {
		return
	}
	if s.Cumulative {
		s.Tags = withEarlier(s.Tags)
	}
	switch {
	case s.Transaction != nil:
		done.report(s.Transaction.addSettlement(s.Tags, s.Outcome))
	case s.Outcome != Accepted:
		c.dispatcher.refuse(s.Tags, s.Outcome, done)
	case !s.Early || len(s.Tags) != 1 || !acceptEarly(s.Tags[0], done):
		c.dispatcher.accept(s.Tags, s.IDs, done)
	}
	for i, tag := range s.Tags {
		if r := tag.Receiver; r != nil && (r.credit.Window || r.credit.maxUnsettled > 0) && (i == 0 || r != s.Tags[i-1].Receiver) {
			r.feed()
		}
	}
}

func withEarlier(tags []Tag) (all []Tag) {
	for _, tag := range tags {
		if d := tag.awaited(); d != nil {
			all = tag.Receiver.unsettled.appendAwaited(all, d.tag)
		} else {
			all = append(all, tag)
		}
	}
	return all
}

func (dp *dispatcher) accept(tags []Tag, ids []message.ID, done Done) {
	var err error
	var late map[*Receiver][]message.ID
	addLate := func(r *Receiver, id message.ID) {
		if late == nil {
			late = map[*Receiver][]message.ID{}
		}
		late[r] = append(late[r], id)
	}
	accepted := make([]*delivery, 0, len(tags))
	for i, tag := range tags {
		switch d, r := tag.awaited(), tag.Receiver; {
		case r == nil || r.Finished(): // a finished one's right to read is no longer reviewed
			err = fmt.Errorf("%w: its consumer is not known here", ErrStale)
		case d == nil && ids == nil:
			err = ErrStale
		case d == nil:
			addLate(r, ids[i])
		case d.extra: // the answer to the other copy may have sent the message back
			r.unsettled.advance(d, settled)
			addLate(r, d.id)
		default:
			r.unsettled.accept(d, settled)
			accepted = append(accepted, d)
		}
	}
	all := newJoin(done)
	dp.report(accepted, state.Settle{Disposition: state.Consumed}, all)
	for r, ids := range late {
		r.acceptLate(ids, all)
		dp.removeIfFinished(r)
	}
	all.finish(err)
}

// refuse is for every outcome but Accepted.
func (dp *dispatcher) refuse(tags []Tag, outcome Outcome, done Done) {
	var list []*delivery
	for _, tag := range tags {
		if d, r := tag.delivery(), tag.Receiver; d != nil {
			if d.tx != nil {
				d.tx.doom(ErrStale)
			}
			if r.unsettled.advance(d, settled); !d.extra {
				list = append(list, d)
			}
			dp.removeIfFinished(r)
		} else if outcome == Failed && r != nil && r.xid != "" {
			// Clients recover a session before they roll back its XA transaction, and later messages would overtake that one's.
			r.pause(rollbackWait)
		}
	}
	all := newJoin(done)
	switch outcome {
	case Rejected, Expired:
		dp.settle(list, state.Disposition(outcome), all)
	case NotHere:
		dp.settle(list, state.NotHere, nil)
	default:
		dp.giveBack(list, state.Disposition(outcome))
	}
	all.finish(nil)
}

// giveBack returns deliveries, and with them all that waits behind them, so that they come again in order.
func (dp *dispatcher) giveBack(list []*delivery, how state.Disposition) {
	v := verdicts{how: list}
	if how == state.Failed {
		v = dp.suspects.blame(list, state.FailedTogether)
		for _, d := range list { // including those that have timed out, which get no verdict
			d.receiver().unsettled.advance(d, settled)
			dp.removeIfFinished(d.receiver())
		}
	}
	for how, list := range v {
		dp.settle(list, how, nil)
	}
	for _, r := range receiversOf(list) {
		r.flush()
	}
}

func receiversOf(list []*delivery) (receivers []*Receiver) {
	for _, d := range list {
		if !slices.Contains(receivers, d.receiver()) {
			receivers = append(receivers, d.receiver())
		}
	}
	return receivers
}

// settle ends deliveries, here and in their partitions. all, if not nil, gets the results.
func (dp *dispatcher) settle(list []*delivery, how state.Disposition, all *join) {
	for _, d := range list {
		d.receiver().unsettled.advance(d, settled)
	}
	dp.report(list, state.Settle{Disposition: how}, all)
}

// report tells the partitions that deliveries have ended, with as few copies of command as their numbers allow.
func (dp *dispatcher) report(list []*delivery, command state.Settle, all *join) {
	slices.SortFunc(list, func(a, b *delivery) int {
		if a.consumer == b.consumer {
			return cmp.Compare(a.number, b.number)
		}
		return cmp.Or(cmp.Compare(a.receiver().id, b.receiver().id), cmp.Compare(a.consumer.partition, b.consumer.partition))
	})
	for i, d := range list {
		if d.suspicion != 0 {
			dp.suspects.release(d)
		}
		command.Deliveries = state.Extend(command.Deliveries, d.number)
		if i+1 < len(list) && list[i+1].consumer == d.consumer && len(command.Deliveries) < itemsPerCommand {
			continue
		}
		var then func(state.Result)
		if all != nil {
			then = all.expect()
		}
		command.Consumer = uint64(d.receiver().id)
		dp.pipe.submit(d.consumer.partition, &command, then)
		command.Deliveries = command.Deliveries[:0]
		dp.removeIfFinished(d.receiver())
	}
}

// acceptLate consumes messages by their IDs.
func (r *Receiver) acceptLate(ids []message.ID, all *join) {
	if r.queue == "" && r.subscription == "" { // a private subscription's messages have gone with it
		return
	}
	r.session.ackTimer.restart()
	for batch := range slices.Chunk(ids, itemsPerCommand) {
		command := &state.LateAck{Queue: r.queue, Subscription: r.subscription}
		for _, id := range batch {
			command.Fingerprints = append(command.Fingerprints, id.Fingerprint())
		}
		for _, c := range r.consumers {
			count := all.expect()
			r.pipe.submit(c.partition, command, func(result state.Result) {
				r.dispatcher.withdraw(c.partition, command, batch)
				count(result)
			})
		}
	}
}

// withdraw forgets redeliveries to this connection that a late acknowledgement has just consumed.
func (dp *dispatcher) withdraw(partition uint32, ack *state.LateAck, ids []message.ID) {
	gone := make(map[message.ID]bool, len(ids))
	for _, id := range ids {
		gone[id] = true
	}
	for r := range dp.receivers {
		if r.queue != ack.Queue || r.subscription != ack.Subscription {
			continue
		}
		for _, id := range ids {
			if d := r.unsettled.oldest(id); d != nil && d.repeat && d.consumer.partition == partition {
				r.unsettled.advance(d, settled)
				dp.suspects.release(d)
			}
		}
		repeat := func(a arrival) bool { return a.consumer.partition == partition && a.count > 1 }
		// A shared body may not be here to say its ID. If it was not consumed, it comes again.
		if slices.ContainsFunc(r.buffer, func(a arrival) bool { return repeat(a) && a.body != nil }) {
			r.flush()
		}
		r.buffer = slices.DeleteFunc(r.buffer, func(a arrival) bool {
			consumed := repeat(a) && dp.decoded.Decode(a.data) == nil && gone[dp.decoded.ID]
			if consumed {
				r.unbuffer(&a)
			}
			return consumed
		})
		dp.removeIfFinished(r)
		r.feed()
	}
}
