package admin

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// destinationRoutes serves queues, topics and subscriptions.
type destinationRoutes struct {
	*Cluster
	stats *statsCache
}

func (s *destinationRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.ListDestinations, s.listDestinations),
		Implement(api.GetDestination, s.destination),
		implementWithin(lengthy, api.DeleteDestination, s.deleteDestination),
		Implement(api.GetHistory, s.history),
		action(api.ResetHistory, func(c *Call, r api.DestinationRef) error { return s.reset(c, r, state.Reset{History: true}) }),
		action(api.ResetCounters, func(c *Call, r api.DestinationRef) error { return s.reset(c, r, state.Reset{Counters: true}) }),
		Implement(api.ListConsumers, s.listConsumers),
		Implement(api.GetWhy, s.why),
		Implement(api.SetOwner, s.setOwner),
	}
}

func (s *destinationRoutes) reset(c *Call, r api.DestinationRef, command state.Reset) error {
	t, err := s.findHolder(c, r)
	if err != nil {
		return err
	}
	command.Address = t.Address
	return s.Jobs.Reset(c, command)
}

// measures are what a list can be sorted by, the greatest first. Ties are sorted by name.
var measures = map[string]func(*api.Destination) int64{
	"name":      func(*api.Destination) int64 { return 0 },
	"depth":     func(d *api.Destination) int64 { return d.Depth },
	"oldest":    func(d *api.Destination) int64 { return d.OldestAgeMillis },
	"bytes":     func(d *api.Destination) int64 { return cmp.Or(d.Counts, &api.Counts{}).Bytes },
	"consumers": func(d *api.Destination) int64 { return cmp.Or(d.Counts, &api.Counts{}).Consumers },
	"rate":      func(d *api.Destination) int64 { return int64(1000 * cmp.Or(d.Rates, &api.Rates{}).Enqueued) },
}

func oneOf(parameter, given string, valid ...string) error {
	if slices.Contains(valid, given) {
		return nil
	}
	return invalid(fmt.Errorf("%s: %.80q is not one of %s", parameter, given, strings.Join(valid, ", ")))
}

func (s *destinationRoutes) listDestinations(c *Call, q api.DestinationQuery) (page api.Page[api.Destination], err error) {
	sort := cmp.Or(q.Sort, "name")
	err = cmp.Or(oneOf("sort", sort, slices.Sorted(maps.Keys(measures))...),
		oneOf("kind", cmp.Or(q.Kind, api.KindQueue), api.KindQueue, api.KindTopic, api.KindSubscription))
	if err != nil {
		return page, err
	}
	all := s.stats.get(c)
	page, err = pageOfSorted(all.sortedBy(sort), q.Paging, func(d *api.Destination) bool {
		receives := q.Topic == "" || d.Topic == q.Topic || d.Topic != "" && message.MatchTopic(d.Topic, q.Topic)
		return (q.Kind == "" || q.Kind == d.Kind) && receives && (q.Search.Search == "" || found(q.Search.Search, d.Name, d.Topic, d.ClientID, d.Owner))
	})
	page.Warnings = all.warnings
	return page, err
}

// sortedBy returns the destinations in the order of one of the measures. All pages and callers share one sort.
func (s *statsSnapshot) sortedBy(measure string) []keyed[api.Destination] {
	sorted, _ := s.orders.LoadOrStore(measure, sync.OnceValue(func() []keyed[api.Destination] {
		return sortByKey(s.destinations, func(d *api.Destination) string {
			rank := hex.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(math.MaxInt64-measures[measure](d))))
			return rank + cmp.Or(d.Topic, d.Name) + "\x00" + d.Topic + d.Name + "\x00" + d.ID
		})
	}))
	return sorted.(func() []keyed[api.Destination])()
}

// statsOf returns the stats of a destination's parts: a topic's subscriptions, or a subscription in each partition.
func (s *destinationRoutes) statsOf(ctx context.Context, r api.DestinationRef, history bool) (target, []inspect.DestinationStats, error) {
	t, err := s.find(ctx, r)
	if err != nil {
		return t, nil, err
	}
	stats, err := s.Inspector.DestinationStats(ctx, partition.StatsQuery{Address: t.Address, History: history})
	if t.queue != 0 {
		stats = slices.DeleteFunc(stats, func(f inspect.DestinationStats) bool {
			return f.Partition != t.partition || f.Counted && f.ID != t.queue
		})
	}
	switch {
	case err != nil || len(stats) > 0:
	case t.subscription():
		err = noSuch(api.KindSubscription, r.Destination)
	case t.Destination.Kind == message.Queue:
		err = noSuch(api.KindQueue, t.Destination.Name)
	}
	return t, stats, err
}

