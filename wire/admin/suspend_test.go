package admin

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestSuspendedTopicReachesNoWildcardSubscriber(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	// A partition keeps its topics' messages in one list, so the test needs two topics that share one.
	paused, live := "w.paused", ""
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: topic(paused)})
	for name := "w.live"; live == ""; name += "x" {
		do(r, api.CreateDestination, api.NewDestination{DestinationRef: topic(name)})
		if do(r, api.GetDestination, topic(name)).Partition == do(r, api.GetDestination, topic(paused)).Partition {
			live = name
		} else {
			do(r, api.DeleteDestination, topic(name))
			do(r, api.CreateDestination, api.NewDestination{DestinationRef: topic("filler." + name)})
		}
	}
	publisher := r.session(client.ClientAck)
	publish := func(to client.Destination, body string, options ...client.SendOption) {
		_, err := publisher.Send(r.Context(), to, client.NewTextMessage(body), options...)
		r.check(err)
	}
	expect := func(c *client.Consumer, bodies ...string) {
		t.Helper()
		for _, want := range bodies {
			m := r.receive(c)
			if got, _ := m.Text(); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
			r.check(m.Ack(r.Context()))
		}
	}
	durable := func() *client.Consumer {
		return r.consumer(client.Topic("w.*"), client.WithSharedDurableSubscription("all"))
	}
	r.check(durable().Close())
	publish(client.Topic(paused), "backlog")
	do(r, api.Suspend, topic(paused))
	plain, resumed := r.consumer(client.Topic("w.>")), durable()

	publish(client.Topic(paused), "direct")
	publish(client.Topic("w.*"), "to the pattern")
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: queue("mortal"), Settings: map[string]string{"expiry_destination": "topic:" + paused}})
	publish(client.Queue("mortal"), "dead", client.WithTTL(time.Millisecond))
	subscription := api.DestinationRef{Destination: do(r, api.ListDestinations, api.DestinationQuery{Search: api.Search{Search: "all"}}).Items[0].ID}
	expect(resumed, "to the pattern")
	r.awaitDepth(subscription, 4)
	publish(client.Topic(live), "live")
	expect(plain, "to the pattern", "live")
	expect(resumed, "live")
	wait.For(r, "the subscription to say why it holds messages back", func() bool {
		return do(r, api.GetWhy, subscription).Reasons[0].Cause == "topic-suspended"
	})
	r.want("why the topic delivers nothing", do(r, api.GetWhy, topic(paused)).Reasons[0].Cause, "suspended")

	do(r, api.Resume, topic(paused))
	expect(plain, "direct", "to the pattern", "dead")
	expect(resumed, "backlog", "direct", "to the pattern", "dead")
	publish(client.Topic(paused), "afterwards")
	expect(plain, "afterwards")
}
