package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

func topic(name string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: name}
}

// setting takes "key=value" to set, and "key" to unset.
func setting(d message.Destination, pairs ...string) meta.Configure {
	c := meta.Configure{Destination: d}
	for _, pair := range pairs {
		if key, text, given := strings.Cut(pair, "="); !given {
			c.Unset = append(c.Unset, key)
		} else if err := c.Set.Set(key, text); err != nil {
			panic(err)
		}
	}
	return c
}

func (n *testNode) set(d message.Destination, pairs ...string) {
	n.t.Helper()
	n.must(n.Editor.Configure(n.context(), setting(d, pairs...)))
}

func (n *testNode) setUser(ctx context.Context, u meta.User, mode meta.Mode) error {
	return n.Editor.EditUser(ctx, func([]meta.User) (meta.User, meta.Mode, error) { return u, mode, nil })
}

func (n *testNode) open(d message.Destination) *meta.Destination {
	n.t.Helper()
	found, err := n.Open(n.context(), d, true)
	n.must(err)
	return found
}

func (n *testNode) connect(partition uint32) (*route.Channel, context.Context) {
	n.t.Helper()
	ctx, lost := context.WithCancelCause(n.context())
	channel, err := n.Session(partition).Connect(state.Connect{Connection: lastConnection.Add(1), Epoch: 1}, lost)
	n.must(err)
	return channel, ctx
}

func startSend(channel *route.Channel, c state.Send) route.Pending {
	return channel.StartEncoded(channel.EncodeSend(nil, c, &message.Message{Destination: c.Destination, BodyKind: message.TextBody, Body: []byte("text")})...)
}

// send requires an answer to each of some sends to a destination that was opened at any time.
func (n *testNode) send(d *meta.Destination, want ...state.Status) {
	n.t.Helper()
	channel, ctx := n.connect(d.Partition)
	defer channel.Close(true, func(error) {})
	for i, status := range want {
		if r, err := startSend(channel, state.Send{Destination: d.Name}).Wait(ctx); err != nil || r.Status != status {
			n.t.Fatalf("send %d to %s through %s: %v, %v; want %v", i, d.Name, n.Name(), r.Status, err, status)
		}
	}
}

func (n *testNode) awaitDepth(a state.Address, want int) {
	n.t.Helper()
	n.await(fmt.Sprint(want, " messages at ", a), func() bool {
		rows, _ := n.Inspector.DestinationStats(n.context(), partition.StatsQuery{Address: a, History: true})
		ready := 0
		for _, row := range rows {
			ready += row.Ready
		}
		return len(rows) > 0 && rows[0].Counted && ready == want
	})
}

func at(name string) state.Address { return state.Address{Destination: queue(name)} }

func (n *testNode) refuses(err error, want string) {
	n.t.Helper()
	if _, ok := errors.AsType[*rpc.RefusedError](err); !ok || !strings.Contains(err.Error(), want) {
		n.t.Fatalf("got %v, want a refusal with %q", err, want)
	}
}

// The fourth node has no replica of the metadata, and gets the catalog in deltas.
func TestTheCatalogGovernsEveryNode(t *testing.T) {
	t.Parallel()
	shared := startCluster(t, 4, func(c *Config) { c.Partitions = 2 })
	_, err := shared[0].Operator.CreatePartition(shared[0].context(), controller.PartitionSpec{Name: "ledger", Replicas: 1})
	shared[0].must(err)
	for _, test := range []struct {
		name string
		run  func(n, other *testNode)
	}{
		{"first sends", firstSendsObeyTheirPolicy}, {"users", usersChangeEverywhereAtOnce}, {"aliases", aliasesReachOneQueue},
		{"auto_create", autoCreateBindsOnlyClients}, {"moves", onlyAnEmptyQueueMoves}, {"deletion", deletionIsFinal},
		{"jobs", jobsCrossPartitions}, {"wildcards", wildcardSubscriptionsSpanPartitions}, {"XA", anOperatorDecidesXA},
		{"edits of users", noEditOfAUserIsLost}, {"questions", questionsReachEveryNode}, {"metrics", metricsFollowTheWork},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(&testNode{Node: shared[0].Node, t: t}, &testNode{Node: shared[3].Node, t: t})
		})
	}
}