func (s *destinationRoutes) destination(c *Call, r api.DestinationRef) (api.Destination, error) {
	t, stats, err := s.statsOf(c, r, false)
	if err != nil {
		return api.Destination{}, err
	}
	catalog := s.Node.Catalog()
	parts := describeAll(catalog, stats, time.Now())
	var d api.Destination
	if t.Destination.Kind == message.Queue || t.subscription() {
		if d = parts[0]; t.subscription() && d.Counts == nil {
			return d, errSilent(d.Partition)
		}
	} else if topic := catalog.Lookup(t.Destination); topic == nil {
		return d, noSuch(api.KindTopic, t.Destination.Name)
	} else {
		d = describeTopic(topic)
		for i := range parts {
			addSubscription(&d, &parts[i])
		}
	}
	all := s.stats.get(c).destinations
	for i := range all {
		if counted := &all[i]; counted.ID == d.ID {
			d.Rates, d.Outgoing, d.Incoming = counted.Rates, counted.Outgoing, counted.Incoming
		}
	}
	return d, nil
}

func (s *destinationRoutes) deleteDestination(c *Call, r api.DestinationRef) (api.Empty, error) {
	t, err := parseTarget(r.Destination)
	if err != nil {
		return api.Empty{}, err
	}
	if !t.subscription() {
		return api.Empty{}, s.whileReady(c, func(ctx context.Context) error { return s.Editor.DeleteDestination(ctx, t.Destination, false) })
	}
	if t, err = s.findHolder(c, r); err != nil {
		return api.Empty{}, err
	}
	c.Note("subscription", t.Subscription)
	return api.Empty{}, s.whileReady(c, func(ctx context.Context) error { return s.Jobs.Unsubscribe(ctx, t.Subscription) })
}

func errSilent(id uint32) error { return fmt.Errorf("the leader of partition %d did not answer", id) }

func (s *destinationRoutes) history(c *Call, r api.DestinationRef) (api.History, error) {
	_, stats, err := s.statsOf(c, r, true)
	hours := map[int64]api.Totals{}
	for _, f := range stats {
		if !f.Counted {
			return api.History{}, errSilent(f.Partition)
		}
		for _, hour := range f.History {
			hours[hour.Start] = addTotals(hours[hour.Start], totalsDocument(hour.Totals))
		}
	}
	return api.History{Hours: convert(slices.Sorted(maps.Keys(hours)), func(start int64) api.Hour {
		return api.Hour{Start: timeOf(start), Totals: hours[start]}
	})}, err
}

func consumerID(key state.ConsumerKey) string { return fmt.Sprintf("%x", key.ID) }

func (s *destinationRoutes) listConsumers(c *Call, q api.ConsumerQuery) (api.Page[api.Consumer], error) {
	t, err := s.find(c, q.DestinationRef)
	if err != nil {
		return api.Page[api.Consumer]{}, err
	}
	ctx, cancel := context.WithTimeout(c, peerTimeout)
	defer cancel()
	subscribers, err := s.Inspector.Subscribers(ctx, t.Address)
	if err != nil {
		return api.Page[api.Consumer]{}, err
	}
	var consumers []api.Consumer
	indexes := map[uint64]int{}
	for _, sub := range subscribers {
		if t.queue != 0 && (sub.Queue != t.queue || sub.Partition != t.partition) {
			continue
		}
		// The consumer of a wildcard topic has a row in each of several partitions.
		at, seen := indexes[sub.Key.ID]
		if !seen {
			_, subscription := session.SubscriptionName(sub.Subscription)
			at, indexes[sub.Key.ID] = len(consumers), len(consumers)
			consumers = append(consumers, api.Consumer{
				ID: consumerID(sub.Key), Subscription: subscription, Connection: connectionID(sub.Connection),
				Node: s.Node.NodeName(sub.Node), Selector: sub.Selector, Closed: sub.Closed,
			})
		}
		whole := &consumers[at]
		whole.InProcess, whole.Delivered, whole.Receiver = whole.InProcess+int64(sub.Held), whole.Delivered+sub.Delivered, whole.Receiver || sub.Credit > 0
		if since := timeOf(sub.HeldSince); sub.Held > 0 && (whole.InProcessSince.IsZero() || since.Before(whole.InProcessSince)) {
			whole.InProcessSince = since
		}
	}
	consumers = slices.DeleteFunc(consumers, func(c api.Consumer) bool { return q.Receivers && !c.Receiver })
	return PageOf(consumers, q.Paging, func(c *api.Consumer) string { return c.ID })
}
