package partition

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// holdUnsent gives consumer 1 deliveries that its stream does not send, as to a node that reads slowly.
func (n *node) holdUnsent(count int) {
	n.send(0, count, nil)
	n.stream.AddUnread(maxUnread)
	n.consume(1, "", 1<<60)
	wait.For(n.t, "the deliveries", func() bool { return n.stats().Held == count })
}

func TestEndedDeliveriesAreNeverSent(t *testing.T) {
	n := newNode(t)
	n.holdUnsent(5000)
	n.settle(1, state.Consumed, 2, 4999)
	if s := n.stream; len(n.received) > 0 || len(s.pending) > 0 || len(s.unsent.cursors) != 1 {
		t.Fatalf("%d deliveries were sent, and %d events and %d cursors are kept", len(n.received[1]), len(s.pending), len(s.unsent.cursors))
	}
	n.settle(1, state.Consumed, 5000, 5000)
	n.stream.AddUnread(-1)
	events, err := n.stream.Next(n.ctx, nil)
	n.check(err)
	if len(events) != 2 || events[0].Position.Number != 1 || events[1].Kind != PositionEvent || events[1].Position.Number != 5000 {
		t.Fatalf("got %+v", events)
	}
}

func TestBatchAllocatesNothing(t *testing.T) {
	n := newNode(t)
	n.holdUnsent(10)
	n.stream.AddUnread(-1)
	var events []Event
	allocations := testing.AllocsPerRun(100, func() {
		n.p.machine.mu.Lock()
		n.stream.unsent.add(1, cursor{})
		n.p.machine.mu.Unlock()
		events, _ = n.stream.Next(n.ctx, events)
	})
	if allocations > 0 || len(events) != 10 {
		t.Fatalf("%d events took %v allocations", len(events), allocations)
	}
}