func firstSendsObeyTheirPolicy(n, other *testNode) {
	n.set(queue("capped.>"), "max_depth=1")
	for i := range 10 {
		other.send(other.open(queue(fmt.Sprint("capped.q", i))), state.OK, state.Full)
	}
	d := other.open(queue("capped.q0"))
	n.set(queue("capped.*"), "max_depth=2")
	other.send(d, state.OK, state.Full)
	n.must(n.Editor.DeleteDestination(n.context(), queue("capped.>"), false))
	other.send(d, state.Full)
	n.must(n.Editor.DeleteDestination(n.context(), queue("capped.*"), false))
	other.send(d, state.OK)
	n.refuses(n.Editor.DeleteDestination(n.context(), queue("capped.*"), false), "there is no")
}

func usersChangeEverywhereAtOnce(n, other *testNode) {
	ctx := n.context()
	_, changed := other.WatchCatalog()
	n.must(n.setUser(ctx, meta.User{Name: "app", Roles: []string{"r"}, Credentials: []byte("h")}, meta.Always))
	n.must(n.Editor.PutProvider(ctx, meta.Provider{Name: "far", Address: "h:1"}, meta.Always))
	n.must(n.Editor.PutVariable(ctx, meta.Variable{Name: "v", Value: "x"}, meta.Always))
	<-changed
	if c := other.Catalog(); len(c.Users()) != 1 || len(c.Providers()) != 1 || len(c.Variables()) != 1 {
		n.t.Fatalf("the other node has %v, %v and %v", c.Users(), c.Providers(), c.Variables())
	}
	n.must(errors.Join(other.setUser(ctx, meta.User{Name: "app"}, meta.Remove), other.Editor.DeleteProvider(ctx, "far"), other.Editor.DeleteVariable(ctx, "v")))
	_, saved, err := datadir.Dir(n.config.DataDir).LoadCatalog(n.ClusterID())
	if err != nil || saved.RulesRevision() != other.Catalog().RulesRevision() || len(saved.Users())+len(saved.Providers())+len(saved.Variables()) > 0 {
		n.t.Fatalf("a restart would bring back %v: %v", saved.Users(), err)
	}
	n.refuses(other.Editor.DeleteProvider(ctx, "far"), "there is no provider")
	n.refuses(other.setUser(ctx, meta.User{Name: "app"}, meta.IfPresent), "there is no user")
	n.refuses(n.setUser(ctx, meta.User{Name: "a:b"}, meta.Always), "colon")
	n.refuses(n.Editor.PutVariable(ctx, meta.Variable{Name: "v", Value: strings.Repeat("x", 64<<10)}, meta.Always), "longer than")
}

func noEditOfAUserIsLost(n, other *testNode) {
	ctx := n.context()
	n.must(n.setUser(ctx, meta.User{Name: "ann", Credentials: []byte("old")}, meta.Always))
	overtaken := false
	n.must(other.Editor.EditUser(ctx, func(users []meta.User) (meta.User, meta.Mode, error) {
		if !overtaken {
			overtaken = true
			n.must(n.setUser(ctx, meta.User{Name: "ann", Credentials: []byte("new")}, meta.Always))
		}
		return meta.User{Name: "ann", Roles: []string{"r"}, Credentials: users[0].Credentials}, meta.IfPresent, nil
	}))
	if ann, _ := other.Catalog().User("ann"); string(ann.Credentials) != "new" || len(ann.Roles) != 1 {
		n.t.Errorf("after both changes she has %q and %v", ann.Credentials, ann.Roles)
	}
	n.must(n.setUser(ctx, meta.User{Name: "ann"}, meta.Remove))
}

