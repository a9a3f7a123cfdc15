package admin

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestJobs(t *testing.T) {
	t.Parallel()
	start(t, Config{}).each(map[string]func(rig){
		"what was counted": testOnlyWhatWasCountedIsTaken, "full target": testMoveIntoAFullQueue, "cancel": testCancel,
		"cancel in flight": testCancelWhileMessagesArrive, "many in process": testPurgeAmongManyInProcess,
		"caller goes": testJobEndsWithItsCaller, "dead letters": testDeadLettersForAFullQueue, "deleted origins": testRedriveToWhatHasGone,
		"full subscription": testSubscriptionDeletedUnderARedrive, "scheduled dead": testDeadGroupsCountScheduledMessages, "topic as target": testDeadLetterForATopicWithoutSubscriptions,
	})
}

func (r rig) create(d api.DestinationRef, settings ...string) {
	r.Helper()
	given := map[string]string{}
	for _, pair := range settings {
		key, value, _ := strings.Cut(pair, "=")
		given[key] = value
	}
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: d, Settings: given})
}

func (r rig) awaitTransfers(d api.DestinationRef, outgoing, incoming int64) {
	r.Helper()
	wait.For(r, fmt.Sprint(d, " to have ", outgoing, " outgoing and ", incoming, " incoming"), func() bool {
		got := do(r, api.GetDestination, d)
		return got.Outgoing == outgoing && got.Incoming == incoming
	})
}

// deaths says where and why each message of a queue died.
func (r rig) deaths(d api.DestinationRef, selector string) (all []string) {
	for _, m := range do(r, api.ListMessages, api.MessageQuery{DestinationRef: d, Selector: selector}).Items {
		death := map[string]string{}
		for _, p := range m.Properties {
			death[p.Name] = p.Value
		}
		all = append(all, death[state.OriginProperty]+" "+death[deadReasonProperty])
	}
	return all
}

// durable makes a subscription without a consumer.
func (r rig) durable(topic, name string) api.DestinationRef {
	r.check(r.consumer(client.Topic(topic), client.WithSharedDurableSubscription(name)).Close())
	var found []api.Destination
	wait.For(r, "the subscription to be idle", func() bool {
		found = do(r, api.ListDestinations, api.DestinationQuery{Kind: api.KindSubscription, Search: api.Search{Search: name}}).Items
		return len(found) == 1 && found[0].Counts.Consumers == 0
	})
	return api.DestinationRef{Destination: found[0].ID}
}

func testOnlyWhatWasCountedIsTaken(r rig) {
	d, name := queue("counted"), client.Queue("counted")
	r.fill(name, 6)
	r.fill(name, 1, client.WithDelay(time.Hour))
	holder := r.consumer(name, client.WithSelector("n = 1"))
	r.receive(holder)
	counted := do(r, api.CountMessages, api.CountQuery{DestinationRef: d, Action: api.ActionPurge, Selector: "n < 4"})
	r.want("counted", counted.Messages, 4)

	r.fill(name, 1)
	r.fill(name, 1, client.WithDelay(time.Hour))
	do(r, api.CloseConnection, api.IDRef{ID: do(r, api.ListConsumers, api.ConsumerQuery{DestinationRef: d}).Items[0].Connection})
	wait.For(r, "the held one to return", func() bool { return do(r, api.GetDestination, d).Counts.InProcess == 0 })
	refused(r, api.Purge, api.Selection{DestinationRef: d, Token: counted.Token}, http.StatusBadRequest, "token")
	chosen := api.Selection{DestinationRef: d, Selector: "n < 4", Token: counted.Token}
	refused(r, api.Redrive, chosen, http.StatusBadRequest, "token")
	r.want("purged", do(r, api.Purge, chosen), api.Affected{Messages: 4})
	r.want("repeated", do(r, api.Purge, chosen), api.Affected{Messages: 4})
	r.want("ready", r.bodies(api.MessageQuery{DestinationRef: d}), "1 4 5 0")
	r.want("scheduled", r.bodies(api.MessageQuery{DestinationRef: d, State: api.Scheduled}), "0")
	refused(r, api.CountMessages, api.CountQuery{DestinationRef: d}, http.StatusBadRequest, "action")
}

