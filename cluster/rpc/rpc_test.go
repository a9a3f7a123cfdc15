package rpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/watch"
)

// network connects endpoints in memory. A frozen node takes requests and never answers.
type network struct {
	endpoints map[string]*Endpoint
	frozen    string
	leader    watch.Value[string] // of every partition
	stop      context.CancelFunc
}

func (n *network) NameOf(node string) string { return node }
func (n *network) Alive(node string) bool    { return node != n.frozen }
func (n *network) Everyone() []string        { return slices.Sorted(maps.Keys(n.endpoints)) }

func (n *network) Call(ctx context.Context, node string, request []byte) ([]byte, error) {
	if node == n.frozen {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return n.endpoints[node].answer(request)
}

// newNetwork returns a cluster of the nodes a, b and c.
func newNetwork(t testing.TB) *network {
	ctx, stop := context.WithCancel(t.Context())
	n := &network{endpoints: make(map[string]*Endpoint), stop: stop}
	decision := meta.Plan("cluster", []meta.Node{{ID: "a"}, {ID: "b"}, {ID: "c"}}, 1, 3)
	for _, node := range decision.Nodes {
		cache := metacache.New("no-such-directory", hclog.NewNullLogger(), func(*meta.Layout) {})
		cache.Load(&decision, decision.Layout())
		e := New(ctx, Config{
			Self: node.ID, Peers: n, Cache: cache, MetadataLeader: func() string { return "" },
			PartitionLeader: func(uint32) (string, <-chan struct{}, error) {
				leader, changed := n.leader.Get()
				return leader, changed, nil
			},
		})
		e.Open()
		n.endpoints[node.ID] = e
	}
	return n
}

func TestErrorsKeepTheirKindBetweenNodes(t *testing.T) {
	n := newNetwork(t)
	method := Method[int, None]{Name: "fail"}
	errs := []error{nil, Refuse("no"), fmt.Errorf("wrapped: %w", NotFound("none")), errors.ErrUnsupported, errors.New("busy"), errors.New("")}
	method.Handle(n.endpoints["b"], func(_ context.Context, i int) (None, error) { return None{}, errs[i] })
	for i, want := range errs {
		_, got := method.Call(t.Context(), n.endpoints["a"], "b", i)
		gotRefusal, _ := errors.AsType[*RefusedError](got)
		wantRefusal, _ := errors.AsType[*RefusedError](want)
		if (got == nil) != (want == nil) || !reflect.DeepEqual(gotRefusal, wantRefusal) || errors.Is(got, errors.ErrUnsupported) != errors.Is(want, errors.ErrUnsupported) {
			t.Errorf("%v arrived as %v", want, got)
		}
	}
	for _, node := range []string{"a", "c"} {
		if _, err := method.Call(t.Context(), n.endpoints["a"], node, 0); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s has no handler, and gave %v", node, err)
		}
	}
}

func TestReleasesWithOtherFieldsUnderstandEachOther(t *testing.T) {
	type older struct{ Name string }
	type newer struct {
		Name  string
		Added []int
	}
	n := newNetwork(t)
	Method[older, older]{Name: "echo"}.Handle(n.endpoints["b"], func(_ context.Context, q older) (older, error) { return q, nil })
	got, err := Method[newer, newer]{Name: "echo"}.Call(t.Context(), n.endpoints["a"], "b", newer{"not UTF-8 \xff", []int{1}})
	if err != nil || got.Name != "not UTF-8 \xff" || got.Added != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

// CBOR drops a field that is unexported, or that another of its name hides.
func survives[T any](t *testing.T, random *rand.Rand) {
	t.Helper()
	n := newNetwork(t)
	method := Method[None, T]{Name: "get"}
	var want T
	fill(t, reflect.ValueOf(&want).Elem(), random)
	method.Handle(n.endpoints["b"], func(context.Context, None) (T, error) { return want, nil })
	if got, err := method.Call(t.Context(), n.endpoints["a"], "b", None{}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v became %+v, %v", want, got, err)
	}
}

// fill makes every part of a value differ from zero.
func fill(t *testing.T, v reflect.Value, random *rand.Rand) {
	if !v.CanSet() {
		t.Fatalf("an unexported field of type %v cannot be sent", v.Type())
	}
	switch number := 1 + random.IntN(100); v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field, random)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), random)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), random)
	case reflect.Array:
		fill(t, v.Index(0), random)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(t, key, random)
		fill(t, value, random)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString(fmt.Sprint("\xff", number))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(number).Convert(v.Type()))
	}
}

func TestThePartitionsTypesArriveWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, check := range []func(*testing.T, *rand.Rand){
		survives[partition.StatsQuery], survives[partition.DestinationStats], survives[partition.Subscriber], survives[partition.Transaction],
		survives[partition.Listing], survives[partition.ListPage], survives[partition.JobStep], survives[partition.JobStepResult],
		survives[partition.Counted], survives[partition.JobProgress], survives[state.OutboxCount], survives[state.Reset],
		survives[state.Reassign], survives[state.Delete], survives[meta.Member], survives[placement.Step],
		survives[partition.Query], survives[partition.Page],
	} {
		check(t, random)
	}
}

func TestTheLargestStepOfAJobFitsInARequest(t *testing.T) {
	ranges := slices.Repeat([]state.Range{{First: math.MaxUint64, Last: math.MaxUint64}}, 40_000)
	step := partition.JobStep{Only: &partition.Selection{Selection: state.Selection{Bodies: ranges}}}
	if _, err := encodeWithin(step, maxRequestSize); err != nil {
		t.Error(err)
	}
}

func TestACallLeavesAFrozenPartitionLeaderWhenAnotherIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		method := PartitionMethod[None, uint32]{Name: "which"}
		method.Handle(n.endpoints["c"], func(_ context.Context, partition uint32, _ None) (uint32, error) { return partition, nil })
		n.frozen = "b"
		n.leader.Set("b")
		began := time.Now()
		time.AfterFunc(time.Minute, func() { n.leader.Set("c") })
		if got, err := method.Call(t.Context(), n.endpoints["a"], 7, None{}); got != 7 || err != nil || time.Since(began) > time.Minute+MaxRetryPause {
			t.Errorf("got %d, %v after %v", got, err, time.Since(began))
		}
	})
}

func TestACallFindsTheMetadataLeaderPastAFrozenNodeAndRemembersIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		method := MetadataMethod[None]{Name: "confirm"}
		method.Handle(n.endpoints["a"], func(context.Context, None) error { return errors.New("not the leader") })
		method.Handle(n.endpoints["c"], func(context.Context, None) error { return nil })
		n.frozen = "b"
		for _, limit := range []time.Duration{FirstAttemptTimeout + MaxRetryPause, 0} {
			began := time.Now()
			if err := method.Call(t.Context(), n.endpoints["a"], None{}); err != nil || time.Since(began) > limit {
				t.Errorf("%v after %v, and the limit is %v", err, time.Since(began), limit)
			}
		}
	})
}

func TestRetriesEndWithTheCallerOrTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.frozen = "b"
		n.leader.Set("b")
		method := PartitionMethod[None, None]{Name: "never"}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := method.Call(ctx, n.endpoints["a"], 1, None{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("at the caller's deadline: %v", err)
		}
		time.AfterFunc(time.Hour, n.stop)
		if _, err := method.Call(t.Context(), n.endpoints["a"], 1, None{}); !errors.Is(err, ErrClosed) {
			t.Errorf("at shutdown: %v", err)
		}
	})
}

func TestCallAllGivesLittleTimeToANodeThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		method := Method[None, string]{Name: "who"}
		for node, e := range n.endpoints {
			method.Handle(e, func(context.Context, None) (string, error) { return node, nil })
		}
		n.frozen = "b"
		began := time.Now()
		got := method.CallAll(t.Context(), n.endpoints["a"], None{})
		if got[0].Value != "a" || got[1].Err == nil || got[2].Value != "c" || time.Since(began) != absentTimeout {
			t.Errorf("got %+v after %v", got, time.Since(began))
		}
	})
}

