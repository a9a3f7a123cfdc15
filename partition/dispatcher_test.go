package partition

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

func TestMessageOfferedToAClosingConsumerGoesToAnother(t *testing.T) {
	n := newNode(t)
	n.send(0, 1, nil)
	n.consume(1, "", 0)
	n.consume(2, "", 0)
	n.withCredit(&state.CloseConsumer{Consumer: 1}, 1, 2)
	n.expect(2, "0")
}

// withCredit submits a command, and credit for one more message, in one round.
func (n *node) withCredit(command state.Command, consumers ...uint64) {
	n.t.Helper()
	request := Request{First: n.sent + 1, Confirmed: n.confirmed, Commands: [][]byte{state.AppendCommand(nil, 1, command)}}
	n.p.machine.mu.Lock()
	for _, id := range consumers {
		view, _ := n.p.machine.state.Consumers.View(state.ConsumerKey{Session: n.stream.Session(), ID: id})
		request.Credits = append(request.Credits, ConsumerPosition{Consumer: id, Position: state.Position{Number: view.Delivered.Number + 1, Bytes: 1 << 60}})
	}
	n.p.machine.mu.Unlock()
	n.sent++
	n.check(n.stream.Submit(request))
}

func TestSelectorMovesOnWhenItsMatchGoesInTheSameEntry(t *testing.T) {
	n := newNode(t)
	id := message.ID{1}
	n.send(0, 1, func(_ int, m *message.Message) { m.ID = id })
	n.send(1, 1, nil)
	n.consume(1, "JMSPriority = 4", 1)
	n.expect(1, "0")
	n.settle(1, state.Interrupted, 1, 1)
	n.withCredit(&state.LateAck{Queue: orders.Name, Fingerprints: []uint64{id.Fingerprint()}}, 1)
	n.expect(1, "1")
}
