package admin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// countTimeout is how long other nodes have to give their figures.
	countTimeout = 2 * time.Second
	// A count that took longer than cheapCount is reused for reuseFactor times
	// its cost, up to maxReuse, so that polling takes a small share of the leaders' time.
	cheapCount  = 20 * time.Millisecond
	reuseFactor = 10
	maxReuse    = 2 * time.Second
	// A rate compares two counts that lie between these times apart.
	minRateSpan, maxRateSpan = time.Second, time.Minute
)

// census is the figures of every destination, taken only when somebody asks.
type census struct {
	// changed makes the next count show a change that this node has made.
	changed atomic.Bool

	mu     sync.Mutex
	latest *count
	reuse  time.Time
	// base and older hold the totals that rates start from.
	base, older baseline
}

// count is every destination at one moment. It is read-only.
type count struct {
	time         time.Time
	destinations []api.Destination
	inTransfer   int64
	warnings     []string
}

type baseline struct {
	time   time.Time
	totals map[string][2]uint64 // enqueued and acknowledged, by ID
}

func (s *service) count(ctx context.Context) *count {
	c := &s.census
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if !c.changed.Swap(false) && began.Before(c.reuse) {
		return c.latest
	}
	// Others share the result, so it does not end with this caller.
	c.latest = s.takeCount(context.WithoutCancel(ctx))
	c.reuse = began
	if cost := time.Since(began); cost > cheapCount {
		c.reuse = time.Now().Add(min(reuseFactor*cost, maxReuse))
	}
	c.addRates(c.latest)
	return c.latest
}

func (s *service) takeCount(ctx context.Context) *count {
	ctx, cancel := context.WithTimeout(ctx, 2*countTimeout)
	defer cancel()
	var transits []cluster.Transit
	var incomplete []string
	var asking sync.WaitGroup
	asking.Go(func() { transits, incomplete = s.transits(ctx) })
	figures, err := s.node.DestinationStats(ctx, partition.StatsQuery{})
	asking.Wait()
	catalog, now := s.node.Catalog(), time.Now()
	c := &count{time: now, destinations: describeAll(catalog, figures, now)}
	if err != nil {
		c.warnings = append(c.warnings, "no figures: "+err.Error())
	}
	topics, holders := map[string]int{}, len(c.destinations)
	for d := range catalog.Destinations(message.Topic, "") {
		topics[d.Name.Name], c.destinations = len(c.destinations), append(c.destinations, describeTopic(d))
	}
	var silent []uint32
	for i := range holders {
		d := &c.destinations[i]
		if at, ok := topics[d.Topic]; ok {
			adopt(&c.destinations[at], d)
		}
		if d.Counts == nil && !slices.Contains(silent, d.Partition) {
			silent = append(silent, d.Partition)
			c.warnings = append(c.warnings, errSilent(d.Partition).Error())
		}
	}
	// A silent leader's subscriptions are unknown: one that stands for them has made its topic's figures so.
	c.destinations = slices.DeleteFunc(c.destinations, func(d api.Destination) bool { return d.Kind == api.KindSubscription && d.Counts == nil })
	if c.addTransits(catalog, figures, transits); len(c.warnings) == 0 {
		c.warnings = incomplete // any other already says that a leader is silent
	}
	return c
}

func (c *census) addRates(latest *count) {
	if latest.time.Sub(c.base.time) >= minRateSpan {
		c.older, c.base = c.base, baseline{time: latest.time, totals: make(map[string][2]uint64, len(latest.destinations))}
		for _, d := range latest.destinations {
			if d.Totals != nil {
				c.base.totals[d.ID] = [2]uint64{d.Totals.Enqueued, d.Totals.Acknowledged}
			}
		}
	}
	span := latest.time.Sub(c.older.time)
	if span > maxRateSpan {
		return
	}
	for i := range latest.destinations {
		d := &latest.destinations[i]
		// Totals that have fallen were reset.
		if before, ok := c.older.totals[d.ID]; ok && d.Totals != nil && d.Totals.Enqueued >= before[0] && d.Totals.Acknowledged >= before[1] {
			d.Rates = &api.Rates{
				Enqueued:     float64(d.Totals.Enqueued-before[0]) / span.Seconds(),
				Acknowledged: float64(d.Totals.Acknowledged-before[1]) / span.Seconds(),
			}
		}
	}
}

func (s *service) overview(c *Call, _ api.Empty) (api.Overview, error) {
	var o api.Overview
	var warnings []string
	var asking sync.WaitGroup
	asking.Go(func() { o.Status = statusDocument(s.node.BriefStatus(c), s.Version) })
	if !s.node.Catalog().Known() {
		asking.Wait()
		o.Time = time.Now().UTC()
		return o, nil
	}
	asking.Go(func() { o.Connections, warnings = s.countConnections(c) })
	all := s.count(c)
	asking.Wait()
	o.Time, o.InTransfer, o.Warnings = all.time.UTC(), all.inTransfer, slices.Concat(all.warnings, warnings)
	for _, d := range all.destinations {
		switch d.Kind {
		case api.KindTopic:
			o.Topics++
			continue
		case api.KindQueue:
			o.Queues++
		default:
			o.Subscriptions++
		}
		if d.Kind == api.KindQueue && d.Name == settings.DeadMessageQueue.Name {
			o.DeadMessages = d.Depth
		}
		if d.Counts != nil {
			o.Counts, o.Totals = addCounts(o.Counts, *d.Counts), addTotals(o.Totals, *d.Totals)
		}
		if d.Rates != nil {
			if o.Rates == nil {
				o.Rates = new(api.Rates)
			}
			o.Rates.Enqueued, o.Rates.Acknowledged = o.Rates.Enqueued+d.Rates.Enqueued, o.Rates.Acknowledged+d.Rates.Acknowledged
		}
	}
	return o, nil
}