// withState gives a node's cache a state with a destination and a changed layout.
func withState(e *Endpoint) *meta.State {
	s := meta.New()
	s.Apply(meta.RecordBootstrap{Bootstrap: *e.config.Cache.Bootstrap()})
	s.Apply(meta.Amend{Basis: s.Layout().Version, TogglePause: true})
	s.Apply(meta.CreateDestination{Destination: message.Destination{Kind: message.Queue, Name: "q"}, Limit: 1})
	e.config.Cache.Applied(s, true)
	return s
}

func TestOnlyAConfirmedReplyBringsTheFirstCatalog(t *testing.T) {
	n := newNetwork(t)
	caller, leader := n.endpoints["a"], n.endpoints["b"]
	s := withState(leader)
	caller.config.MetadataLeader = func() string { return "b" }
	MetadataMethod[bool]{Name: "call"}.Handle(leader, func(_ context.Context, succeed bool) error {
		if !succeed {
			return Refuse("no")
		}
		return nil
	})
	for _, c := range []struct{ unconfirmed, succeed, known bool }{{true, true, false}, {false, false, false}, {false, true, true}} {
		err := MetadataMethod[bool]{Name: "call", Unconfirmed: c.unconfirmed}.Call(t.Context(), caller, c.succeed)
		if cache := caller.config.Cache; (err == nil) != c.succeed || !cache.Layout().Paused || (cache.Catalog().Revision() == s.Catalog().Revision()) != c.known {
			t.Errorf("%+v: %v, and the cache is at %+v", c, err, cache.Position())
		}
	}
}

// claimsAMillion is a list that claims a million items, and has one.
var claimsAMillion = []byte{0x9a, 0x00, 0x0f, 0x42, 0x40, 0xa0}

func FuzzRequest(f *testing.F) {
	e := newNetwork(f).endpoints["a"]
	withState(e)
	Method[[]partition.JobStep, []partition.JobStep]{Name: "echo"}.Handle(e, func(_ context.Context, q []partition.JobStep) ([]partition.JobStep, error) { return q, nil })
	body, _ := encoding.Marshal([]partition.JobStep{{Selector: "n = 1", Gone: make([]state.Address, 1)}})
	seed, _ := encoding.Marshal(request{Method: "echo", Body: body})
	f.Add(seed)
	f.Add(bytes.Replace(seed, body, claimsAMillion, 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if answer, err := e.answer(data); err == nil {
			if err := decoding.Unmarshal(answer, new(reply)); err != nil {
				t.Fatalf("the reply cannot be read: %v", err)
			}
		}
	})
}

// replying is a network in which every call gets the same reply.
type replying struct {
	*network
	reply []byte
}

func (r replying) Call(context.Context, string, []byte) ([]byte, error) { return r.reply, nil }

func FuzzReply(f *testing.F) {
	type lists struct {
		Stats        []partition.DestinationStats
		Subscribers  []partition.Subscriber
		Transactions []partition.Transaction
		Transits     []state.OutboxCount
		Page         partition.ListPage
		Step         partition.JobStepResult
	}
	callee := newNetwork(f).endpoints["b"]
	withState(callee)
	body, _ := encoding.Marshal(lists{
		Stats: []partition.DestinationStats{{History: []state.Hour{{Start: 1}}}}, Subscribers: make([]partition.Subscriber, 1),
		Transactions: make([]partition.Transaction, 1), Transits: make([]state.OutboxCount, 1), Page: partition.ListPage{Items: []partition.Listed{{Data: []byte("m")}}},
	})
	seed, _ := encoding.Marshal(reply{Update: callee.config.Cache.UpdateSince(metacache.Position{}, true), Body: body})
	f.Add(seed)
	f.Add(bytes.Replace(seed, body, slices.Concat([]byte("\xa1\x65Stats"), claimsAMillion), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		n := newNetwork(t)
		caller := n.endpoints["a"]
		caller.config.Peers = replying{n, data}
		if got, err := call[None, lists](t.Context(), caller, "b", request{}, None{}, true); err == nil {
			if again, err := encoding.Marshal(got); err != nil || decoding.Unmarshal(again, new(lists)) != nil {
				t.Fatalf("%+v cannot be passed on: %v", got, err)
			}
		}
	})
}
