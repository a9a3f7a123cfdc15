package admin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// peerTimeout is how long other nodes have to give their stats.
	peerTimeout = 2 * time.Second
	// These decide how long a snapshot is reused; see reuseTime.
	manyDestinations    = 500
	reuseFactor         = 10
	maxReuse            = 2 * time.Second
	reusePerDestination = 50 * time.Microsecond
	// A rate compares two snapshots that lie between these times apart.
	minRateSpan, maxRateSpan = time.Second, time.Minute
)

// statsCache has the stats of every destination. It polls the leaders only when somebody asks.
type statsCache struct {
	*Cluster
	// changed makes the next snapshot show a change that this node has made.
	changed atomic.Bool

	mu     sync.Mutex
	latest *statsSnapshot
	reuse  time.Time // until when latest is served without a new poll
	// Rates are measured from older. base replaces it once base is minRateSpan old.
	base, older baseline
}

// statsSnapshot is every destination at one moment. It is read-only.
type statsSnapshot struct {
	time         time.Time
	destinations []api.Destination
	inTransfer   int64
	warnings     []string
	orders       sync.Map // what sortedBy returns, by measure, each as a function that sorts once
}

type baseline struct {
	time   time.Time
	totals map[string][2]uint64 // enqueued and acknowledged, by ID
}

// get returns a recent snapshot. Callers who wait for the same poll to begin share it.
func (c *statsCache) get(ctx context.Context) *statsSnapshot {
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed.Swap(false) && asked.Before(c.reuse) {
		return c.latest
	}
	c.reuse = time.Now()
	// Others share the result, so it does not end with this caller.
	c.latest = c.poll(context.WithoutCancel(ctx))
	if d := c.latest.reuseTime(time.Since(c.reuse)); d > 0 {
		c.reuse = time.Now().Add(d)
	}
	c.addRates(c.latest)
	return c.latest
}

// reuseTime keeps large polls to a small share of the leaders' time, and spares callers the wait for
// a silent leader. Any other snapshot is not reused, even if a busy host made its poll slow.
func (s *statsSnapshot) reuseTime(cost time.Duration) time.Duration {
	if len(s.destinations) < manyDestinations && len(s.warnings) == 0 {
		return 0
	}
	return reuseOf(len(s.destinations), cost)
}

// reuseOf returns how long a poll is reused. Only a very large one is kept for more than maxReuse.
func reuseOf(destinations int, cost time.Duration) time.Duration {
	return min(reuseFactor*cost, max(maxReuse, time.Duration(destinations)*reusePerDestination))
}

func (c *statsCache) poll(ctx context.Context) *statsSnapshot {
	ctx, cancel := context.WithTimeout(ctx, 2*peerTimeout)
	defer cancel()
	var transits []inspect.Transit
	var incomplete []string
	var asking sync.WaitGroup
	asking.Go(func() { transits, incomplete = c.transits(ctx) })
	stats, err := c.Inspector.DestinationStats(ctx, partition.StatsQuery{NoReasons: true})
	asking.Wait()
	catalog, now := c.Node.Catalog(), time.Now()
	all := &statsSnapshot{time: now, destinations: describeAll(catalog, stats, now)}
	if err != nil {
		all.warnings = append(all.warnings, "no statistics: "+err.Error())
	}
	topics, holders := map[string]int{}, len(all.destinations)
	recorded := slices.Collect(catalog.Destinations(message.Topic, ""))
	all.destinations = slices.Grow(all.destinations, len(recorded))
	for _, d := range recorded {
		topics[d.Name.Name], all.destinations = len(all.destinations), append(all.destinations, describeTopic(d))
	}
	var silent []uint32
	for i := range holders {
		d := &all.destinations[i]
		if at, ok := topics[d.Topic]; ok {
			addSubscription(&all.destinations[at], d)
		}
		if d.Counts == nil && !slices.Contains(silent, d.Partition) {
			silent = append(silent, d.Partition)
			all.warnings = append(all.warnings, errSilent(d.Partition).Error())
		}
	}
	// A leader that did not answer left one placeholder for its subscriptions. It has marked the topic's stats as unknown, and is not listed.
	all.destinations = slices.DeleteFunc(all.destinations, func(d api.Destination) bool { return d.Kind == api.KindSubscription && d.Counts == nil })
	if all.addTransits(catalog, stats, transits); len(all.warnings) == 0 {
		all.warnings = incomplete // another warning would already say that a leader did not answer
	}
	return all
}

func (c *statsCache) addRates(latest *statsSnapshot) {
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
