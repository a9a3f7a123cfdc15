package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	destination "github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// The phases in which each queue is probed. It is configured only before the first.
const (
	configured = iota
	failedOver
	restarted
)

// settingCases has a queue each, with its settings. "@" stands for the queue's name.
var settingCases = []struct {
	queue, settings string
	probe           func(*probe)
}{
	{"aliased", "aliases=@.too", func(p *probe) {
		p.at(".too").send("a")
		p.drain("a")
	}},
	{"placed", "partition=ledger", func(p *probe) {
		p.send("a")
		p.require(p.partition().Name == "ledger", "it is in %+v", p.partition())
		p.require(p.phase == configured || p.before.Depth == 1, "it had %d messages", p.before.Depth)
	}},
	{"volatile", "in_memory=true", func(p *probe) {
		p.send("a")
		p.require(p.partition().InMemory, "it is in %+v", p.partition())
		p.require(p.phase != restarted || p.before.Depth == 0, "it kept %d messages", p.before.Depth)
	}},
	{"shallow", "max_depth=2", func(p *probe) {
		p.send("a", "b")
		p.refuses("c", client.ErrFull)
	}},
	{"small", "max_bytes=3KiB", func(p *probe) {
		p.send(strings.Repeat("a", 2000))
		p.refuses(strings.Repeat("b", 2000), client.ErrFull)
	}},
	{"blocking", "max_depth=1 when_full=block", func(p *probe) {
		producer, err := p.session(client.AutoAck).NewProducer(p.ctx, p.queue)
		p.must(err)
		p.send("a")
		waiting, err := producer.SendAsync(p.ctx, client.NewTextMessage("b"))
		p.must(err)
		p.at(".other").send("passes")
		p.require(p.stats().Depth == 1, "it holds %d", p.stats().Depth)
		p.drain("a", "b")
		p.must(waiting.Wait(p.ctx))
	}},
	{"dropping", "max_depth=1 when_full=drop_oldest dead_letter=@.dead", func(p *probe) {
		p.send("a", "b")
		p.drain("b")
		p.at(".dead").drain("a")
	}},
	{"narrow", "max_message_size=1KiB", func(p *probe) {
		p.send(strings.Repeat("a", 1024))
		p.refuses(strings.Repeat("b", 1025), client.ErrTooLarge)
	}},
	{"transient", "max_in_memory=1 store_transient=false", func(p *probe) {
		p.must(errors.Join(p.try("a", client.WithPersistence(false)), p.try("b", client.WithPersistence(false)), p.try("c")))
		p.drain("a", "c")
	}},
	{"idle", "idle_timeout=1ms store_transient=false", func(p *probe) {
		began := time.Now()
		p.must(errors.Join(p.try("a", client.WithPersistence(false)), p.try("b")))
		p.await("a drop", func(d api.Destination) bool { return d.Totals.Dropped > p.before.Totals.Dropped })
		p.require(time.Since(began) < destination.Default().IdleTimeout, "the drop came no sooner than by default")
		p.drain("b")
	}},
	{"packed", "compress=true", func(p *probe) {
		body := strings.Repeat("a", 100_000)
		p.send(body)
		p.require(p.stats().Counts.Bytes < 1000, "it holds %d bytes", p.stats().Counts.Bytes)
		p.drain(body)
	}},
	{"failing", "redelivery_limit=1 dead_letter=@.dead", func(p *probe) {
		p.send("a")
		fail(p, 2)
		p.at(".dead").drain("a")
	}},
	{"retrying", "redelivery_delay=200ms redelivery_multiplier=1000 redelivery_max_delay=2m", func(p *probe) {
		p.send("a")
		began := time.Now().Truncate(time.Millisecond)
		fail(p, 2)
		p.await("a wait", func(d api.Destination) bool { return d.Counts.Scheduled == 1 })
		page, err := api.ListMessages.Call(p.ctx, p.admin, api.MessageQuery{DestinationRef: p.ref(), State: api.Scheduled})
		p.require(err == nil && len(page.Items) == 1, "scheduled are %+v, %v", page, err)
		failed := page.Items[0].Due.Add(-2 * time.Minute)
		p.require(!failed.Before(began) && !failed.After(time.Now()), "it is due %v after it first came", page.Items[0].Due.Sub(began))
	}},
	{"expiring", "expiry_destination=@.late", func(p *probe) {
		p.must(p.try("a", client.WithTTL(50*time.Millisecond)))
		p.at(".late").drain("a")
	}},
	{"forgetting", "expiry_destination=drop", func(p *probe) {
		p.must(p.try("a", client.WithTTL(50*time.Millisecond)))
		p.await("a drop", func(d api.Destination) bool { return d.Totals.Dropped > p.before.Totals.Dropped })
	}},
	{"impatient", "ack_timeout=50ms redelivery_limit=0 dead_letter=@.dead", func(p *probe) {
		p.consumer()
		p.send("a")
		p.at(".dead").drain("a")
	}},
	{"cautious", "max_unacked=2", func(p *probe) {
		p.send("a", "b", "c")
		p.consumer()
		p.awaitStandstill("max-unacked", 2)
	}},
	{"orderly", "in_order=true", func(p *probe) {
		p.send("a", "b")
		_, c := p.consumer()
		p.awaitStandstill("in-order", 1)
		p.must(p.receive(c, "a").Ack(p.ctx))
		p.receive(c, "b")
	}},
	{"trickling", "consumer_flow_limit=2", func(p *probe) {
		p.send("a", "b", "c")
		p.consumer()
		p.awaitStandstill("no-credit", 2)
	}},
	{"exclusive", "dispatch=exclusive", func(p *probe) {
		s, first := p.consumer()
		_, second := p.consumer()
		p.await("two receivers", func(d api.Destination) bool { return d.Receivers == 2 })
		p.send("a", "b")
		p.must(errors.Join(p.receive(first, "a").Ack(p.ctx), p.receive(first, "b").Ack(p.ctx), s.Close()))
		p.send("c")
		p.receive(second, "c")
	}},
	{"suspended", "suspended=true", func(p *probe) {
		p.consumer()
		p.send("a")
		p.awaitStandstill("suspended", 0)
	}},
	{"unique", "duplicate_key=key duplicate_detection=pessimistic", func(p *probe) {
		p.send("once", "once", "last"+fmt.Sprint(p.phase))
		if p.phase == configured {
			p.drain("once")
		}
		p.drain("last" + fmt.Sprint(p.phase))
	}},
	{"unchecked", "duplicate_key=key duplicate_detection=none", func(p *probe) {
		p.send("a", "a")
		p.drain("a", "a")
	}},
	{"brief", "duplicate_key=key duplicate_window=1ms", func(p *probe) {
		wait.For(p.t, "a key to be forgotten", func() bool { p.send("a"); return p.stats().Depth > 1 })
	}},
	{"crowded", "duplicate_key=key duplicate_max_keys=1", func(p *probe) {
		p.send("a", "b", "b", "a", "c")
		p.drain("a", "b", "a", "c")
		p.require(p.stats().DuplicateKeysEvicted > p.before.DuplicateKeysEvicted, "no eviction was counted")
	}},
	{"doubtful", "recovery_retries=1", func(p *probe) {
		_, err := api.CreateDestination.Call(p.ctx, p.admin, api.NewDestination{DestinationRef: p.at(".patient").ref(), Settings: map[string]string{"recovery_retries": "1000000"}})
		p.must(err)
		abandonXA(p.at(".patient"))
		abandonXA(p)
		var page api.Page[api.Transaction]
		wait.For(p.t, "only the later of two to be stuck", func() bool {
			page, _ = api.ListTransactions.Call(p.ctx, p.admin, api.Search{})
			return len(page.Items) == 2 && !slices.ContainsFunc(page.Items, func(tx api.Transaction) bool {
				return tx.Stuck == strings.Contains(strings.ToLower(tx.XID), hex.EncodeToString([]byte(".patient")))
			})
		})
		for _, tx := range page.Items {
			_, err := api.CommitTransaction.Call(p.ctx, p.admin, api.IDRef{ID: tx.ID})
			p.must(err)
		}
		p.drain("a")
	}},
	{"unrecorded", "counter_history_days=0", func(p *probe) {
		for want, q := range []*probe{p, p.at(".usual")} {
			q.send("a")
			history, err := api.GetHistory.Call(p.ctx, p.admin, q.ref())
			p.require(err == nil && min(len(history.Hours), 1) == want, "%s has the history %+v, %v", q.queue, history, err)
		}
	}},
	{"guarded", "roles=apps=write", func(p *probe) {
		p.conn = p.dial("app")
		p.send("a")
		p.at(".other").refuses("a", client.ErrForbidden)
		_, err := p.session(client.AutoAck).NewConsumer(p.ctx, p.queue)
		p.require(errors.Is(err, client.ErrForbidden), "a consumer got %v", err)
	}},
	{"ruled.>", "max_depth=1", func(p *probe) {
		p = p.at(fmt.Sprint(".new", p.phase))
		p.send("a")
		p.refuses("b", client.ErrFull)
	}},
}

