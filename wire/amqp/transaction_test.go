package amqp

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
)

// control is the handle of a peer's coordinator.
const control = 9

func (f *frontEnd) beginTransacted() *peer {
	p := f.begin()
	p.produce(control, frame.Terminus{Coordinator: true})
	return p
}

func (p *peer) declare() []byte {
	return p.call(control, nil, frame.Control{Declare: true}.Append(nil)).Transaction
}

func (p *peer) discharge(tx []byte, fail bool, condition string) {
	p.t.Helper()
	p.condition(p.call(control, nil, frame.Control{Transaction: tx, Fail: fail}.Append(nil)).Error, condition)
}

func TestATransactionMovesAMessageOrNothing(t *testing.T) {
	f, from, to := start(t, setup{}), newQueue(t), newQueue(t)
	f.connect(nil).send(from, "in")
	p := f.beginTransacted()
	p.produce(0, frame.Terminus{Address: to})
	p.consume(1, "c", &frame.Terminus{Address: from})
	for i, body := range []string{"rolled back", "committed"} {
		tx := p.declare()
		p.post(p.credit(1, uint32(i+1)))
		id := p.receive("in")
		p.post(&frame.Disposition{Receiver: true, First: id, Last: id, Settled: true, State: frame.State{Outcome: frame.Accepted, Transaction: tx}})
		if state := p.call(0, tx, text(body)); state.Outcome != frame.Accepted || state.Transaction == nil {
			t.Fatalf("the send's state is %+v", state)
		}
		p.discharge(tx, i == 0, "")
		p.discharge(tx, false, frame.UnknownTransaction)
	}
	p.detach(1, true, "")
	f.holds(from)
	f.holds(to, "committed")
}

func TestARefusedSendFailsTheCommit(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	p := f.beginTransacted()
	p.produce(0, frame.Terminus{Address: queue})
	tx := p.declare()
	p.call(0, tx, text("good"))
	p.condition(p.call(0, tx, []byte("no message")).Error, frame.DecodeError)
	p.discharge(tx, false, frame.TransactionRollback)
	f.holds(queue)
}

func TestAcceptingAMessageThatHasGoneBackFailsTheCommit(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	f.connect(nil).send(queue, "a")
	p := f.beginTransacted()
	tx := p.declare()
	p.consume(1, "c", &frame.Terminus{Address: queue})
	p.post(p.credit(1, 1))
	id := p.receive("a")
	p.detach(1, false, "")
	p.post(&frame.Disposition{Receiver: true, First: id, Last: id, State: frame.State{Outcome: frame.Accepted, Transaction: tx}})
	p.condition(expect[*frame.Disposition](p).State.Error, frame.PreconditionFailed)
	p.discharge(tx, false, frame.TransactionRollback)
	f.holds(queue, "a")
}

func TestLosingTheCoordinatorRollsBack(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	p := f.beginTransacted()
	p.produce(0, frame.Terminus{Address: queue})
	tx := p.declare()
	p.call(0, tx, text("a"))
	p.detach(control, true, "")
	late := p.first(0)
	late.State.Transaction = tx
	p.transfer(late, text("b"))
	p.condition(expect[*frame.Detach](p).Error, frame.UnknownTransaction)
	f.holds(queue)
}

// The commit waits for a full queue until after the shutdown has begun.
func TestAShutdownAnswersACommitAndTheDeclareBehindIt(t *testing.T) {
	f, full := start(t, setup{}), newQueue(t, "max_depth", "1", "when_full", "block")
	other := serve(t, setup{}).connect(nil)
	other.send(full, "first")
	p := f.beginTransacted()
	p.produce(0, frame.Terminus{Address: full})
	tx := p.declare()
	p.call(0, tx, text("second"))
	p.transfer(p.first(control), frame.Control{Transaction: tx}.Append(nil))
	p.post(&frame.Flow{NextOutgoingID: p.transfers, Echo: true})
	expect[*frame.Flow](p)
	c := f.connections.All()[0]
	go f.Close()
	wait.For(t, "the shutdown to begin", c.out.Closing)
	p.transfer(p.first(control), frame.Control{Declare: true}.Append(nil))
	p.post(&frame.Flow{NextOutgoingID: p.transfers, Echo: true})
	expect[*frame.Flow](p)
	r := other.receiver(full, nil)
	check(t, r.AcceptMessage(wait.Context(t), other.receive(r, "first", 0)))
	for _, want := range []frame.Outcome{frame.Accepted, frame.Declared} {
		if state := expect[*frame.Disposition](p).State; state.Outcome != want {
			t.Fatalf("got %+v, want %#x", state, want)
		}
	}
	p.closed(frame.ConnectionForced)
	other.receive(r, "second", 0)
}
