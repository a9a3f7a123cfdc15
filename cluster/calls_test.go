package cluster

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/partition"
)

// remoteCaller returns an endpoint that reaches n through its port, as another node does.
func (n *testNode) remoteCaller() *rpc.Endpoint {
	return rpc.New(n.ctx, rpc.Config{Self: "another", Peers: n.peers, Cache: n.cache, PartitionLeader: n.sessions.Leader})
}

// FuzzCalls calls a real leader, because some requests go into its logs.
func FuzzCalls(f *testing.F) {
	n := startCluster(f, 1)[0]
	d, caller := n.open(queue("a")), n.remoteCaller()
	n.send(d, state.OK, state.OK, state.OK)
	seeded := make(map[string]bool)
	add := func(method string, request any) {
		body, err := cbor.Marshal(request)
		n.must(err)
		if _, err := (rpc.Method[any, any]{Name: method}).Call(f.Context(), caller, n.ID(), request); errors.Is(err, errors.ErrUnsupported) {
			f.Fatalf("there is no method %s", method)
		}
		seeded[method] = true
		f.Add(method, body)
	}
	add("catalog.apply", map[string]any{"Source": map[string]any{"Node": "n"}, "Wildcard": topic("t.*")})
	add("catalog.release", state.Delete{Destination: queue("b"), Version: 1})
	add("catalog.release", state.Delete{Version: 1})
	add("catalog.create", map[string]any{"Destination": queue("c")})
	add("catalog.create", map[string]any{"Destination": message.Destination{Kind: 99, Name: "c"}})
	add("controller.register", meta.Member{Node: meta.Node{ID: "i", Name: "n"}, Zone: "z", Supports: format.Latest})
	add("controller.register", meta.Member{Supports: format.Latest})
	add("inspect.stats", partition.StatsQuery{Address: at("a"), History: true})
	add("inspect.subscribers", at("a"))
	add("inspect.transactions", rpc.None{})
	add("inspect.transits", rpc.None{})
	add("inspect.list", partition.Listing{Address: at("a"), Selector: "n = 1", Limit: 2, BodyBytes: 9})
	add("jobs.step", partition.JobStep{Address: at("b"), Action: partition.Move, Target: queue("a"), Limit: 1})
	add("jobs.count", partition.JobStep{Address: at("a"), Action: partition.Redrive, Selector: "n = 1"})
	add("jobs.unsubscribed", []state.Address{{Destination: topic("t"), Subscription: "s"}})
	add("jobs.progress", state.JobID(1))
	add("jobs.cancel", state.JobID(1))
	add("jobs.reset", state.Reset{Address: at("a"), Counters: true})
	add("jobs.reset", state.Reset{Address: state.Address{Subscription: "s"}, History: true})
	add("jobs.unsubscribe", "s")
	f.Fuzz(func(t *testing.T, method string, body []byte) {
		if !seeded[method] {
			return // others, such as a drain, rightly change what the checks below need
		}
		allocation.Bound(t, allocation.Usual)
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond) // an error that is no refusal is retried until then
		defer cancel()
		_, _ = rpc.PartitionMethod[cbor.RawMessage, cbor.RawMessage]{Name: method}.Call(brief, caller, d.Partition, body)

		long, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := n.Refresh(long); err != nil || n.Err() != nil {
			t.Fatalf("the metadata group applies nothing after it: %v, %v\n%s", err, n.Err(), &n.log)
		}
		if err := n.Jobs.Reset(long, state.Reset{Address: at("a")}); err != nil {
			t.Fatalf("the partition applies nothing after it: %v\n%s", err, &n.log)
		}
	})
}