func aliasesReachOneQueue(n, other *testNode) {
	n.set(queue("real"), "aliases=nick")
	other.send(other.open(queue("nick")), state.OK)
	n.awaitDepth(at("real"), 1)
	n.awaitDepth(at("nick"), 1)
	n.refuses(other.Editor.Configure(n.context(), setting(queue("rival"), "aliases=nick")), "already names")
	n.refuses(other.Editor.DeleteDestination(n.context(), queue("nick"), false), "is an alias")
	other.set(queue("nick"), "aliases", "max_depth=1")
	n.send(n.open(queue("real")), state.Full)
}

func autoCreateBindsOnlyClients(n, other *testNode) {
	ctx := n.context()
	n.must(n.Editor.SetAutoCreate(ctx, false, meta.Always))
	defer func() { n.must(n.Editor.SetAutoCreate(ctx, true, meta.Always)) }()
	if _, err := other.Open(ctx, queue("declared"), true); !errors.Is(err, catalog.ErrNoDestination) || !strings.Contains(err.Error(), "auto_create") {
		n.t.Fatal(err)
	}
	n.set(queue("declared"))
	other.open(queue("declared"))
	other.open(queue(state.DeadMessageQueue))
	other.locate("target", true)
	_, err := n.Jobs.RunJobOnce(ctx, partition.JobStep{Address: at("declared"), Action: partition.Move, Target: queue("misspelt")})
	n.refuses(err, "auto_create")
}

func onlyAnEmptyQueueMoves(n, other *testNode) {
	ctx, old := n.context(), other.open(queue("mover"))
	other.send(old, state.OK)
	n.refuses(n.Editor.Configure(ctx, setting(old.Name, "partition=ledger", "max_depth=1")), "not empty")
	n.refuses(n.Editor.Configure(ctx, setting(old.Name, "partition=nowhere")), "no partition named")
	other.send(old, state.OK)
	if report, err := n.Jobs.RunJobOnce(ctx, partition.JobStep{Address: at("mover"), Action: partition.Purge}); err != nil || report.Count != 2 {
		n.t.Fatalf("purged %+v, %v", report, err)
	}
	n.set(old.Name, "partition=ledger", "max_depth=1")
	other.send(old, state.Gone)
	moved, err := other.Reopen(ctx, old.Name, false)
	if err != nil || moved.Partition != 3 {
		n.t.Fatalf("it is %+v, %v", moved, err)
	}
	other.send(moved, state.OK, state.Full)
}

func deletionIsFinal(n, other *testNode) {
	ctx := n.context()
	n.set(queue("doomed"), "max_depth=1", "partition=ledger")
	old := other.open(queue("doomed"))
	other.send(old, state.OK)
	n.refuses(n.Editor.DeleteDestination(ctx, old.Name, true), "not empty")
	n.must(other.Editor.DeleteDestination(ctx, old.Name, false))
	other.send(old, state.Gone)
	if _, err := n.Open(ctx, old.Name, false); !errors.Is(err, catalog.ErrNoDestination) {
		n.t.Fatal(err)
	}
	// The next one of its name meets the tombstone.
	n.set(queue("doomed"), "partition=ledger")
	other.send(other.open(old.Name), state.OK, state.OK)
	n.awaitDepth(at("doomed"), 2)
	n.refuses(n.Editor.DeleteDestination(ctx, queue(state.DeadMessageQueue), false), "belongs to the broker")
}

