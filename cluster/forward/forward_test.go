package forward

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// router counts the attempts that it directs. Destinations are in partition 1, but for those in elsewhere.
type router struct {
	sessions  [3]atomic.Pointer[route.Session]
	elsewhere map[string]*meta.Destination
	attempts  atomic.Int64
	memory    *memory.Budget // of the partitions
}

func (r *router) Session(number uint32) *route.Session {
	r.attempts.Add(1)
	return r.sessions[number].Load()
}

// Open never answers for the queue "unreachable".
func (r *router) Open(ctx context.Context, d message.Destination, _ bool) (*meta.Destination, error) {
	if d.Name == "unreachable" {
		<-ctx.Done()
	}
	return cmp.Or(r.elsewhere[d.Name], &meta.Destination{Name: d, Partition: 1}), ctx.Err()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs partition 1 with its forwarder.
func start(t testing.TB) (*partition.Partition, *router) {
	r := &router{memory: memory.New(memory.Config{})}
	return r.open(t, 1, func(ctx context.Context, leader *partition.Leader) { Run(ctx, leader, r, hclog.NewNullLogger()) }), r
}

func (r *router) open(t testing.TB, id uint32, whileLeading func(context.Context, *partition.Leader)) *partition.Partition {
	store, err := storage.OpenReplica(t.TempDir(), storage.Options{})
	check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	check(t, consensus.Bootstrap(consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}, "a", []string{"a"}))
	p, err := partition.Open(partition.Config{
		ID: id, Self: "a", Store: store, Memory: r.memory,
		Dial:         func(context.Context, string) (net.Conn, error) { return nil, errors.New("no peers") },
		WhileLeading: whileLeading,
	})
	check(t, err)
	t.Cleanup(func() { _ = p.Close() })
	p.Group().Campaign()
	r.sessions[id].Store(route.Open(route.Config{Node: "a", Local: func() (*partition.Partition, <-chan struct{}) { return p, nil }, Replicas: func() []string { return []string{"a"} }}))
	t.Cleanup(r.sessions[id].Load().Close)
	return p
}

// visit runs commands on a connection that then leaves.
func (r *router) visit(t testing.TB, connection uint64, commands ...state.Command) {
	ch, err := r.sessions[1].Load().Connect(state.Connect{Connection: connection, Epoch: 1}, func(error) {})
	check(t, err)
	for _, command := range commands {
		_, err := ch.Start(command).Wait(t.Context())
		check(t, err)
	}
	ch.Close(false, func(error) {})
}

func TestTransactionThatWaitsForItsManagerIsAskedAboutSlowly(t *testing.T) {
	p, r := start(t)
	began := time.Now()
	r.visit(t, 1, &state.Prepare{Serial: 7, Coordinator: 1},
		&state.Enlist{XID: "x", Serial: 7, Participants: []uint32{1}}, &state.Conclude{XID: "x", Step: state.StepPrepare})
	wait.For(t, "a second question", func() bool { return r.attempts.Load() >= 2 })
	if took := time.Since(began); took < askInterval {
		t.Fatalf("it was asked about twice in %v", took)
	}
	// A rollback leaves no decision to announce, so only asking again can finish it.
	r.visit(t, 2, &state.Conclude{XID: "x", Step: state.StepRollback})
	wait.For(t, "the rollback to finish", func() bool { return p.Queries.Stats().Unfinished == 0 })
}
