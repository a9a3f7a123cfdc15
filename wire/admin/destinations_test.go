package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/admin/console"
	"github.com/quoratemq/quorate/wire/client"
)

func TestOneNode(t *testing.T) {
	t.Parallel()
	start(t, Config{Version: "v1", Console: console.Handler()}).each(map[string]func(rig){
		"list": testList, "stats": testStats, "rates": testRates, "why": testWhy, "seed": testSeedRacingAClient, "settings": testSettings,
		"subscriptions": testSubscriptions, "temporaries": testTemporaries, "metrics": testMetrics,
		"messages": testMessages, "bodies": testBodies, "send": testSend, "job steps": testJobSteps, "dead": testDead,
		"connections": testConnections, "transactions": testTransactions,
		"paths": testPaths, "bad requests": testBadRequests, "strangers": testStrangers,
	})
}

func (r rig) names(q api.DestinationQuery) string {
	r.Helper()
	var all []string
	for more := true; more; {
		page := do(r, api.ListDestinations, q)
		all = append(all, convert(page.Items, func(d api.Destination) string { return d.Name })...)
		if q.Cursor, more = page.Next, page.Next != ""; !more && *page.Total != len(all) {
			r.Errorf("the total is %d for %q", *page.Total, all)
		}
	}
	return strings.Join(all, " ")
}

func testList(r rig) {
	for name, depth := range map[string]int{"list.a": 1, "list.b": 3, "list.c": 2, "list.d": 2} {
		r.fill(client.Queue(name), depth)
	}
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: topic("list.t")})
	q := api.DestinationQuery{Search: api.Search{Search: "LIST.", Paging: api.Paging{Limit: 2}}}
	r.want("by name", r.names(q), "list.a list.b list.c list.d list.t")
	q.Sort, q.Kind = "depth", api.KindQueue
	r.want("by depth", r.names(q), "list.b list.c list.d list.a")

	q.Sort = ""
	q.Cursor = do(r, api.ListDestinations, q).Next
	do(r, api.DeleteDestination, queue("list.a"))
	r.want("the page after a deletion before it", do(r, api.ListDestinations, q).Items[0].Name, "list.c")
	refused(r, api.GetDestination, queue("list.a"), http.StatusNotFound, `no queue "list.a"`)
}

func testStats(r rig) {
	d := queue("stats")
	r.fill(client.Queue("stats"), 3)
	r.fill(client.Queue("stats"), 2, client.WithDelay(time.Hour))
	r.check(r.receive(r.consumer(client.Queue("stats"), client.WithSelector("n = 0"))).Ack(r.Context()))
	r.receive(r.consumer(client.Queue("stats"), client.WithSelector("n = 1")))

	got := do(r, api.GetDestination, d)
	if got.Counts.Bytes == 0 || got.LastMessage.IsZero() || got.OldestAgeMillis == 0 {
		r.Errorf("got %+v", got)
	}
	got.Counts.Bytes = 0
	r.want("counts", *got.Counts, api.Counts{Ready: 1, InProcess: 1, Scheduled: 2, Consumers: 2})
	r.want("depth and receivers", []int{int(got.Depth), got.Receivers}, []int{4, 2})
	r.want("totals", *got.Totals, api.Totals{Enqueued: 5, Acknowledged: 1})

	consumers := do(r, api.ListConsumers, api.ConsumerQuery{DestinationRef: d, Receivers: true}).Items
	i := slices.IndexFunc(consumers, func(c api.Consumer) bool { return c.Selector == "n = 1" })
	if len(consumers) != 2 || i < 0 || consumers[i].InProcess != 1 || consumers[i].Node != "solo" {
		r.Fatalf("the consumers are %+v", consumers)
	}
	r.want("its holder", do(r, api.ListMessages, api.MessageQuery{DestinationRef: d, State: api.InProcess}).Items[0].Consumer, consumers[i].ID)
	r.want("its connection's", do(r, api.ListConnections, api.Search{Search: consumers[i].Connection}).Items[0].InProcess, 1)

	do(r, api.ResetCounters, d)
	r.want("totals after a reset", *do(r, api.GetDestination, d).Totals, api.Totals{})
	var sum api.Totals
	for _, hour := range do(r, api.GetHistory, d).Hours {
		sum = addTotals(sum, hour.Totals)
	}
	r.want("history", sum, api.Totals{Enqueued: 5, Acknowledged: 1})
	do(r, api.ResetHistory, d)
	r.want("history after a reset", do(r, api.GetHistory, d).Hours, []api.Hour{})
}

