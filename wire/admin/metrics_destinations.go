package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// In a scrape, up to maxOwnSeries queues and subscriptions have series of their own, in about maxSeriesBytes.
	maxOwnSeries, maxSeriesBytes = 2500, 5 << 20
	// sampleBytes is about what a sample takes besides its labels.
	sampleBytes = 50
	// notablePerMeasure is how many come first for each of the notableMeasures.
	notablePerMeasure = 250
	maxTransferSeries = 1000
	// otherDestinations labels the sum of those without series. Every real destination's label has a colon.
	otherDestinations = "other"
	// seriesMemory is what a destination takes during a scrape.
	seriesMemory = 2 << 10
)

// destinationMetrics are given for each queue and subscription, by its partition's leader.
var destinationMetrics = []struct {
	name  string
	kind  MetricType
	help  string
	value func(*api.Destination) float64
}{
	{"messages_ready", Gauge, "Messages that wait for a consumer.", func(d *api.Destination) float64 { return float64(d.Counts.Ready) }},
	{"messages_in_process", Gauge, "Messages that wait for an acknowledgement.", func(d *api.Destination) float64 { return float64(d.Counts.InProcess) }},
	{"messages_scheduled", Gauge, "Messages that wait for their time.", func(d *api.Destination) float64 { return float64(d.Counts.Scheduled) }},
	{"messages_bytes", Gauge, "The size of the messages held.", func(d *api.Destination) float64 { return float64(d.Counts.Bytes) }},
	{"oldest_message_age_seconds", Gauge, "How long the oldest message has been there.", func(d *api.Destination) float64 { return float64(d.OldestAgeMillis) / 1000 }},
	{"consumers", Gauge, "Open consumers.", func(d *api.Destination) float64 { return float64(d.Counts.Consumers) }},
	{"receivers", Gauge, "Consumers that have credit.", func(d *api.Destination) float64 { return float64(d.Receivers) }},
	{"suspended", Gauge, "1 while deliveries are suspended.", func(d *api.Destination) float64 { return truth(d.Suspended) }},
	{"stalled", Gauge, "1 while messages are ready, a consumer is idle, and nothing is delivered.", func(d *api.Destination) float64 { return truth(d.Stalled) }},
	{"messages_enqueued_total", Counter, "Messages stored.", func(d *api.Destination) float64 { return float64(d.Totals.Enqueued) }},
	{"messages_acknowledged_total", Counter, "Messages consumed.", func(d *api.Destination) float64 { return float64(d.Totals.Acknowledged) }},
	{"messages_redelivered_total", Counter, "Repeated deliveries.", func(d *api.Destination) float64 { return float64(d.Totals.Redelivered) }},
	{"messages_expired_total", Counter, "Messages whose time ran out.", func(d *api.Destination) float64 { return float64(d.Totals.Expired) }},
	{"messages_dead_total", Counter, "Messages that failed for good.", func(d *api.Destination) float64 { return float64(d.Totals.Dead) }},
	{"messages_dropped_total", Counter, "Messages discarded under a setting, or refused to a sender that did not wait.", func(d *api.Destination) float64 { return float64(d.Totals.Dropped) }},
	{"messages_duplicate_total", Counter, "Sends that were recognised, and not stored again.", func(d *api.Destination) float64 { return float64(d.Totals.Duplicates) }},
	{"messages_removed_total", Counter, "Messages that an operator purged, moved or redrove.", func(d *api.Destination) float64 { return float64(d.Totals.Purged + d.Totals.Moved) }},
}

// series is a queue or a subscription in a scrape, or the sum of several.
type series struct {
	api.Destination
	key    seriesKey
	labels []string
}

// seriesKey has a queue's name, because a queue has no ID before its first use.
type seriesKey struct {
	partition    uint32
	name         string
	subscription state.QueueID
}

func (s *series) size() int {
	size := sampleBytes
	for _, text := range s.labels {
		size += len(text) + 2
	}
	return size * len(destinationMetrics)
}

// destinationSeries returns the series of a scrape. Scrapes take turns, because each begins with all destinations.
func (s *scraper) destinationSeries(c *Call, all bool) ([]*series, error) {
	count := s.Node.Catalog().Count()
	if !all {
		count = min(count, maxOwnSeries)
	}
	if err := c.reserve(count * seriesMemory); err != nil {
		return nil, err
	}
	s.chooser.mu.Lock()
	defer s.chooser.mu.Unlock()
	if err := c.Err(); err != nil {
		return nil, err
	}
	if all {
		return s.localSeries(), nil
	}
	return s.chooser.choose(s.localSeries()), nil
}

// localSeries leaves out temporary destinations, since each would add new time series without end.
func (s *scraper) localSeries() (all []*series) {
	catalog, now, stats := s.Node.Catalog(), time.Now(), s.Inspector.LocalDestinationStats()
	for i := range stats {
		d := describe(catalog, &stats[i], now)
		if d.Temporary {
			continue
		}
		key := seriesKey{partition: d.Partition, name: stats[i].Name}
		labels := []string{"destination", targetOf(&stats[i]).Destination.String(), "partition", strconv.Itoa(int(d.Partition))}
		if d.Kind == api.KindSubscription {
			// A durable subscription may have the name of a shared one.
			key.subscription, labels = stats[i].ID, append(labels, "subscription", cmp.Or(d.Name, fmt.Sprintf("#%d", stats[i].ID)),
				"client_id", d.ClientID, "durable", strconv.FormatBool(d.Durable))
		}
		all = append(all, &series{d, key, labels})
	}
	return all
}

