package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// payment is a transaction that consumes one message from the first of three
// queues, each in its own partition, and sends one to each of the others.
// Its steps are those that a client's node takes, so that a test can stop after any.
type payment struct {
	t          *testing.T
	id         state.TxID
	queues     [3]message.Destination
	partitions [3]uint32
	channels   [3]*route.Channel
}

const coordinator = 1 // the index of the queue whose partition decides

func (x *payment) call(i int, command state.Command) {
	x.t.Helper()
	x.expect(x.channels[i].Start(command), state.OK)
}

func (x *payment) expect(pending route.Pending, want state.Status) {
	x.t.Helper()
	ctx, cancel := context.WithTimeout(x.t.Context(), timeout)
	defer cancel()
	if r, err := pending.Wait(ctx); err != nil || r.Status != want {
		x.t.Fatalf("got %v, %v; want %v", r.Status, err, want)
	}
}

func (x *payment) send(i int, serial uint64) {
	m := &message.Message{Destination: x.queues[i], BodyKind: message.NoBody}
	x.expect(x.channels[i].StartEncoded(x.channels[i].EncodeSend(nil, state.Send{Destination: x.queues[i], Transaction: serial}, m)...), state.OK)
}

func beginPayment(t *testing.T, driver *testNode, number uint64) *payment {
	x := &payment{t: t, id: state.TxID{Connection: number, Serial: 1}}
	for i := range x.queues {
		x.queues[i] = message.Destination{Kind: message.Queue, Name: fmt.Sprintf("q%d.n%d", number, i)}
		var err error
		if x.partitions[i], err = driver.Locate(t.Context(), x.queues[i], true); err != nil || slices.Contains(x.partitions[:i], x.partitions[i]) {
			t.Fatalf("the queues are in partitions %v: %v", x.partitions, err)
		}
		if x.channels[i], err = driver.Session(x.partitions[i]).Connect(state.Connect{Connection: number, Epoch: 1}, func(error) {}); err != nil {
			t.Fatal(err)
		}
	}
	delivered := make(route.Pending, 1)
	x.channels[0].Listen(number, func(e partition.Event) {
		if e.Kind == partition.DeliveryEvent {
			delivered <- state.Result{}
		}
	})
	x.send(0, 0)
	x.call(0, &state.Consume{Consumer: number, Queue: x.queues[0].Name})
	x.channels[0].Credit(number, state.Position{Number: 1, Bytes: 1 << 20})
	x.expect(delivered, state.OK)
	x.call(0, &state.Settle{Consumer: number, Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: 1}}, Transaction: 1})
	x.send(1, 1)
	x.send(2, 1)
	return x
}

var commitSteps = []string{"staged", "one prepared", "two prepared", "all prepared", "decided", "one finished", "all finished"}

func (x *payment) run(steps int) {
	prepare := &state.Prepare{Serial: 1, Coordinator: x.partitions[coordinator]}
	finish := &state.Finish{Tx: x.id, Acks: state.Consumed}
	for _, step := range []struct {
		channel int
		command state.Command
	}{
		{0, prepare}, {1, prepare}, {2, prepare},
		{coordinator, &state.Decide{Commit: state.Commit{Serial: 1}, Others: []uint32{x.partitions[0], x.partitions[2]}}},
		{0, finish}, {2, finish},
	}[:steps] {
		x.call(step.channel, step.command)
	}
}

// settled reports whether every replica has ended the transaction, with these messages ready.
func (x *payment) settled(nodes []*testNode, want [3]int) bool {
	for _, n := range nodes {
		for i, number := range x.partitions {
			stats := n.replicas.Get(number).Partition.Queries.Stats()
			at := slices.IndexFunc(stats.Queues, func(q state.QueueStats) bool { return q.Name == x.queues[i].Name })
			if at < 0 || stats.Unfinished > 0 || stats.Queues[at].Held > 0 || stats.Queues[at].Ready != want[i] {
				return false
			}
		}
	}
	return true
}

func TestCommitAcrossPartitionsIsAllOrNothing(t *testing.T) {
	nodes := startCluster(t, 3)
	leaderOf := func(number uint32) (leader *testNode) {
		nodes[0].await("a leader", func() bool {
			at := slices.IndexFunc(nodes, func(n *testNode) bool { return n.ID() == nodes[0].Session(number).Leader() })
			leader = nodes[max(at, 0)]
			return at >= 0
		})
		return leader
	}
	number := uint64(0)
	for steps, after := range commitSteps {
		for _, victim := range []string{"client's node", "coordinator", "participant"} {
			number++
			passed := t.Run(fmt.Sprintf("%s stops when %s", victim, after), func(t *testing.T) {
				driver := nodes[number%3]
				x := beginPayment(t, driver, number)
				x.run(steps)
				stopped := map[string]*testNode{
					"client's node": driver, "coordinator": leaderOf(x.partitions[coordinator]), "participant": leaderOf(x.partitions[2]),
				}[victim]
				stopped.settings.Listen = stopped.Address()
				stopped.crash()
				// The client goes away too, and never asks what happened.
				for _, channel := range x.channels {
					channel.Close(false, func(error) {})
				}
				stopped.start()
				awaitReady(nodes...)

				want, verdict := [3]int{1, 0, 0}, state.NoTransaction
				if steps >= slices.Index(commitSteps, "decided") {
					want, verdict = [3]int{0, 1, 1}, state.OK
				}
				driver.await(fmt.Sprint("ready messages ", want), func() bool { return x.settled(nodes, want) })

				channel, err := driver.Session(x.partitions[coordinator]).Connect(state.Connect{Connection: number, Epoch: 2, Resumed: true}, func(error) {})
				if err != nil {
					t.Fatal(err)
				}
				x.expect(channel.Start(&state.Verify{Serial: 1}), verdict)
			})
			if !passed {
				return
			}
		}
	}
}