func testRates(r rig) {
	r.fill(client.Queue("rates"), 1)
	wait.For(r, "rates", func() bool {
		do(r, api.SendMessage, api.NewMessage{DestinationRef: queue("rates")})
		o, own := do(r, api.GetOverview, api.Empty{}), do(r, api.GetDestination, queue("rates")).Rates
		return own != nil && own.Enqueued > 0 && own.Acknowledged == 0 && o.Rates != nil && o.Rates.Enqueued > 0 &&
			o.Queues > 0 && o.Connections > 0 && o.Counts.Ready > 0 && o.Status.Ready && len(o.Status.Queues) == 0
	})
}

func TestRatesComeFromRecentCountsOnly(t *testing.T) {
	var c statsCache
	began := time.Now()
	for _, step := range []struct {
		at       time.Duration
		enqueued uint64
		want     string
	}{
		{0, 100, "<nil>"}, {2 * time.Second, 300, "&{100 0}"}, {2500 * time.Millisecond, 600, "&{200 0}"},
		{4 * time.Second, 5, "<nil>"}, {5 * time.Second, 15, "&{10 0}"}, {time.Hour, 900, "<nil>"},
	} {
		latest := &statsSnapshot{time: began.Add(step.at), destinations: []api.Destination{{ID: "q", Totals: &api.Totals{Enqueued: step.enqueued}}}}
		if c.addRates(latest); fmt.Sprint(latest.destinations[0].Rates) != step.want {
			t.Errorf("at %v: %v, want %s", step.at, latest.destinations[0].Rates, step.want)
		}
	}
}

func testWhy(r rig) {
	for cause, arrange := range map[string]func(name string, set func(key, value string)){
		"empty":       func(name string, _ func(_, _ string)) { r.consumer(client.Queue(name)) },
		"no-consumer": func(name string, _ func(_, _ string)) { r.fill(client.Queue(name), 1) },
		"delayed": func(name string, _ func(_, _ string)) {
			r.fill(client.Queue(name), 1, client.WithDelay(time.Hour))
			r.consumer(client.Queue(name))
		},
		"no-match": func(name string, _ func(_, _ string)) {
			r.fill(client.Queue(name), 1)
			r.consumer(client.Queue(name), client.WithSelector("n = 9"))
		},
		"no-credit": func(name string, _ func(_, _ string)) {
			r.fill(client.Queue(name), 20)
			r.consumer(client.Queue(name), client.WithPrefetch(1))
		},
		"max-unacked": func(name string, set func(_, _ string)) {
			set("max_unacked", "1")
			r.fill(client.Queue(name), 2)
			r.consumer(client.Queue(name))
		},
		"in-order": func(name string, set func(_, _ string)) {
			set("in_order", "true")
			r.fill(client.Queue(name), 2)
			r.consumer(client.Queue(name))
		},
		"suspended": func(name string, _ func(_, _ string)) {
			r.fill(client.Queue(name), 1)
			do(r, api.Suspend, queue(name))
			r.consumer(client.Queue(name))
		},
	} {
		name := "why." + strings.ReplaceAll(cause, "-", "_")
		arrange(name, func(key, value string) {
			do(r, api.CreateDestination, api.NewDestination{DestinationRef: queue(name), Settings: map[string]string{key: value}})
		})
		wait.For(r, "the one reason "+cause, func() bool {
			reasons := do(r, api.GetWhy, queue(name)).Reasons
			return len(reasons) == 1 && reasons[0].Cause == cause && strings.HasSuffix(reasons[0].Text, ".")
		})
	}
	do(r, api.Resume, queue("why.suspended"))
	wait.For(r, "a delivery", func() bool { return do(r, api.GetDestination, queue("why.suspended")).Counts.InProcess == 1 })
}