func exposeDestinations(e *Exposition, all []*series) {
	for _, metric := range destinationMetrics {
		e.Family("quorate_"+metric.name, metric.kind, metric.help)
		for _, s := range all {
			e.Sample(metric.value(&s.Destination), s.labels...)
		}
	}
	e.Family("quorate_sends_refused", Gauge, "1 while sends are refused for want of disk space.")
	for _, s := range all {
		if s.Refused != "" {
			e.Sample(1, append(s.labels, "reason", s.Refused)...)
		}
	}
}

// seriesChooser decides which destinations have series of their own, and sums the others by partition.
//
// Prometheus takes the fall of a counter for a restart. So the counters of a sum are not its members' totals, which
// come and go. They grow by what happened between two scrapes that did not both give a destination its own series.
type seriesChooser struct {
	mu     sync.Mutex
	last   map[seriesKey]scraped
	others map[uint32]api.Totals // by partition
}

// scraped is a destination in the last scrape.
type scraped struct {
	totals api.Totals
	own    bool
}

// notableMeasures say what an operator would alert on. recent is what has happened since the last scrape.
var notableMeasures = []func(d *api.Destination, recent *api.Totals) int64{
	func(d *api.Destination, _ *api.Totals) int64 {
		return int64(truth(d.Kind == api.KindQueue && d.Name == settings.DeadMessageQueue.Name))
	},
	func(d *api.Destination, _ *api.Totals) int64 {
		return int64(truth(d.Refused != "")) * (d.Counts.Bytes + 1)
	},
	func(d *api.Destination, _ *api.Totals) int64 {
		return int64(truth(d.Stalled || d.Suspended)) * (d.Depth + 1)
	},
	func(d *api.Destination, _ *api.Totals) int64 { return d.Depth },
	func(d *api.Destination, _ *api.Totals) int64 { return d.Counts.Bytes },
	func(d *api.Destination, _ *api.Totals) int64 { return d.OldestAgeMillis },
	func(_ *api.Destination, recent *api.Totals) int64 {
		return int64(recent.Dead + recent.Dropped + recent.Expired)
	},
	func(_ *api.Destination, recent *api.Totals) int64 {
		return int64(recent.Enqueued + recent.Acknowledged)
	},
}

// choose returns the series to expose, in the order of all, and then the sums. The caller holds the lock.
func (c *seriesChooser) choose(all []*series) (chosen []*series) {
	recent, hadOwn, isNew := make([]api.Totals, len(all)), make([]bool, len(all)), make([]bool, len(all))
	for i, s := range all {
		last, known := c.last[s.key]
		recent[i], hadOwn[i], isNew[i] = totalsSince(last.totals, *s.Totals), last.own, !known
	}
	own := chooseNotable(all, recent, hadOwn)
	last, sums := make(map[seriesKey]scraped, len(all)), map[uint32]*series{}
	for i, s := range all {
		if last[s.key] = (scraped{*s.Totals, own[i]}); own[i] {
			if chosen = append(chosen, s); hadOwn[i] || isNew[i] {
				continue
			}
		}
		sum := sums[s.Partition]
		if sum == nil {
			sum = &series{
				Destination: api.Destination{Counts: new(api.Counts), Totals: new(c.others[s.Partition])},
				labels:      []string{"destination", otherDestinations, "partition", strconv.Itoa(int(s.Partition))},
			}
			sums[s.Partition] = sum
		}
		totals := addTotals(*sum.Totals, recent[i])
		if !own[i] {
			addStats(&sum.Destination, &s.Destination)
			sum.Suspended = sum.Suspended || s.Suspended
		}
		*sum.Totals = totals
	}
	c.last, c.others = last, map[uint32]api.Totals{}
	for _, id := range slices.Sorted(maps.Keys(sums)) {
		chosen, c.others[id] = append(chosen, sums[id]), *sums[id].Totals
	}
	return chosen
}

// chooseNotable says which get series of their own. After the notable ones come those that had some, so that
// few series begin and end.
func chooseNotable(all []*series, recent []api.Totals, hadOwn []bool) (own []bool) {
	standing := make([]int64, len(all))
	for i := range all {
		standing[i] = int64(truth(hadOwn[i]))
	}
	for _, measure := range notableMeasures {
		value := func(i int) int64 { return measure(&all[i].Destination, &recent[i]) }
		for place, i := range greatestFirst(len(all), value) {
			if place == notablePerMeasure || value(i) == 0 {
				break
			}
			standing[i] = max(standing[i], int64(1+notablePerMeasure-place))
		}
	}
	own, size := make([]bool, len(all)), 0
	for place, i := range greatestFirst(len(all), func(i int) int64 { return standing[i] }) {
		if size += all[i].size(); place == maxOwnSeries || size > maxSeriesBytes {
			break
		}
		own[i] = true
	}
	return own
}

// totalsSince returns what has happened between two readings. A total that has fallen was reset.
func totalsSince(before, now api.Totals) api.Totals {
	return combineTotals(before, now, func(before, now uint64) uint64 {
		if now < before {
			return now
		}
		return now - before
	})
}