func jobsCrossPartitions(n, other *testNode) {
	ctx := n.context()
	n.set(queue("far"), "partition=ledger", "aliases=yonder", "max_depth=2")
	n.send(n.open(queue("near")), state.OK, state.OK, state.OK, state.OK)
	for _, via := range []*testNode{n, other} {
		page, err := via.Inspector.List(ctx, inspect.Listing{Listing: partition.Listing{Address: at("near"), Limit: 3}})
		if err != nil || len(page.Items) != 3 || !page.More {
			n.t.Fatalf("listed %+v, %v", page, err)
		}
		_, err = via.Inspector.List(ctx, inspect.Listing{Listing: partition.Listing{Address: at("near"), Selector: "(("}})
		n.refuses(err, "invalid")
	}
	if report, err := other.Jobs.RunJobOnce(ctx, partition.JobStep{Address: at("near"), Action: partition.Move, Target: queue("yonder"), Limit: 3}); err != nil || report.Count != 3 {
		n.t.Fatalf("moved %+v, %v", report, err)
	}
	n.awaitDepth(at("far"), 2)
	n.await("the message that does not fit", func() bool {
		transits, err := other.Inspector.Transits(ctx)
		return err == nil && len(transits) == 1 && transits[0].Entries == 1
	})
	n.set(queue("far"), "max_depth")
	n.awaitDepth(at("far"), 3)
	n.must(other.Jobs.Reset(ctx, state.Reset{Address: at("far"), Counters: true}))
	if rows, err := n.Inspector.DestinationStats(ctx, partition.StatsQuery{Address: at("far")}); err != nil || rows[0].Totals.Enqueued != 0 {
		n.t.Fatalf("after a reset: %+v, %v", rows, err)
	}
	_, err := n.Inspector.DestinationStats(ctx, partition.StatsQuery{Address: at("absent")})
	n.refuses(err, "there is no")
}

func wildcardSubscriptionsSpanPartitions(n, other *testNode) {
	ctx, address := n.context(), state.Address{Subscription: "key"}
	n.set(topic("news.>"), "max_depth=1")
	other.open(topic("news.*"))
	var channels []*route.Channel
	for _, id := range n.InitialPartitions() {
		channel, ctx := other.connect(id)
		r, err := channel.Start(&state.Subscribe{Consumer: uint64(id), Subscription: state.Subscription{Key: "key", Topic: "news.*", Durable: true}}).Wait(ctx)
		if channels = append(channels, channel); err != nil || r.Status != state.OK {
			n.t.Fatal(r.Status, err)
		}
	}
	byPartition := make(map[uint32]*meta.Destination)
	for i := 0; len(byPartition) < 2; i++ {
		d := n.open(topic(fmt.Sprint("news.t", i)))
		byPartition[d.Partition] = d
	}
	for _, d := range byPartition {
		n.send(d, state.OK, state.Full)
	}
	n.set(topic("news.>"), "max_depth=2")
	n.send(byPartition[2], state.OK, state.Full)
	listed := 0
	for page := (inspect.ListPage{ListPage: partition.ListPage{More: true}}); page.More; listed += len(page.Items) {
		var err error
		page, err = other.Inspector.List(ctx, inspect.Listing{Partition: page.NextPartition, Listing: partition.Listing{Address: address, From: page.Next, Limit: 1}})
		n.must(err)
	}
	if subscribers, err := n.Inspector.Subscribers(ctx, address); err != nil || len(subscribers) != 2 || subscribers[0].Node != other.ID() || listed != 3 {
		n.t.Fatalf("%d messages; subscribers %+v, %v", listed, subscribers, err)
	}
	n.refuses(n.Jobs.Unsubscribe(ctx, "key"), "has a consumer")
	for _, channel := range channels {
		closed := make(chan error, 1)
		channel.Close(true, func(err error) { closed <- err })
		n.must(<-closed)
	}
	n.must(n.Jobs.Unsubscribe(ctx, "key"))
	n.refuses(n.Jobs.Unsubscribe(ctx, "key"), "no such subscription")
	n.refuses(n.Editor.Configure(ctx, setting(topic("news.t0"), "partition=ledger")), "a topic stays")
}

