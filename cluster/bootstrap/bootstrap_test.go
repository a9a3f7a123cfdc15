package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// host keeps its port and its disk while Bootstrappers come and go on it.
type host struct {
	t        *testing.T
	id       string
	port     *transport.Port
	seeds    []string
	settings Settings
	running  atomic.Pointer[Bootstrapper]
	crash    func()

	mu     sync.Mutex
	boot   uint64
	disk   []byte
	reason string
	// fault, if set, decides whether a save reaches the disk and whether the node then dies.
	fault func(State) (written, dies bool)
}

var errCrash = errors.New("crashed")

// hosts returns n stopped hosts, in order of ID, that all have each other as seeds.
func hosts(t *testing.T, n, expect int) []*host {
	var list []*host
	var seeds []string
	for i := range n {
		h := &host{t: t, id: fmt.Sprint("n", i), settings: Settings{expect, 3, 3}, crash: func() {}, disk: codec.Append(nil, new(State).Code)}
		var err error
		if h.port, err = transport.Listen(transport.Config{Node: h.id, Listen: "127.0.0.1:0"}); err != nil {
			t.Fatal(err)
		}
		h.port.Serve(func(context.Context, transport.Route) (func(net.Conn), error) {
			if b := h.running.Load(); b != nil {
				return b.Serve, nil
			}
			return nil, errCrash
		})
		t.Cleanup(func() {
			if h.crash(); t.Failed() {
				t.Logf("%s is in phase %d and says %q", h.id, h.stored().Phase, h.says())
			}
			h.port.Close()
		})
		list, seeds = append(list, h), append(seeds, h.address())
	}
	for _, h := range list {
		h.seeds = seeds
	}
	return list
}

func (h *host) address() string { return h.port.Addr().String() }

func (h *host) member() gossip.Member {
	return gossip.Member{ID: h.id, Name: h.id, Address: h.address(), Boot: h.boot}
}

func (h *host) stored() State {
	h.mu.Lock()
	defer h.mu.Unlock()
	var s State
	codec.NewReader(h.disk).Fields(s.Code)
	return s
}

func (h *host) store(s State) { h.disk = codec.Append(nil, s.Code) }

// start runs a Bootstrapper, and another whenever a fault kills it.
func (h *host) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	h.crash = func() {
		cancel()
		wg.Wait()
		h.running.Store(nil)
	}
	wg.Go(func() {
		for ctx.Err() == nil {
			h.boot++
			b := New(Config{
				Port: h.port, Self: h.member(), Seeds: h.seeds, Settings: h.settings, State: h.stored(),
				Save: func(s State) error {
					h.mu.Lock()
					defer h.mu.Unlock()
					written, dies := ctx.Err() == nil, ctx.Err() != nil
					if h.fault != nil && written {
						written, dies = h.fault(s)
					}
					if written {
						h.store(s)
					}
					if dies {
						return errCrash
					}
					return nil
				},
				Waiting: func(reason string) {
					h.mu.Lock()
					defer h.mu.Unlock()
					h.reason = reason
				},
			})
			h.running.Store(b)
			if _, err := b.Run(ctx); err == nil {
				return
			}
		}
	})
}

func start(list ...*host) {
	for _, h := range list {
		h.start()
	}
}

func (h *host) await(what string, done func() bool) {
	h.t.Helper()
	wait.For(h.t, h.id+" to have "+what, done)
}

func (h *host) says() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reason
}

func (h *host) awaitReason(text string) {
	h.t.Helper()
	h.await("said "+text, func() bool { return strings.Contains(h.says(), text) })
}

// awaitOneCluster also checks that exactly its initial members may bootstrap.
func awaitOneCluster(t *testing.T, initial int, list ...*host) meta.Bootstrap {
	t.Helper()
	for _, h := range list {
		h.await("formed", func() bool { s := h.stored(); return s.Formed() })
	}
	want := list[0].stored().Bootstrap
	for _, h := range list {
		got := h.stored()
		if !reflect.DeepEqual(got.Bootstrap, want) || len(want.Nodes) != initial || (got.Phase == Decided) != want.Includes(h.id) {
			t.Fatalf("%s has %+v, and %s has %+v", h.id, got, list[0].id, want)
		}
	}
	return want
}

func TestExtraFreshNodesJoinTheOneCluster(t *testing.T) {
	for _, n := range []int{3, 4, 6, 7} {
		list := hosts(t, n, 3)
		start(list...)
		awaitOneCluster(t, 3, list...)
	}
}

func TestNodesFindEachOtherThroughAChain(t *testing.T) {
	list := hosts(t, 5, 5)
	list[4].seeds = nil
	for i, h := range list[:4] {
		h.seeds = []string{list[i+1].address()}
	}
	start(list...)
	awaitOneCluster(t, 5, list...)
}

func TestCrashesAroundEveryWriteLeaveOneCluster(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			list := hosts(t, 3+int(seed%4), 3)
			for i, h := range list {
				random, faults := rand.New(rand.NewPCG(seed, uint64(i))), 0
				h.fault = func(State) (written, dies bool) {
					if faults == 2 || random.IntN(2) == 0 {
						return true, false
					}
					faults++
					return random.IntN(2) == 0, true
				}
			}
			start(list...)
			awaitOneCluster(t, 3, list...)
		})
	}
}

