package partition

import (
	"strconv"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

func TestBodiesThatSubscriptionsShareDoNotPutOffASnapshot(t *testing.T) {
	const snapshotBytes, subscriptions = 1 << 20, 64
	n := newNodeSnapshotting(t, snapshotBytes)
	publish := func(name string, count, size int) {
		topic := message.Destination{Kind: message.Topic, Name: name}
		m := &message.Message{Destination: topic, BodyKind: message.BytesBody, Body: make([]byte, size)}
		var commands [][]byte
		for range count {
			commands = state.AppendSend(commands, 1, state.Send{Destination: topic}, m)
		}
		n.submit(commands)
	}
	for id := range subscriptions {
		n.do(&state.Subscribe{Consumer: uint64(id + 1), Subscription: state.Subscription{Key: strconv.Itoa(id), Topic: "kept", Durable: true}})
	}
	publish("kept", 100, 1) // enough to be summarized
	n.check(n.p.group.Snapshot(n.ctx, 1000))
	before, _ := n.p.config.Store.Snapshots.Newest()

	publish("kept", 10, 10<<10)
	publish("nobody.listens", 2*snapshotBytes/(64<<10), 64<<10)
	_, due := new(snapshotPlanner).next(n.p)
	if newest, _ := n.p.config.Store.Snapshots.Newest(); !due && newest == before {
		t.Errorf("no snapshot is due, with %d bytes of log of which 100 KiB are live", n.p.config.Store.Log.BytesAfter(before))
	}
}