func testSettings(r rig) {
	origin := func(d api.DestinationRef, key string) string {
		all := do(r, api.GetSettings, d).Settings
		s := all[slices.IndexFunc(all, func(s api.Setting) bool { return s.Key == key })]
		return s.Value + " from " + s.Source
	}
	d, policy := queue("set.eu"), queue("set.>")
	refused(r, api.ChangeSettings, api.SettingsChange{DestinationRef: d, Set: map[string]string{"max_depth": "1"}}, http.StatusNotFound, "set.eu")
	do(r, api.ChangeSettings, api.SettingsChange{DestinationRef: policy, Set: map[string]string{"max_depth": "5", "suspended": "true"}})
	r.want("before it exists", origin(d, "max_depth"), "5 from queue:set.>")
	r.want("the policy's own", origin(policy, "max_depth"), "5 from queue:set.>")
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: d, Settings: map[string]string{"max_depth": "1", "aliases": "set_alias"}})
	r.want("by its alias", origin(queue("set_alias"), "max_depth"), "1 from queue:set.eu")
	do(r, api.SendMessage, api.NewMessage{DestinationRef: d})
	refused(r, api.SendMessage, api.NewMessage{DestinationRef: queue("set_alias")}, http.StatusConflict, "limit")

	do(r, api.Resume, d)
	r.want("resumed against its policy", origin(d, "suspended"), "false from queue:set.eu")
	do(r, api.ChangeSettings, api.SettingsChange{DestinationRef: d, Unset: []string{"max_depth"}})
	r.want("policies", do(r, api.ListPolicies, api.Search{Search: "set."}).Items, "[{Destination:queue:set.> Settings:map[max_depth:5 suspended:true]}]")
	do(r, api.DeleteDestination, policy)
	r.want("without the policy", origin(d, "max_depth"), "none from ")

	refused(r, api.ChangeSettings, api.SettingsChange{DestinationRef: d, Set: map[string]string{"max_dept": "1"}}, http.StatusBadRequest, "max_depth")
	refused(r, api.ChangeSettings, api.SettingsChange{DestinationRef: d, Unset: []string{"colour"}}, http.StatusBadRequest, "colour")
	r.want("descriptors", len(do(r, api.ListDescriptors, api.Paging{}).Items), len(do(r, api.GetSettings, d).Settings))
}

func testSubscriptions(r rig) {
	s := r.session(client.ClientAck, client.WithClientID("subs"))
	for name, from := range map[string]string{"exact": "subs.a", "wild": "subs.*"} {
		c, err := s.NewConsumer(r.Context(), client.Topic(from), client.WithDurableSubscription(name))
		r.check(err)
		r.check(c.Close())
	}
	for _, name := range []string{"subs.a", "subs.b", "subs.c", "subs.d"} {
		r.fill(client.Topic(name), 1)
	}
	r.consumer(client.Topic("subs.a"))
	listed := do(r, api.ListDestinations, api.DestinationQuery{Topic: "subs.a"}).Items
	if len(listed) != 3 {
		r.Fatalf("the subscriptions are %+v", listed)
	}
	refs := map[string]api.DestinationRef{}
	for _, d := range listed {
		refs[d.Name] = api.DestinationRef{Destination: d.ID}
	}
	whole := do(r, api.GetDestination, topic("subs.a"))
	r.want("the topic", []int{whole.Subscriptions, int(whole.Depth)}, []int{2, 1})
	r.want("the plain one's consumers", len(do(r, api.ListConsumers, api.ConsumerQuery{DestinationRef: refs[""]}).Items), 1)
	r.want("the plain one's depth", do(r, api.GetDestination, refs[""]).Depth, 0)
	refused(r, api.Purge, api.Selection{DestinationRef: refs[""]}, http.StatusConflict, "neither durable nor shared")

	r.want("the wildcard's depth", do(r, api.GetDestination, refs["wild"]).Depth, 4)
	r.want("its messages", r.bodies(api.MessageQuery{DestinationRef: refs["wild"], Paging: api.Paging{Limit: 1}}), "0 0 0 0")
	for _, m := range do(r, api.ListMessages, api.MessageQuery{DestinationRef: refs["wild"]}).Items {
		r.want("a message by its ref", do(r, api.GetMessage, api.MessageRef{DestinationRef: refs["wild"], Message: m.Ref}).ID, m.ID)
	}
	r.want("purged", do(r, api.Purge, api.Selection{DestinationRef: refs["wild"]}).Messages, 4)
	r.want("the other's depth", do(r, api.GetDestination, refs["exact"]).Depth, 1)
	do(r, api.DeleteDestination, refs["exact"])
	refused(r, api.GetDestination, refs["exact"], http.StatusNotFound, "no subscription")
}

