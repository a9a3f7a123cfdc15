package forward

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
)

func queue(name string) state.Address {
	return state.Address{Destination: message.Destination{Kind: message.Queue, Name: name}}
}

func configure(t *testing.T, p *partition.Partition, a state.Address, change func(*settings.Settings)) {
	c := state.Configure{Destination: a.Destination, Version: p.Queries.Versions()[a.Destination].Number + 1, Settings: settings.Default()}
	change(&c.Settings)
	check(t, p.Operator.Configure(t.Context(), c))
}

// send makes the command for a message that expires at a time, if that is not zero.
func send(a state.Address, id byte, expires int64) state.Command {
	m := &message.Message{ID: message.ID{id}, Destination: a.Destination, Expiration: expires, BodyKind: message.TextBody, Body: []byte{id}}
	c := &state.Send{Destination: a.Destination, Data: m.Append(nil)}
	c.Describe(m)
	return c
}

// holds waits until an address has so many ready messages, and returns them.
func holds(t *testing.T, p *partition.Partition, a state.Address, count int) []message.Message {
	t.Helper()
	var page partition.ListPage
	wait.For(t, "the messages of "+a.Destination.Name, func() bool {
		var err error
		page, err = p.Queries.List(partition.Listing{Address: a, BodyBytes: 1})
		check(t, err)
		return len(page.Items) == count
	})
	messages := make([]message.Message, count)
	for i, item := range page.Items {
		check(t, messages[i].Decode(item.Data))
	}
	return messages
}

func runJob(t *testing.T, p *partition.Partition, s partition.JobStep) partition.JobStepResult {
	step, err := p.Operator.RunJobStep(t.Context(), s)
	check(t, err)
	return step
}

func TestLargeMessageIsReadOnlyWhenThereIsMemory(t *testing.T) {
	t.Parallel()
	p, r := start(t)
	source, target := queue("source"), queue("target")
	m := &message.Message{Destination: source.Destination, BodyKind: message.BytesBody, Body: bytes.Repeat([]byte("0123456"), 300_000)}
	ch, err := r.sessions[1].Load().Connect(state.Connect{Connection: 1, Epoch: 1}, func(error) {})
	check(t, err)
	_, err = ch.StartEncoded(ch.EncodeSend(nil, state.Send{Destination: source.Destination}, m)...).Wait(t.Context())
	check(t, err)

	others := r.memory.Holder(memory.Sends)
	others.Force(int(r.memory.Cap(memory.Sends)))
	runJob(t, p, partition.JobStep{Address: source, Action: partition.Move, Target: target.Destination})
	wait.For(t, "the forwarder to wait", func() bool { return r.memory.Waiting(memory.Sends) == 1 })
	holds(t, p, target, 0)
	others.Release(others.Held())
	holds(t, p, target, 1)
	wait.For(t, "its memory to be free", func() bool { return r.memory.Used(memory.Sends) == 0 })
}

func TestTargetsDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	p, r := start(t)
	source, full, free := queue("source"), queue("full"), queue("free")
	r.visit(t, 1, send(source, 1, 0), send(source, 2, 0), send(source, 3, 0), send(source, 4, 0), send(source, 5, 0))
	configure(t, p, full, func(s *settings.Settings) { s.MaxDepth = 1 })
	runJob(t, p, partition.JobStep{Address: source, Action: partition.Move, Target: queue("unreachable").Destination, Limit: 1})
	runJob(t, p, partition.JobStep{Address: source, Action: partition.Move, Target: full.Destination, Limit: 3})
	runJob(t, p, partition.JobStep{Address: source, Action: partition.Move, Target: free.Destination})
	if m := holds(t, p, free, 1)[0]; m.Body[0] != 5 || m.Destination != free.Destination || len(m.Properties) > 0 {
		t.Errorf("moved %+v", m)
	}

	// An expired message does not even wait behind others for the same target.
	holds(t, p, full, 1)
	configure(t, p, source, func(s *settings.Settings) { s.ExpiryDestination = full.Destination })
	r.visit(t, 2, send(source, 6, 1))
	wait.For(t, "the expired message to be dropped", func() bool {
		stats, err := p.Queries.DestinationStats(partition.StatsQuery{Address: full})
		check(t, err)
		return stats[0].Totals.Dropped == 1
	})

	configure(t, p, full, func(*settings.Settings) {})
	for i, m := range holds(t, p, full, 3) {
		if int(m.Body[0]) != i+2 {
			t.Errorf("message %d arrived in place %d", m.Body[0], i)
		}
	}
}

func TestRedriveReturnsEachMessageToWhereItDied(t *testing.T) {
	t.Parallel()
	p, r := start(t)
	orders, dead := queue("orders"), queue(state.DeadMessageQueue)
	topic := message.Destination{Kind: message.Topic, Name: "prices"}
	picky, other := state.Address{Destination: topic, Subscription: "picky"}, state.Address{Destination: topic, Subscription: "other"}
	r.visit(t, 1, &state.Subscribe{Consumer: 1, Subscription: state.Subscription{Key: "picky", Topic: ">", Durable: true}})
	configure(t, p, orders, func(s *settings.Settings) { s.DuplicateKey = settings.MessageIDKey })
	r.visit(t, 2, &state.Subscribe{Consumer: 2, Subscription: state.Subscription{Topic: topic.Name}},
		send(orders, 1, 1), send(picky, 2, 1),
		&state.Subscribe{Consumer: 3, Subscription: state.Subscription{Key: "other", Topic: topic.Name, Durable: true}})
	for _, m := range holds(t, p, dead, 3) {
		if origin, _ := m.Properties.Get(state.OriginProperty); origin.Text() != m.Destination.String() || m.Expiration != 0 {
			t.Errorf("a dead message is %+v", m)
		}
	}
	if step := runJob(t, p, partition.JobStep{Address: dead, Action: partition.Redrive}); step.Count != 2 || step.Skipped != 1 || step.More {
		t.Errorf("%+v; the plain subscription's message has nowhere to go", step)
	}
	for id, a := range map[byte]state.Address{1: orders, 2: picky} {
		if m := holds(t, p, a, 1)[0]; m.ID[0] != id || len(m.Properties) > 0 {
			t.Errorf("%v got %+v", a, m)
		}
	}
	holds(t, p, other, 0)
	holds(t, p, dead, 1)
}

func TestTransactionIsReportedStuckAndNotDecided(t *testing.T) {
	t.Parallel()
	p, r := start(t)
	eager, patient := queue("eager"), queue("patient")
	wait.For(t, "a leader", func() bool { _, err := p.Queries.Transits(); return err == nil })
	configure(t, p, eager, func(s *settings.Settings) { s.RecoveryRetries = 1 })
	configure(t, p, patient, func(s *settings.Settings) { s.RecoveryRetries = 1000 })
	for serial, a := range map[uint64]state.Address{1: eager, 2: patient} {
		r.visit(t, 1+serial, &state.Send{Destination: a.Destination, Transaction: serial}, &state.Prepare{Serial: serial, Coordinator: 1},
			&state.Enlist{XID: "x", Serial: serial, Participants: []uint32{1}})
	}
	tried := map[state.Address]partition.Transaction{}
	wait.For(t, "attempts at both", func() bool {
		all, err := p.Queries.Transactions()
		check(t, err)
		for _, tx := range all {
			if tx.Attempts > 0 {
				tried[tx.Queues[0]] = tx
			}
		}
		return len(tried) == 2
	})
	if !tried[eager].Stuck || tried[patient].Stuck || tried[eager].Since == 0 || p.Queries.Stats().Unfinished != 2 {
		t.Errorf("%+v", tried)
	}
}