func testMoveIntoAFullQueue(r rig) {
	from, to := queue("full.from"), queue("full.to")
	r.create(to, "max_depth=5")
	r.fill(client.Queue("full.from"), 100)
	moved := do(r, api.Move, api.Transfer{Selection: api.Selection{DestinationRef: from}, To: to.Destination})
	r.want("the report", moved, api.Affected{Messages: 5, Waiting: 95, Job: moved.Job})
	r.awaitTransfers(from, 95, 0)
	r.awaitTransfers(to, 0, 95)
	r.want("outgoing", r.bodies(api.MessageQuery{DestinationRef: from, State: api.Outgoing, Selector: "n < 8", Paging: api.Paging{Limit: 2}}), "5 6 7")
	last := do(r, api.ListMessages, api.MessageQuery{DestinationRef: to, State: api.Incoming}).Items[94]
	r.want("the last incoming", []string{last.Body, last.Origin, last.Target}, "[99 queue:full.from queue:full.to]")
	r.want("by its ref", do(r, api.GetMessage, api.MessageRef{DestinationRef: to, Message: last.Ref}), last)
	row := api.PendingTransfer{Origin: from.Destination, OriginID: from.Destination, Target: to.Destination, Reason: "moved", Job: moved.Job, Messages: 95}
	if all := fmt.Sprint(do(r, api.ListTransfers, api.Paging{}).Items); !strings.Contains(all, fmt.Sprint(row)) {
		r.Errorf("the transfers are %s", all)
	}
	line := fmt.Sprintf(`quorate_messages_in_transfer{destination="queue:full.from",partition="%d",target="queue:full.to",reason="moved"} 95`, do(r, api.GetDestination, from).Partition)
	if !strings.Contains(r.raw(http.MethodGet, api.MetricsPath, "", nil).Body.String(), line) || do(r, api.GetOverview, api.Empty{}).InTransfer < 95 {
		r.Errorf("the metrics or the overview lack %s", line)
	}

	do(r, api.Purge, api.Selection{DestinationRef: to})
	r.awaitTransfers(to, 0, 90)
	do(r, api.DeleteDestination, to)
	r.awaitDepth(from, 90)
	r.want("back in order", r.bodies(api.MessageQuery{DestinationRef: from, Selector: "n < 13"}), "10 11 12")
	r.want("the job", do(r, api.GetJob, api.JobRef{DestinationRef: from, Job: moved.Job}), api.Affected{Messages: 10, Returned: 90})
	r.want("the totals", *do(r, api.GetDestination, from).Totals, api.Totals{Enqueued: 100, Moved: 10})
	refused(r, api.GetDestination, to, http.StatusNotFound, "full.to")
}

// Every other message is in process, so each of the rest takes a range of its own.
func testPurgeAmongManyInProcess(r rig) {
	const pairs = 40_100
	d, name := queue("interleaved"), client.Queue("interleaved")
	producer, err := r.session(client.ClientAck).NewProducer(r.Context(), name)
	r.check(err)
	for i := range 2 * pairs {
		m := client.NewTextMessage("")
		m.Properties = client.Properties{"odd": client.BoolValue(i%2 == 1)}
		_, err := producer.SendAsync(r.Context(), m)
		r.check(err)
	}
	r.check(producer.Flush(r.Context()))
	holder := r.consumer(name, client.WithSelector("odd"))
	for range pairs {
		r.receive(holder)
	}
	counted := do(r, api.CountMessages, api.CountQuery{DestinationRef: d, Action: api.ActionPurge})
	r.want("purged", do(r, api.Purge, api.Selection{DestinationRef: d, Token: counted.Token}), api.Affected{Messages: pairs})
	r.want("counted and left", []int64{counted.Messages, do(r, api.GetDestination, d).Depth}, []int64{pairs, pairs})
}

// blockedMove starts a move that is too long for its target and the outbox together. It returns once that is stuck.
func blockedMove(ctx context.Context, r rig, name string) (job api.JobRef, total int64, answer <-chan api.Affected) {
	total = 2*partition.MaxPageItems + 100
	from, to := queue(name), queue(name+".to")
	r.create(to, "max_depth=5")
	r.fill(client.Queue(name), int(total))
	counted, done := do(r, api.CountMessages, api.CountQuery{DestinationRef: from, Action: api.ActionMove}), make(chan api.Affected, 1)
	r.fill(client.Queue(name+".to"), 5)
	go func() {
		moved, _ := api.Move.Call(ctx, r.Client, api.Transfer{Selection: api.Selection{DestinationRef: from, Token: counted.Token}, To: to.Destination})
		done <- moved
	}()
	job = api.JobRef{DestinationRef: from, Job: counted.Job}
	wait.For(r, "the outbox to fill", func() bool { return do(r, api.GetJob, job).Waiting == total-100 })
	return job, total, done
}

