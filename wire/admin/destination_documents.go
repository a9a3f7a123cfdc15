package admin

import (
	"cmp"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// targetOf returns the queue or subscription that the stats describe.
func targetOf(f *inspect.DestinationStats) target {
	if f.Topic == "" {
		return target{Address: state.Address{Destination: message.Destination{Kind: message.Queue, Name: f.Name}}}
	}
	t := target{Address: state.Address{Destination: message.Destination{Kind: message.Topic, Name: f.Topic}, Subscription: f.Name}}
	if f.Name == "" {
		t.partition, t.queue = f.Partition, f.ID
	}
	return t
}

// describe returns a queue's or a subscription's document, as of now.
func describe(catalog *meta.Catalog, f *inspect.DestinationStats, now time.Time) api.Destination {
	t := targetOf(f)
	d := api.Destination{
		ID: t.id(), Kind: api.KindQueue, Name: f.Name, Partition: f.Partition,
		Temporary: t.Destination.Temporary(), Suspended: catalog.SettingsOf(t.Destination).Suspended,
	}
	if f.Topic != "" {
		d.Kind, d.Topic, d.Selector, d.Durable, d.Shared = api.KindSubscription, f.Topic, f.Selector, f.Durable, f.Shared
		d.ClientID, d.Name = session.SubscriptionName(f.Name)
		d.Owner = f.Owner
	}
	if !f.Counted {
		return d
	}
	d.Depth, d.Receivers, d.Stalled = int64(f.Ready+f.Held+f.Scheduled), f.Receivers, f.Stalled
	d.Refused = refusals[f.Refusal].Cause
	d.Counts = &api.Counts{
		Ready: int64(f.Ready), InProcess: int64(f.Held), Scheduled: int64(f.Scheduled), Bytes: int64(f.Bytes), Consumers: int64(f.Consumers),
	}
	d.Totals, d.LastMessage = new(totalsDocument(f.Totals)), timeOf(f.LastEnqueued)
	d.DuplicateKeys, d.DuplicateKeysEvicted = f.DuplicateKeys, f.KeysEvicted
	if f.Oldest != 0 {
		d.OldestAgeMillis = max(now.UnixMilli()-f.Oldest, 0)
	}
	return d
}

// describeTopic returns the document of a topic without subscriptions.
func describeTopic(d *meta.Destination) api.Destination {
	return api.Destination{
		ID: d.Name.String(), Kind: api.KindTopic, Name: d.Name.Name, Partition: d.Partition, Suspended: d.Settings.Suspended,
		Counts: new(api.Counts), Totals: new(api.Totals),
	}
}

// addStats adds the stats of part to those of d. If either's are unknown, so is the sum.
func addStats(d, part *api.Destination) {
	if d.Counts == nil || part.Counts == nil {
		d.Counts, d.Totals = nil, nil
		return
	}
	d.Counts, d.Totals = new(addCounts(*d.Counts, *part.Counts)), new(addTotals(*d.Totals, *part.Totals))
	d.Depth, d.Receivers, d.Stalled = d.Depth+part.Depth, d.Receivers+part.Receivers, d.Stalled || part.Stalled
	d.OldestAgeMillis, d.Refused = max(d.OldestAgeMillis, part.OldestAgeMillis), cmp.Or(d.Refused, part.Refused)
	d.DuplicateKeys, d.DuplicateKeysEvicted = max(d.DuplicateKeys, part.DuplicateKeys), max(d.DuplicateKeysEvicted, part.DuplicateKeysEvicted)
	if part.LastMessage.After(d.LastMessage) {
		d.LastMessage = part.LastMessage
	}
}

// addSubscription counts a subscription in its topic.
func addSubscription(topic, subscription *api.Destination) {
	if addStats(topic, subscription); subscription.Counts != nil {
		topic.Subscriptions++
	}
}

// describeAll returns a document for each queue and subscription, joining the parts of those that span partitions.
func describeAll(catalog *meta.Catalog, stats []inspect.DestinationStats, now time.Time) []api.Destination {
	all, spanning := make([]api.Destination, 0, len(stats)), map[string]int{}
	for i := range stats {
		d := describe(catalog, &stats[i], now)
		at, seen := spanning[d.ID]
		if !seen {
			if d.Kind == api.KindSubscription {
				spanning[d.ID] = len(all)
			}
			all = append(all, d)
			continue
		}
		// Every part counts the same consumers, so those are not added up.
		whole := all[at]
		if addStats(&all[at], &d); all[at].Counts != nil {
			all[at].Counts.Consumers, all[at].Receivers = max(whole.Counts.Consumers, d.Counts.Consumers), max(whole.Receivers, d.Receivers)
		}
	}
	return all
}

func totalsDocument(t state.Totals) api.Totals { return api.Totals(t) }

func addTotals(a, b api.Totals) api.Totals {
	return combineTotals(a, b, func(x, y uint64) uint64 { return x + y })
}

func combineTotals(a, b api.Totals, f func(x, y uint64) uint64) api.Totals {
	return api.Totals{
		Enqueued: f(a.Enqueued, b.Enqueued), Acknowledged: f(a.Acknowledged, b.Acknowledged), Redelivered: f(a.Redelivered, b.Redelivered),
		Expired: f(a.Expired, b.Expired), Dead: f(a.Dead, b.Dead), Dropped: f(a.Dropped, b.Dropped),
		Duplicates: f(a.Duplicates, b.Duplicates), Purged: f(a.Purged, b.Purged), Moved: f(a.Moved, b.Moved),
	}
}

func addCounts(a, b api.Counts) api.Counts {
	return api.Counts{
		Ready: a.Ready + b.Ready, InProcess: a.InProcess + b.InProcess, Scheduled: a.Scheduled + b.Scheduled,
		Bytes: a.Bytes + b.Bytes, Consumers: a.Consumers + b.Consumers,
	}
}

// lastMillisecond is the end of the year 9999, after which RFC 3339 cannot write a time.
const lastMillisecond = 253_402_300_799_999

// timeOf reads epoch milliseconds, where zero means never. A sender may have set any value, so it is clamped.
func timeOf(millis int64) time.Time {
	if millis <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(min(millis, lastMillisecond)).UTC()
}