func TestHalvesThatCannotSeeEachOtherWait(t *testing.T) {
	list := hosts(t, 6, 3)
	start(list[:3]...)
	list[0].awaitReason("enough nodes are silent")
	start(list[3])
	awaitOneCluster(t, 3, list[:4]...)
}

func TestDifferingSettingsAreReported(t *testing.T) {
	for want, settings := range map[string]Settings{
		"n2 has expect 5 and this node has 3": {5, 3, 3},
		"n2 has partitions 8 and replicas 3":  {3, 8, 3},
	} {
		list := hosts(t, 3, 3)
		list[2].settings = settings
		start(list...)
		list[0].awaitReason(want)
		list[2].awaitReason("cannot form a cluster")
		list[2].crash()
		list[2].settings = list[0].settings
		start(list[2])
		awaitOneCluster(t, 3, list...)
	}
}

func TestANodeWithoutExpectOnlyJoins(t *testing.T) {
	list := hosts(t, 3, 2)
	list[0].settings.Expect = 0
	start(list[:2]...)
	list[0].awaitReason("waiting for a cluster to join")
	list[1].awaitReason("waiting for 2 nodes to form a cluster and found 1; cannot reach " + list[2].address())
	start(list[2])
	if b := awaitOneCluster(t, 2, list...); b.Includes("n0") {
		t.Fatalf("the initial members are %v", b.Nodes)
	}
}

// proposal has list[0] propose the first three hosts, and the other two promise.
func proposal(list []*host) meta.Bootstrap {
	b := meta.Plan("first", []meta.Node{{ID: "n0"}, {ID: "n1"}, {ID: "n2"}}, 3, 3)
	for _, h := range list[1:3] {
		h.store(State{Phase: Promised, Bootstrap: b, Proposer: "n0", Peers: []gossip.Member{list[0].member()}})
	}
	return b
}

func TestAPromiseHoldsWhileItsProposerIsDown(t *testing.T) {
	for _, decided := range []bool{true, false} {
		list := hosts(t, 4, 3)
		if f := proposal(list); decided {
			list[0].store(State{Phase: Decided, Bootstrap: f})
		}
		start(list[1:]...)
		list[1].awaitReason("waiting for n0 at " + list[0].address())
		list[3].awaitReason("to finish forming")

		// Not even a proposal that skipped the poll gets the promises.
		list[3].running.Load().propose(t.Context(), []gossip.Member{list[1].running.Load().config.Self, list[2].running.Load().config.Self})
		if s := list[1].stored(); list[3].stored().Phase != Fresh || !s.about("first") {
			t.Fatalf("n1 has %+v and n3 %+v", s, list[3].stored())
		}
		start(list[0])
		if b := awaitOneCluster(t, 3, list...); (b.ClusterID == "first") != decided {
			t.Fatalf("decided %v, and the cluster is %s", decided, b.ClusterID)
		}
	}
}

func TestAnInitialMemberOnAnOldCopyOfItsDiskDoesNotBootstrap(t *testing.T) {
	list := hosts(t, 3, 3)
	start(list...)
	awaitOneCluster(t, 3, list...)
	h := list[1]
	h.crash()
	h.store(State{})
	h.start()
	h.await("became a plain member", func() bool { return h.stored().Phase == Member })
}

func TestOnlyANodeWithoutSeedsTakesAnInvitation(t *testing.T) {
	old := hosts(t, 1, 1)[0]
	old.start()
	awaitOneCluster(t, 1, old)
	list := hosts(t, 3, 3)
	list[0].id, list[1].id = "seeded", "seedless"
	list[0].seeds, list[1].seeds = list[0].seeds[2:], list[1].seeds[1:2]
	for _, h := range list[:2] {
		h.start()
		h.awaitReason("waiting for 3 nodes")
		old.running.Load().Invite(t.Context(), h.address())
	}
	awaitOneCluster(t, 1, old, list[1])
	if s := list[0].stored(); s.Phase != Fresh {
		t.Fatalf("a node with seeds of its own has %+v", s)
	}
}

func TestACopiedDataDirectoryIsReported(t *testing.T) {
	list := hosts(t, 2, 2)
	list[1].id = list[0].id
	start(list...)
	list[0].awaitReason("one data directory is a copy")
}

func encoded(t testing.TB, v view) []byte {
	data, err := transport.Encoding.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAViewThatCouldNotBeStoredIsRefused(t *testing.T) {
	from := gossip.Member{ID: "i"}
	for _, v := range []view{
		{},
		{From: from, State: State{Phase: Member}},
		{From: from, State: State{Phase: Member + 1, Bootstrap: meta.Plan("c", []meta.Node{{ID: "i"}}, 2, 1)}},
		{From: from, State: State{Peers: []gossip.Member{{Name: "no ID"}}}},
	} {
		if _, err := decodeView(encoded(t, v)); err == nil {
			t.Errorf("%+v was accepted", v)
		}
	}
}

func FuzzView(f *testing.F) {
	from := gossip.Member{ID: "i", Name: "n", Address: "h:1", Boot: 1}
	state := State{Phase: Promised, Bootstrap: meta.Plan("c", []meta.Node{{ID: "i"}}, 2, 1), Proposer: "i", Peers: []gossip.Member{from}}
	f.Add(encoded(f, view{from, Settings{3, 3, 3}, state}))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if v, err := decodeView(data); err == nil {
			if again, err := decodeView(encoded(t, v)); err != nil || !reflect.DeepEqual(again, v) {
				t.Fatalf("%+v became %+v, %v", v, again, err)
			}
		}
	})
}