func testCancel(r rig) {
	job, total, answer := blockedMove(r.Context(), r, "cancel")
	want := api.Affected{Returned: total - 100, Cancelled: true}
	r.want("the cancel's answer", do(r, api.CancelJob, job), want)
	r.want("the move's answer", <-answer, want)
	r.want("back in order", r.bodies(api.MessageQuery{DestinationRef: job.DestinationRef, Selector: "n < 2 OR n BETWEEN 8191 AND 8192"}), "0 1 8191 8192")

	// The outbox still works, and nothing of the cancelled move follows.
	to := queue("cancel.to")
	do(r, api.Purge, api.Selection{DestinationRef: to})
	r.want("another move", do(r, api.Move, api.Transfer{Selection: api.Selection{DestinationRef: job.DestinationRef, Selector: "n = 7"}, To: to.Destination}), api.Affected{Messages: 1})
	r.want("at the target", r.bodies(api.MessageQuery{DestinationRef: to}), "7")
	r.awaitDepth(job.DestinationRef, total-1)

	early := do(r, api.CountMessages, api.CountQuery{DestinationRef: to, Action: api.ActionPurge})
	do(r, api.CancelJob, api.JobRef{DestinationRef: to, Job: early.Job})
	r.want("cancelled before it began", do(r, api.Purge, api.Selection{DestinationRef: to, Token: early.Token}), api.Affected{Cancelled: true})
	refused(r, api.CancelJob, api.JobRef{DestinationRef: to, Job: "0"}, http.StatusBadRequest, "job")
}

func testCancelWhileMessagesArrive(r rig) {
	const total = 5 * partition.MaxPageItems
	from, to := queue("racing"), queue("racing.to")
	r.create(to)
	r.fill(client.Queue("racing"), total)
	var arrived int64
	for round := 0; round < 4 && arrived < total; round++ {
		counted, done := do(r, api.CountMessages, api.CountQuery{DestinationRef: from, Action: api.ActionMove}), make(chan error, 1)
		go func() {
			_, err := api.Move.Call(r.Context(), r.Client, api.Transfer{Selection: api.Selection{DestinationRef: from, Token: counted.Token}, To: to.Destination})
			done <- err
		}()
		job := api.JobRef{DestinationRef: from, Job: counted.Job}
		wait.For(r, "the move to begin", func() bool { return do(r, api.GetJob, job) != api.Affected{} })
		do(r, api.CancelJob, job)
		r.check(<-done)
		wait.For(r, "all to have arrived or returned", func() bool { return do(r, api.GetJob, job).Waiting == 0 })
		arrived += do(r, api.GetJob, job).Messages
		r.want("the depths", []int64{do(r, api.GetDestination, from).Depth, do(r, api.GetDestination, to).Depth}, []int64{total - arrived, arrived})
	}
	all := func(d api.DestinationRef) string {
		return r.bodies(api.MessageQuery{DestinationRef: d, Paging: api.Paging{Limit: api.MaxLimit}})
	}
	for i, body := range strings.Fields(all(to) + " " + all(from)) {
		if body != fmt.Sprint(i) {
			r.Fatalf("message %s is in place %d", body, i)
		}
	}
}

func testJobEndsWithItsCaller(r rig) {
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	job, total, _ := blockedMove(ctx, r, "abandoned")
	hangUp()
	r.awaitDepth(job.DestinationRef, total)
}

func testDeadLettersForAFullQueue(r rig) {
	from, to := queue("letters"), queue("letters.dead")
	r.create(to, "max_depth=1")
	r.create(from, "dead_letter=letters.dead")
	r.fill(client.Queue("letters"), 3)
	c := r.consumer(client.Queue("letters"))
	for range 3 {
		r.check(r.receive(c).DeadLetter(r.Context()))
	}
	r.awaitTransfers(from, 2, 0)
	do(r, api.DeleteDestination, from)
	r.awaitTransfers(to, 0, 2)
	r.want("listed without their origin", r.bodies(api.MessageQuery{DestinationRef: to, State: api.Incoming}), "1 2")
	do(r, api.DeleteDestination, to)
	wait.For(r, "the dead message queue to have them", func() bool {
		return fmt.Sprint(r.deaths(queue(state.DeadMessageQueue), state.OriginProperty+" = 'queue:letters'")) == "[queue:letters UNDELIVERABLE queue:letters UNDELIVERABLE]"
	})
	refused(r, api.GetDestination, to, http.StatusNotFound, "letters.dead")
}

func TestNoDeathCreatesItsTargetWithAutoCreateOff(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	do(r, api.ApplyConfig, api.Application{Config: api.Config{AutoCreate: new(false)}})
	to := queue("expired")
	r.create(to, "max_depth=1")
	r.create(queue("orders"), "expiry_destination=expired")
	do(r, api.DeleteDestination, to)
	r.fill(client.Queue("orders"), 1, client.WithTTL(time.Millisecond))
	wait.For(r, "the dead message queue to have it", func() bool {
		_, err := api.GetDestination.Call(r.Context(), r.Client, queue(state.DeadMessageQueue))
		return err == nil && fmt.Sprint(r.deaths(queue(state.DeadMessageQueue), "")) == "[queue:orders EXPIRED]"
	})
	refused(r, api.GetDestination, to, http.StatusNotFound, "expired")
}

