package session

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// How long the steps after a decision wait to share a round with the next transaction's.
const (
	finishLinger = 5 * time.Millisecond
	forgetLinger = 50 * time.Millisecond
)

// urgency says how soon a participant must hear that its transaction has committed.
type urgency uint8

const (
	// It has only acknowledgements, and their receivers have more messages to get on with.
	// The client need not wait for those: nothing but the decision can return their messages.
	withNextCommand urgency = iota
	// It has only acknowledgements, and a receiver's next delivery may depend on them.
	atOnce
	// It has sends, which must be ahead of their sender's next even if this node then dies.
	// Or it frees capacity in a destination with a limit, on which whoever hears of the commit may count.
	beforeAnswer
)

// decision is the last phase of every two-phase commit: of a local transaction, an XA one, or a wildcard send.
// If it does not reach a participant, that one's leader asks the coordinator. So it cannot fail.
type decision struct {
	// coordinator, if not zero, is told to forget a commit once the participants have confirmed it.
	// That command waits up to forgetAfter to share a round.
	coordinator uint32
	forgetAfter time.Duration
	branches    []state.Branch
	// acks is Consumed for a commit. For a rollback it says how the accepted messages go back.
	acks state.Disposition
	// urgencies leaves out the participants that have the least. Nil makes them all beforeAnswer.
	urgencies map[uint32]urgency
}

// announce tells the participants. awaited gets the results that the client must wait for.
func (d decision) announce(p *pipeline, awaited *join) {
	for _, b := range d.branches {
		finish := &state.Finish{Tx: b.Tx, Acks: d.acks}
		confirmed := newJoin(func(err error) {
			if err == nil && d.acks == state.Consumed && d.coordinator != 0 && len(b.Participants) > 0 {
				p.submitLater(d.coordinator, &state.Forget{Tx: b.Tx}, d.forgetAfter, func(state.Result) {})
			}
		})
		for _, partition := range b.Participants {
			switch confirm, u := confirmed.expect(), d.urgencies[partition]; {
			case d.urgencies == nil || u == beforeAnswer:
				answer := awaited.expect()
				p.submit(partition, finish, func(r state.Result) {
					confirm(r)
					answer(r)
				})
			case u == atOnce:
				p.submit(partition, finish, confirm)
			case u == withNextCommand:
				p.submitLater(partition, finish, finishLinger, confirm)
			}
		}
		confirmed.finish(nil)
	}
}

// finish announces the decision, and waits for the results that the client must wait for.
func (d decision) finish(ctx context.Context, p *pipeline) {
	answered := make(chan state.Result)
	p.locked(func() {
		awaited := newJoin(func(error) { close(answered) })
		d.announce(p, awaited)
		awaited.finish(nil)
	})
	_, _ = p.collect(ctx, calls{answered})
}

func (p *pipeline) txID(serial uint64) state.TxID {
	return state.TxID{Connection: p.connect.Connection, Serial: serial}
}

// abort rolls back prepared work that is certain not to commit. It does nothing on a
// connection that is over, where the outcome may be unknown.
func (p *pipeline) abort(serial uint64, participants ...uint32) {
	p.start(nil, &state.Finish{Tx: p.txID(serial), Acks: state.Interrupted}, participants...)
}
