package forward

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

// TestTargetThatMovesGetsNothingTwice plays leaders that each die before they record what they carried.
func TestTargetThatMovesGetsNothingTwice(t *testing.T) {
	t.Parallel()
	source, target, renamed := queue("source"), queue("target"), queue("renamed")
	outbox := state.Route{Address: target}
	r, leaders := &router{elsewhere: map[string]*meta.Destination{}}, make(chan *partition.Leader, 1)
	first, second := r.open(t, 1, func(_ context.Context, l *partition.Leader) { leaders <- l }), r.open(t, 2, nil)
	m := &forwarder{leader: <-leaders, router: r, log: hclog.NewNullLogger()}
	r.visit(t, 1, send(source, 1, 0), send(source, 2, 0), send(source, 3, 0), send(source, 4, 0))
	runJob(t, first, partition.JobStep{Address: source, Action: partition.Move, Target: target.Destination})
	carryOne := func(to state.Address, number uint32, p *progress) {
		r.elsewhere["target"], p.page = &meta.Destination{Name: to.Destination, Partition: number}, 1
		wait.For(t, "a message to arrive", func() bool {
			attempt := newAttempt(t.Context(), r)
			defer attempt.end()
			return m.send(attempt, outbox, p) == nil
		})
	}
	carryOne(target, 2, new(progress))
	carryOne(target, 1, new(progress))

	// One seals the target epoch and gets no further, and the target stays where it is.
	r.visit(t, 2, m.leader.Seal(outbox, m.leader.TargetEpoch(outbox)))
	carryOne(target, 1, &progress{moved: 2})

	// The name has become an alias.
	carryOne(renamed, 2, new(progress))

	var got []byte
	for _, m := range slices.Concat(holds(t, second, target, 1), holds(t, first, target, 2), holds(t, second, renamed, 1)) {
		got = append(got, m.Body[0])
	}
	if !slices.Equal(got, []byte{1, 2, 3, 4}) {
		t.Errorf("the messages arrived as %v", got)
	}
}

// BenchmarkRedriveOfAMillion also reports how long another queue's sends waited meanwhile.
func BenchmarkRedriveOfAMillion(b *testing.B) {
	const count, batch = 1_000_000, 10_000
	p, r := start(b)
	ch, err := r.sessions[1].Load().Connect(state.Connect{Connection: 1, Epoch: 1}, func(error) {})
	check(b, err)
	dead, other := queue(state.DeadMessageQueue), queue("other")
	m := &message.Message{Destination: dead.Destination, BodyKind: message.NoBody}
	m.Properties.Set(state.OriginProperty, message.String("queue:orders"))
	sends := slices.Repeat(ch.EncodeSend(nil, state.Send{Destination: dead.Destination}, m), batch)
	var waits []time.Duration
	var redriven int
	for b.Loop() {
		b.StopTimer()
		for range count / batch {
			_, err := ch.StartEncoded(sends...).Wait(b.Context())
			check(b, err)
		}
		b.StartTimer()
		done := make(chan error, 1)
		go func() {
			var err error
			for step := (partition.JobStepResult{More: true}); step.More && err == nil; redriven += step.Count {
				step, err = p.Operator.RunJobStep(b.Context(), partition.JobStep{Address: dead, Action: partition.Redrive, From: step.Next})
			}
			done <- err
		}()
		for len(done) == 0 {
			began := time.Now()
			_, err := ch.Start(send(other, 1, 0)).Wait(b.Context())
			check(b, err)
			waits = append(waits, time.Since(began))
		}
		check(b, <-done)
	}
	wait.For(b, "all to arrive", func() bool {
		stats, err := p.Queries.DestinationStats(partition.StatsQuery{Address: queue("orders")})
		return err == nil && len(stats) == 1 && stats[0].Ready == redriven && redriven == b.N*count
	})
	slices.Sort(waits)
	b.ReportMetric(float64(waits[len(waits)/2].Microseconds())/1000, "median-ms")
	b.ReportMetric(float64(waits[len(waits)-1].Microseconds())/1000, "longest-ms")
}