func anOperatorDecidesXA(n, other *testNode) {
	ctx, d := n.context(), n.open(queue("xa"))
	begin := func(xid string, prepare bool) {
		connect, channels := state.Connect{Connection: lastConnection.Add(1), Epoch: 1}, make(map[uint32]*route.Channel)
		for _, id := range n.InitialPartitions() {
			channels[id], _ = n.Session(id).Connect(connect, func(error) {})
		}
		startSend(channels[d.Partition], state.Send{Destination: d.Name, Transaction: 1})
		_, err := channels[d.Partition].Start(&state.Prepare{Serial: 1, Coordinator: n.Home(xid)}).Wait(ctx)
		n.must(err)
		last := channels[n.Home(xid)].Start(&state.Enlist{XID: xid, Serial: 1, Participants: []uint32{d.Partition}})
		if prepare {
			last = channels[n.Home(xid)].Start(&state.Conclude{XID: xid, Step: state.StepPrepare})
		}
		_, err = last.Wait(ctx)
		n.must(err)
	}
	begin("yes\xff", true)
	begin("no", true)
	begin("early", false)
	if all, err := other.Inspector.Transactions(ctx); err != nil || len(all) != 6 {
		n.t.Fatalf("transactions are %+v, %v", all, err)
	}
	n.refuses(other.Editor.DeleteDestination(ctx, d.Name, false), "prepared transaction")
	n.refuses(other.Jobs.FinishXA(ctx, "early", true), "not been prepared")
	for range 2 {
		n.must(errors.Join(other.Jobs.FinishXA(ctx, "yes\xff", true), other.Jobs.FinishXA(ctx, "no", false), other.Jobs.FinishXA(ctx, "early", false)))
	}
	n.refuses(other.Jobs.FinishXA(ctx, "yes\xff", false), "has committed")
	n.refuses(other.Jobs.FinishXA(ctx, "no", true), "rolled back")
	n.refuses(other.Jobs.FinishXA(ctx, "unheard of", true), "no such")
	n.awaitDepth(at("xa"), 1)
	n.await("no transaction", func() bool { all, err := other.Inspector.Transactions(ctx); return err == nil && len(all) == 0 })
}

func questionsReachEveryNode(n, other *testNode) {
	ctx := n.context()
	echo := rpc.Method[[]byte, []byte]{Name: "echo"}
	echo.Handle(n.RPC, func(_ context.Context, question []byte) ([]byte, error) { return question, nil })
	echo.Handle(other.RPC, func(context.Context, []byte) ([]byte, error) { return nil, rpc.Refuse("not today") })
	answers := echo.CallAll(ctx, other.RPC, []byte("hello"))
	if len(answers) != 4 || string(answers[0].Value) != "hello" || !errors.Is(answers[1].Err, errors.ErrUnsupported) {
		n.t.Fatalf("the answers are %+v", answers)
	}
	if s := n.Inspector.BriefStatus(ctx); len(s.Nodes) != 4 || s.Queues != nil || n.NodeName(other.ID()) != "n3" {
		n.t.Errorf("the brief status is %+v", s)
	}
	n.refuses(answers[3].Err, "not today")
	n.refuses(echo.CallAll(ctx, other.RPC, make([]byte, 2<<20))[0].Err, "longer than")
}

func metricsFollowTheWork(n, _ *testNode) {
	n.await("a leader's numbers", func() bool {
		for _, r := range n.Metrics().Replicas {
			if r.Leading && r.Group != meta.MetadataGroup && len(r.Followers) == 2 && r.Elections > 0 && r.LogBytes > 0 && r.DiskFree > 0 {
				var commits, syncs dto.Metric
				n.must(errors.Join(r.Commit.Write(&commits), r.Sync.Write(&syncs)))
				return commits.GetHistogram().GetSampleSum() > 0 && syncs.GetHistogram().GetSampleCount() > 0 && len(n.Inspector.LocalDestinationStats()) > 0
			}
		}
		return false
	})
	n.await("the cluster version", func() bool { return n.cache.Layout().ClusterVersion == format.Latest })
}
