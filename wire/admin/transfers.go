package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// A transfer is the API's word for outbox entries: messages that have left one destination and are not in the next yet.

var transferReasons = map[state.Disposition]string{
	state.Moved: "moved", state.Redriven: "redriven", state.Expired: "expired", state.Overflowed: "overflowed",
}

func transferReason(d state.Disposition) string { return cmp.Or(transferReasons[d], "dead") }

// transits asks every partition. If one does not answer, it returns the others' entries and a warning.
func (s *Cluster) transits(ctx context.Context) (all []inspect.Transit, warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	all, err := s.Inspector.Transits(ctx)
	if err != nil {
		warnings = []string{"not all messages in transfer are counted: " + err.Error()}
	}
	return all, warnings
}

func (s *jobRoutes) listTransfers(c *Call, p api.Paging) (api.Page[api.PendingTransfer], error) {
	transits, warnings := s.transits(c)
	counts := map[api.PendingTransfer]int64{} // summed, since a wildcard subscription spans partitions
	for _, t := range transits {
		row := api.PendingTransfer{
			Origin: t.Origin.Destination.String(), OriginID: target{Address: t.Origin}.id(), Target: t.Target.Destination.String(),
			Reason: transferReason(t.Reason), Job: jobID(t.Job),
		}
		_, row.OriginSubscription = session.SubscriptionName(t.Origin.Subscription)
		_, row.TargetSubscription = session.SubscriptionName(t.Target.Subscription)
		counts[row] += int64(t.Entries)
	}
	page, err := PageOf(slices.Collect(maps.Keys(counts)), p, func(t *api.PendingTransfer) string {
		return fmt.Sprintf("%q", []string{t.Origin, t.OriginID, t.Target, t.TargetSubscription, t.Reason, t.Job})
	})
	for i, row := range page.Items {
		page.Items[i].Messages = counts[row]
	}
	page.Warnings = warnings
	return page, err
}

// addTransits counts the messages in transfer at both their ends. A subscription's also count for its topic.
func (c *statsSnapshot) addTransits(catalog *meta.Catalog, stats []inspect.DestinationStats, transits []inspect.Transit) {
	if len(transits) == 0 {
		return
	}
	byID, idOfKey := map[string]*api.Destination{}, map[string]string{}
	for i := range c.destinations {
		byID[c.destinations[i].ID] = &c.destinations[i]
	}
	for i := range stats {
		if t := targetOf(&stats[i]); t.Subscription != "" {
			idOfKey[t.Subscription] = t.id()
		}
	}
	at := func(a state.Address) []*api.Destination {
		if d := catalog.Lookup(a.Destination); d != nil {
			a.Destination = d.Name
		}
		return slices.DeleteFunc([]*api.Destination{byID[a.Destination.String()], byID[idOfKey[a.Subscription]]}, func(d *api.Destination) bool { return d == nil })
	}
	for _, t := range transits {
		c.inTransfer += int64(t.Entries)
		for _, d := range at(t.Origin) {
			d.Outgoing += int64(t.Entries)
		}
		for _, d := range at(t.Target) {
			d.Incoming += int64(t.Entries)
		}
	}
}

// exposeTransfers gives all temporary origins one name, or each would begin a series of its own.
// Unless all are wanted, the smallest beyond maxTransferSeries are summed.
func (s *scraper) exposeTransfers(e *Exposition, all bool) {
	counts := map[[4]string]int{}
	for _, t := range s.Inspector.LocalTransits() {
		origin := t.Origin.Destination.String()
		if t.Origin.Destination.Temporary() {
			origin = "temporary"
		}
		counts[[...]string{origin, strconv.Itoa(int(t.Partition)), t.Target.Destination.String(), transferReason(t.Reason)}] += t.Entries
	}
	sortedKeys := func() [][4]string {
		return slices.SortedFunc(maps.Keys(counts), func(a, b [4]string) int { return slices.Compare(a[:], b[:]) })
	}
	if !all && len(counts) > maxTransferSeries {
		keys := sortedKeys()
		for _, i := range greatestFirst(len(keys), func(i int) int64 { return int64(counts[keys[i]]) })[maxTransferSeries:] {
			k := keys[i]
			counts[[...]string{otherDestinations, k[1], otherDestinations, k[3]}] += counts[k]
			delete(counts, k)
		}
	}
	e.Family("quorate_messages_in_transfer", Gauge, "Moved, redriven or dead messages that wait for their target to take them.")
	for _, k := range sortedKeys() {
		e.Sample(float64(counts[k]), "destination", k[0], "partition", k[1], "target", k[2], "reason", k[3])
	}
}