// fail receives the message "a" and gives it back, some times over.
func fail(p *probe, times int) {
	s, c := p.consumer()
	for range times {
		p.receive(c, "a")
		p.must(s.Recover(p.ctx))
	}
}

// abandonXA prepares a send, and goes away.
func abandonXA(p *probe) {
	conn := p.dial(p.admin.User)
	s, err := conn.NewSession(p.ctx, client.AutoAck)
	p.must(err)
	xid := client.XID{Format: 1, GlobalID: p.queue.Name(), Branch: fmt.Sprint(p.phase)}
	p.must(s.XA().Start(p.ctx, xid, client.XANew))
	_, err = s.Send(p.ctx, p.queue, client.NewTextMessage("a"))
	p.must(errors.Join(err, s.XA().End(p.ctx, xid, client.XASuccess), s.XA().Prepare(p.ctx, xid), conn.Close()))
}

func TestEverySettingHasACase(t *testing.T) {
	probed := "push_to= pull_from=" // with the bridges
	for _, c := range settingCases {
		probed += " " + c.settings
	}
	for _, d := range destination.Descriptors() {
		if !strings.Contains(" "+probed, " "+d.Key+"=") {
			t.Errorf("nothing shows that %s takes effect", d.Key)
		}
	}
}

func TestTheManualListsEveryDestinationSetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/destinations.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range destination.Descriptors() {
		def := "none"
		if d.Default() != "" {
			def = "`" + d.Default() + "`"
		}
		values := string(d.Kind)
		for _, choice := range d.Choices {
			values += ", `" + choice + "`"
		}
		row := fmt.Sprintf("| `%s` | %s | %s | %s |\n", d.Key, strings.TrimPrefix(values, "choice, "), def, d.Meaning)
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/destinations.md lacks the row\n%s", row)
		}
	}
}

