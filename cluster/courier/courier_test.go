package courier

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/link"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// router leads to a single partition, and counts the trips that go there.
type router struct {
	link  atomic.Pointer[link.Link]
	trips atomic.Int64
}

func (r *router) Link(uint32) *link.Link {
	r.trips.Add(1)
	return r.link.Load()
}

// Locate never answers for the queue "unreachable".
func (*router) Locate(ctx context.Context, d message.Destination, _ bool) (uint32, error) {
	if d.Name == "unreachable" {
		<-ctx.Done()
	}
	return 1, ctx.Err()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func start(t *testing.T) (*partition.Partition, *router) {
	r := new(router)
	store, err := storage.OpenReplica(t.TempDir(), storage.Options{})
	check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	check(t, consensus.Bootstrap(consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}, "a", []string{"a"}))
	p, err := partition.Open(partition.Config{
		ID: 1, Self: "a", Store: store,
		Dial:   func(context.Context, string) (net.Conn, error) { return nil, errors.New("no peers") },
		Duties: func(ctx context.Context, leader *partition.Leader) { Run(ctx, leader, r, hclog.NewNullLogger()) },
	})
	check(t, err)
	t.Cleanup(func() { _ = p.Close() })
	p.Group().Campaign()
	r.link.Store(link.Open(link.Config{Partition: 1, Node: "a", Local: func() (*partition.Partition, <-chan struct{}) { return p, nil }, Replicas: func() []string { return []string{"a"} }}))
	t.Cleanup(r.link.Load().Close)
	return p, r
}

// visit runs commands on a connection that then leaves.
func (r *router) visit(t *testing.T, connection uint64, commands ...state.Command) {
	lane, err := r.link.Load().Connect(state.Connect{Connection: connection, Epoch: 1}, func(error) {})
	check(t, err)
	for _, command := range commands {
		_, err := lane.Start(command).Wait(t.Context())
		check(t, err)
	}
	lane.Close(false, func(error) {})
}

func TestTransactionThatWaitsForItsManagerIsAskedAboutSlowly(t *testing.T) {
	p, r := start(t)
	began := time.Now()
	r.visit(t, 1, &state.Prepare{Serial: 7, Coordinator: 1},
		&state.Enlist{XID: "x", Serial: 7, Participants: []uint32{1}}, &state.Conclude{XID: "x", Step: state.StepPrepare})
	await(t, "a second question", func() bool { return r.trips.Load() >= 2 })
	if took := time.Since(began); took < askInterval {
		t.Fatalf("it was asked about twice in %v", took)
	}
	// A rollback leaves no decision to announce, so only asking again can finish it.
	r.visit(t, 2, &state.Conclude{XID: "x", Step: state.StepRollback})
	await(t, "the rollback to finish", func() bool { return p.Stats().Unfinished == 0 })
}