func testRedriveToWhatHasGone(r rig) {
	dead := queue("gone.dead")
	for _, d := range []api.DestinationRef{queue("gone.q"), queue("gone.stays"), topic("gone.t")} {
		r.create(d, "expiry_destination=gone.dead")
	}
	r.create(dead)
	subscription := r.durable("gone.t", "gone.s")
	for i, to := range []client.Destination{client.Queue("gone.q"), client.Topic("gone.t"), client.Queue("gone.stays")} {
		r.fill(to, 1, client.WithTTL(time.Millisecond))
		r.awaitDepth(dead, int64(i+1))
	}
	early := do(r, api.CountMessages, api.CountQuery{DestinationRef: dead, Action: api.ActionRedrive})
	do(r, api.DeleteDestination, queue("gone.q"))
	do(r, api.DeleteDestination, subscription)
	late := do(r, api.CountMessages, api.CountQuery{DestinationRef: dead, Action: api.ActionRedrive})
	r.want("counted before and after", []int64{early.Messages, early.Skipped, late.Messages, late.Skipped}, "[3 0 1 2]")
	r.want("deleted after the count", do(r, api.Redrive, api.Selection{DestinationRef: dead, Token: early.Token}), api.Affected{Messages: 1, Returned: 2})
	r.want("deleted before", do(r, api.Redrive, api.Selection{DestinationRef: dead}), api.Affected{Skipped: 2})
	r.want("why they died", r.deaths(dead, ""), "[queue:gone.q EXPIRED topic:gone.t EXPIRED]")
	refused(r, api.GetDestination, queue("gone.q"), http.StatusNotFound, "gone.q")
}

func testSubscriptionDeletedUnderARedrive(r rig) {
	dead := queue("under.dead")
	r.create(dead)
	r.create(topic("under.t"), "expiry_destination=under.dead", "max_depth=1")
	subscription := r.durable("under.t", "under.s")
	r.fill(client.Topic("under.t"), 1, client.WithTTL(time.Millisecond))
	r.awaitDepth(dead, 1)
	r.fill(client.Topic("under.t"), 1)
	redriven := do(r, api.Redrive, api.Selection{DestinationRef: dead})
	r.want("the report", redriven, api.Affected{Waiting: 1, Job: redriven.Job})
	r.awaitTransfers(subscription, 0, 1)
	r.awaitTransfers(topic("under.t"), 0, 1)
	do(r, api.DeleteDestination, subscription)
	r.awaitDepth(dead, 1)
	r.want("why it died", r.deaths(dead, ""), "[topic:under.t EXPIRED]")
}

func testDeadLetterForATopicWithoutSubscriptions(r rig) {
	r.create(queue("unheard"), "expiry_destination=topic:unheard")
	r.fill(client.Queue("unheard"), 1, client.WithTTL(time.Millisecond), client.WithPriority(1))
	var deaths []string
	wait.For(r, "it to die", func() bool {
		deaths = r.deaths(queue(state.DeadMessageQueue), "JMSPriority = 1")
		return len(deaths) > 0
	})
	r.want("why it died", deaths, "[queue:unheard EXPIRED]")
}

func testDeadGroupsCountScheduledMessages(r rig) {
	dead := queue("retried.dead")
	r.create(dead, "redelivery_delay=1h")
	r.create(queue("retried"), "expiry_destination=retried.dead")
	r.fill(client.Queue("retried"), 2, client.WithTTL(time.Millisecond))
	r.awaitDepth(dead, 2)
	session := r.session(client.ClientAck)
	c, err := session.NewConsumer(r.Context(), client.Queue("retried.dead"), client.WithSelector("n = 0"))
	r.check(err)
	r.receive(c)
	r.check(session.Recover(r.Context()))
	wait.For(r, "it to wait for its retry", func() bool { return do(r, api.GetDestination, dead).Counts.Scheduled == 1 })
	r.want("the group", do(r, api.ListDeadGroups, api.DeadGroupQuery{DestinationRef: dead}).Items[0].Messages, 2)
}

func FuzzCountToken(f *testing.F) {
	part := jobs.PlanPart{Partition: 1, Selection: partition.Selection{Selection: state.Selection{Queue: 2, Bodies: []state.Range{{First: 3, Last: 4}}}}}
	f.Add(countToken(0, jobs.Plan{Job: 1, Parts: []jobs.PlanPart{part}, Gone: []state.Address{{Subscription: "s"}}}))
	f.Fuzz(func(t *testing.T, token string) {
		allocation.Bound(t, allocation.Usual)
		if plan, ok := parseCountToken(token, 0); ok {
			if again, ok := parseCountToken(countToken(0, plan), 0); !ok || !reflect.DeepEqual(again, plan) {
				t.Errorf("%+v comes back as %+v", plan, again)
			}
		}
	})
}