func TestSettingsHoldAcrossFailoverAndRestart(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 3, Config: "partitions = 2"})
	setup := &probe{t: t, ctx: t.Context(), admin: api.Client{Address: cluster.Nodes[0].Address}}
	for _, user := range [][2]string{{"root", "admin"}, {"app", "apps"}} {
		const password = "a long enough password"
		_, err := api.CreateUser.Call(setup.ctx, setup.admin, api.NewUser{Name: user[0], Roles: user[1:], Secret: api.Secret{Password: password}})
		setup.must(err)
		setup.admin.User, setup.admin.Password = "root", password
	}
	config := api.Config{Partitions: []api.NewPartition{{Name: "ledger"}}}
	for _, c := range settingCases {
		entry := api.Entry{Destination: "queue:" + c.queue, Settings: map[string]string{}}
		for pair := range strings.FieldsSeq(strings.ReplaceAll(c.settings, "@", c.queue)) {
			key, value, _ := strings.Cut(pair, "=")
			entry.Settings[key] = value
		}
		config.Entries = append(config.Entries, entry)
	}
	applied, err := api.ApplyConfig.Call(setup.ctx, setup.admin, api.Application{Config: config})
	setup.require(err == nil && !slices.ContainsFunc(applied.Changes, func(c api.Change) bool { return c.Error != "" }), "applied %+v, %v", applied, err)

	probeAll(t, "configured", configured, setup.admin, cluster.Nodes[1])

	// One node leads all that can fail over, and dies.
	setup.queue = client.Queue("volatile")
	victim := cluster.Others(cluster.Node(setup.partition().Leader))[0]
	for _, partition := range []string{"metadata", "1", "2", "ledger"} {
		_, err := api.TransferLeader.Call(setup.ctx, setup.admin, api.Leader{Partition: partition, Node: victim.Name})
		setup.must(err)
	}
	victim.Kill()
	probeAll(t, "failed over", failedOver, setup.admin, cluster.Others(victim)[0])

	cluster.KillAll()
	cluster.RestartAll()
	cluster.WaitReady()
	probeAll(t, "restarted", restarted, setup.admin, victim)
}

// probeAll runs every case at once, each from an empty queue. They mostly wait.
func probeAll(t *testing.T, name string, phase int, admin api.Client, via *harness.Node) {
	admin.Address = via.Address
	var cases sync.WaitGroup
	for _, c := range settingCases {
		cases.Go(func() {
			t.Run(name+"/"+c.queue, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
				defer cancel()
				name, isPolicy := strings.CutSuffix(c.queue, ".>")
				p := &probe{t: t, ctx: ctx, admin: admin, queue: client.Queue(name), phase: phase}
				if !isPolicy {
					p.before = p.await("no consumer", func(d api.Destination) bool { return d.Counts.Consumers+d.Counts.InProcess == 0 })
					_, err := api.Purge.Call(ctx, admin, api.Selection{DestinationRef: p.ref()})
					p.must(err)
				}
				p.conn = p.dial(admin.User)
				c.probe(p)
			})
		})
	}
	if cases.Wait(); t.Failed() {
		t.FailNow()
	}
}
