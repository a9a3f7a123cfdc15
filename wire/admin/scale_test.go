package admin

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// manySeries returns queues with one message each.
func manySeries(count int, prefix string) []*series {
	return lo.Times(count, func(i int) *series {
		name := fmt.Sprint(prefix, i)
		return &series{
			api.Destination{Name: name, Partition: 1, Depth: 1, Counts: &api.Counts{Ready: 1, Bytes: 1}, Totals: &api.Totals{Enqueued: 1}},
			seriesKey{partition: 1, name: name}, []string{"destination", "queue:" + name, "partition", "1"},
		}
	})
}

func TestAScrapeKeepsNotableDestinationsAndSumsTheRest(t *testing.T) {
	r := rig{T: t}
	r.want("series of an ordinary node", len(new(seriesChooser).choose(manySeries(maxOwnSeries, "q"))), maxOwnSeries)

	var c seriesChooser
	all := manySeries(2*maxOwnSeries, "q")
	first := c.choose(all)
	r.want("enqueued", lo.SumBy(first, func(s *series) uint64 { return s.Totals.Enqueued }), len(all))
	notable := all[len(all)-5:]
	notable[0].Depth, notable[0].Counts.Ready, notable[0].Totals.Enqueued = 101, 101, 101
	notable[1].OldestAgeMillis, notable[2].Refused, notable[3].Stalled, notable[4].Totals.Dead = 1, "large-backlog", true, 1
	second := c.choose(all)
	for i, s := range notable {
		if !slices.Contains(second, s) {
			t.Errorf("notable queue %d has no series", i)
		}
	}
	r.want("series", len(second), maxOwnSeries+1)
	r.want("series that have changed", len(lo.Without(second, first...)), len(notable)+1)
	r.want("ready", lo.SumBy(second, func(s *series) int64 { return s.Counts.Ready }), len(all)+100)
	// A new series has no rate yet, so what made it notable shows in the sum. That does not fall as members leave.
	grown := totalsSince(*first[maxOwnSeries].Totals, *second[maxOwnSeries].Totals)
	r.want("the sum's growth", grown, api.Totals{Enqueued: 100, Dead: 1})
	r.want("the sum after deletions", c.choose(all[10:])[maxOwnSeries].Totals, second[maxOwnSeries].Totals)

	var text bytes.Buffer
	e := &Exposition{out: &text}
	exposeDestinations(e, new(seriesChooser).choose(manySeries(maxOwnSeries, strings.Repeat("n", 1000))))
	if e.begin(nil); text.Len() > maxSeriesBytes {
		t.Errorf("long names make a scrape of %d bytes", text.Len())
	}
}

func TestManyQueuesAreListedWholeOrInPart(t *testing.T) {
	const count = maxOwnSeries + 100
	r := start(t, Config{})
	var creating errgroup.Group
	creating.SetLimit(200)
	for i := range count {
		creating.Go(func() error {
			_, err := r.config.Cluster.Inspector.Resolver.Open(t.Context(), message.Destination{Kind: message.Queue, Name: fmt.Sprintf("q%04d", i)}, true)
			return err
		})
	}
	r.check(creating.Wait())
	r.fill(client.Queue("q2599"), 3)

	all := len(do(r, api.GetStatus, api.StatusQuery{}).Queues)
	r.want("all queues are in the status", all >= count, true)
	r.want("a brief status", len(do(r, api.GetStatus, api.StatusQuery{Brief: true}).Queues), 0)
	wait.For(r, "the deepest queue to be the one that is kept", func() bool {
		s := do(r, api.GetStatus, api.StatusQuery{Limit: 1})
		return len(s.Queues) == 1 && s.Queues[0].Name == "q2599" && s.QueuesOmitted == all-1
	})

	var names []string
	for q, more := (api.DestinationQuery{Search: api.Search{Search: "q1", Paging: api.Paging{Limit: 250}}}), true; more; {
		page := do(r, api.ListDestinations, q)
		names = append(names, lo.Map(page.Items, func(d api.Destination, _ int) string { return d.Name })...)
		q.Cursor, more = page.Next, page.Next != ""
		r.want("the total", *page.Total, 1000)
	}
	r.want("pages", names, lo.Times(1000, func(i int) string { return fmt.Sprint("q", 1000+i) }))

	for query, want := range map[string][2]int{"": {maxOwnSeries, 1}, "?destinations=all": {all, 0}} {
		text := r.raw(http.MethodGet, api.MetricsPath+query, "", nil).Body.String()
		const ready = `quorate_messages_ready{destination="`
		r.want("series of "+query, [2]int{strings.Count(text, ready+"queue:"), min(strings.Count(text, ready+`other"`), 1)}, want)
		r.want("the deepest queue has series", strings.Contains(text, ready+`queue:q2599"`), true)
	}
	r.want("a wrong choice", r.raw(http.MethodGet, api.MetricsPath+"?destinations=some", "", nil).Code, http.StatusBadRequest)
}
