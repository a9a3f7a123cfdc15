package workload

import (
	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/wire/client"
)

// topics is two topics with durable subscriptions: a wildcard over both, one with
// a selector whose consumer comes and goes, and one that two consumers share.
var topics = Workload{Name: "topics", Check: checker.Delivery, start: func(t *application) {
	const wildcard, urgent, shared = "all", "urgent", "shared"
	news, sport := client.Topic("feed.news"), client.Topic("feed.sport")
	t.connect(wildcard, client.ClientAck, client.WithClientID(wildcard)).consume(subscription{
		source: wildcard, from: client.Topic("feed.*"), options: []client.ConsumerOption{client.WithDurableSubscription(wildcard)},
	})
	t.connect(urgent, client.ClientAck, client.WithClientID(urgent)).consume(subscription{
		source: urgent, from: news, reopens: true,
		options: []client.ConsumerOption{client.WithDurableSubscription(urgent), client.WithSelector("urgent")},
	})
	for _, name := range []string{"sharer0", "sharer1"} {
		t.connect(name, client.ClientAck).consume(subscription{
			source: shared, from: sport, options: []client.ConsumerOption{client.WithSharedDurableSubscription(shared)},
		})
	}

	reporter := t.connect("reporter", client.ClientAck)
	reporter.produce(news, 8, func() *outgoing {
		out := reporter.nextMessage(reporter.name, wildcard)
		if reporter.oneIn(2) {
			out.message.SetProperty("urgent", client.BoolValue(true))
			out.To = append(out.To, urgent)
		}
		return out
	})
	commentator := t.connect("commentator", client.ClientAck)
	commentator.produce(sport, 8, func() *outgoing { return commentator.nextMessage("", wildcard, shared) })
}}