func testTemporaries(r rig) {
	temporary, err := r.dial().NewTemporaryQueue(r.Context())
	r.check(err)
	r.fill(temporary, 2)
	d := api.DestinationRef{Destination: temporary.String()}
	r.want("it is temporary", do(r, api.GetDestination, d).Temporary, true)
	r.want("its messages", r.bodies(api.MessageQuery{DestinationRef: d}), "0 1")
}

func testMetrics(r rig) {
	c, err := r.session(client.ClientAck, client.WithClientID("m")).NewConsumer(r.Context(), client.Topic("metrics"), client.WithDurableSubscription("a\"\\\nb"))
	r.check(err)
	r.check(c.Close())
	r.fill(client.Topic("metrics"), 2)
	r.fill(client.Queue("metrics"), 3)
	text := r.raw(http.MethodGet, api.MetricsPath, "", nil).Body.String()
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		r.Errorf("%v %v", problems, err)
	}
	partition := func(d api.DestinationRef) uint32 { return do(r, api.GetDestination, d).Partition }
	for _, line := range []string{
		fmt.Sprintf(`quorate_messages_ready{destination="queue:metrics",partition="%d"} 3`, partition(queue("metrics"))),
		fmt.Sprintf(`quorate_messages_enqueued_total{destination="topic:metrics",partition="%d",subscription="a\"\\\nb",client_id="m",durable="true"} 2`,
			partition(topic("metrics"))),
		`quorate_ready 1`, `quorate_node_info{node="solo",version="v1"} 1`, `quorate_partition_leader{partition="metadata"} 1`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			r.Errorf("no line %s", line)
		}
	}
	for _, histogram := range []string{"commit", "sync"} {
		line := fmt.Sprintf(`quorate_%s_duration_seconds_count{partition="%d"} `, histogram, partition(queue("metrics")))
		if !strings.Contains(text, line) || strings.Contains(text, line+"0\n") {
			r.Errorf("nothing is counted in %s", line)
		}
	}
	for _, name := range []string{"process_cpu_seconds_total", "process_start_time_seconds", "go_goroutines"} {
		if !strings.Contains(text, "\n"+name+" ") {
			r.Errorf("no sample of %s", name)
		}
	}
	manual := readFile(r, "../../docs/monitoring.md")
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); words[1] == "TYPE" && !strings.HasPrefix(words[2], "process_") &&
			!strings.Contains(manual, "`"+strings.TrimPrefix(words[2], "quorate_")+"`") {
			r.Errorf("docs/monitoring.md does not have %s", words[2])
		}
	}
}

func TestOnlyLargeOrIncompleteSnapshotsAreReused(t *testing.T) {
	const slow = 50 * time.Millisecond
	for name, c := range map[string]struct {
		snapshot   *statsSnapshot
		cost, want time.Duration
	}{
		"small":      {&statsSnapshot{destinations: make([]api.Destination, 499)}, slow, 0},
		"large":      {&statsSnapshot{destinations: make([]api.Destination, 500)}, slow, 500 * time.Millisecond},
		"incomplete": {&statsSnapshot{warnings: []string{"a leader is silent"}}, peerTimeout, 2 * time.Second},
	} {
		if got := c.snapshot.reuseTime(c.cost); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
