package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// DestinationStats describes a queue or a subscription. One with a wildcard has a row for each partition that it spans.
type DestinationStats struct {
	Partition uint32
	// Counted is false, and only the name or the topic is set, if the partition's leader did not answer.
	Counted bool
	partition.DestinationStats
}

// DestinationStats describes what is at an address, or everything for the zero one, in
// order of topic, name and partition. It gives the leaders two seconds.
func (in *Inspector) DestinationStats(ctx context.Context, q partition.StatsQuery) ([]DestinationStats, error) {
	address, partitions, err := in.Resolve(ctx, q.Address)
	if err != nil {
		return nil, err
	}
	q.Address = address
	asking, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	answers, err := statsMethod.CallEach(asking, in.RPC, partitions, q)
	if ctx.Err() != nil && err != nil {
		return nil, err
	}
	recorded := in.recordedAt(address)
	rows := statsRows(answers, recorded)
	if len(rows) == 0 && len(recorded) == 0 {
		return nil, err // there is nothing on which to show that a leader was silent
	}
	return rows, nil
}

// Refusal says whether a destination's sends are refused for want of disk space. A silent leader counts as OK.
func (in *Inspector) Refusal(ctx context.Context, d message.Destination) (worst state.Status) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	address, partitions, err := in.Resolve(ctx, state.Address{Destination: d})
	if err != nil {
		return state.OK
	}
	answers, _ := refusalMethod.CallEach(ctx, in.RPC, partitions, address.Destination)
	for _, status := range answers {
		worst = max(worst, status)
	}
	return worst
}

// recordedAt returns what the catalog has at an address.
func (in *Inspector) recordedAt(a state.Address) []*meta.Destination {
	c := in.Cache.Catalog()
	if a == (state.Address{}) {
		return slices.Collect(c.ChangedSince(0))
	}
	if d := c.Lookup(a.Destination); d != nil {
		return []*meta.Destination{d}
	}
	return nil
}

// LocalDestinationStats is DestinationStats for the partitions that this node leads, with NoReasons. It asks no other node.
func (in *Inspector) LocalDestinationStats() []DestinationStats {
	answers := make(map[uint32][]partition.DestinationStats)
	for _, r := range in.Replicas.Running() {
		if r.Partition != nil {
			if stats, err := r.Partition.Queries.DestinationStats(partition.StatsQuery{NoReasons: true}); err == nil {
				answers[r.GroupID] = stats
			}
		}
	}
	return statsRows(answers, slices.DeleteFunc(in.recordedAt(state.Address{}), func(d *meta.Destination) bool {
		_, leads := answers[d.Partition]
		return !leads
	}))
}

// queueIn is a queue in a partition. While a queue moves, two partitions may have its name.
type queueIn struct {
	name      string
	partition uint32
}

// statsRows adds to the leaders' answers the queues that have never been used, and the destinations of silent leaders.
func statsRows(answers map[uint32][]partition.DestinationStats, recorded []*meta.Destination) (rows []DestinationStats) {
	answered := lo.SumBy(lo.Values(answers), func(stats []partition.DestinationStats) int { return len(stats) })
	counted, rows := make(map[queueIn]bool, answered), slices.Grow(rows, max(answered, len(recorded)))
	for id, stats := range answers {
		for _, f := range stats {
			rows = append(rows, DestinationStats{Partition: id, Counted: true, DestinationStats: f})
			if f.Topic == "" {
				counted[queueIn{f.Name, id}] = true
			}
		}
	}
	for _, d := range recorded {
		row := DestinationStats{Partition: d.Partition}
		_, row.Counted = answers[d.Partition]
		switch {
		case d.Name.Kind == message.Queue && counted[queueIn{d.Name.Name, d.Partition}] || d.Name.Kind == message.Topic && row.Counted:
			continue
		case d.Name.Kind == message.Topic:
			row.Topic = d.Name.Name
		case row.Counted:
			row.Name, row.Reasons = d.Name.Name, []partition.Reason{partition.ReasonEmpty, partition.ReasonNoConsumer}
		default:
			row.Name = d.Name.Name
		}
		rows = append(rows, row)
	}
	return sortedRows(rows, func(a, b *DestinationStats) int {
		return cmp.Or(strings.Compare(a.Topic, b.Topic), strings.Compare(a.Name, b.Name), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.ID, b.ID))
	})
}

// sortedRows is a stable sort that moves each row only once, since rows are large.
func sortedRows[Row any](rows []Row, compare func(a, b *Row) int) []Row {
	order := lo.Range(len(rows))
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(compare(&rows[a], &rows[b]), a-b) })
	sorted := slices.Clone(rows)
	for to, from := range order {
		sorted[to] = rows[from]
	}
	return sorted
}

// Subscriber is a consumer in one partition.
type Subscriber struct {
	Partition uint32
	partition.Subscriber
}

// Subscribers lists the consumers at an address, or all for the zero one. Like Transactions
// and Transits, it waits for each leader until ctx ends, and after an error returns what the others said.
func (in *Inspector) Subscribers(ctx context.Context, a state.Address) ([]Subscriber, error) {
	return collectRows(ctx, in, subscribersMethod, a, func(id uint32, s partition.Subscriber) Subscriber { return Subscriber{id, s} })
}

// Transaction is one partition's part in a transaction that is past its prepare.
type Transaction struct {
	Partition uint32
	partition.Transaction
}

// Transactions lists the oldest transactions of each partition.
func (in *Inspector) Transactions(ctx context.Context) ([]Transaction, error) {
	return collectRows(ctx, in, transactionsMethod, state.Address{}, func(id uint32, t partition.Transaction) Transaction { return Transaction{id, t} })
}

// Transit counts messages that wait in one partition's outbox.
type Transit struct {
	Partition uint32
	state.OutboxCount
}

// Transits counts the dead, expired, moved and redriven messages that their targets have yet to take.
func (in *Inspector) Transits(ctx context.Context) ([]Transit, error) {
	return collectRows(ctx, in, transitsMethod, state.Address{}, func(id uint32, t state.OutboxCount) Transit { return Transit{id, t} })
}

// LocalTransits is Transits for the partitions that this node leads. It asks no other node.
func (in *Inspector) LocalTransits() (all []Transit) {
	for _, r := range in.Replicas.Running() {
		if r.Partition != nil {
			transits, _ := r.Partition.Queries.Transits() // there are none if another node leads
			for _, t := range transits {
				all = append(all, Transit{r.GroupID, t})
			}
		}
	}
	return all
}

// Listing asks for a page of messages.
type Listing struct {
	// Partition is zero, or the NextPartition of the page before.
	Partition uint32
	partition.Listing
}

// ListPage answers a Listing.
type ListPage struct {
	// Partition is where its messages are. NextPartition goes with Next.
	Partition, NextPartition uint32
	partition.ListPage
}

// List returns a page of a queue or a subscription. A subscription with a wildcard, and the
// messages that are being forwarded to an address, are listed one partition at a time.
func (in *Inspector) List(ctx context.Context, q Listing) (page ListPage, err error) {
	address, partitions, err := in.Holders(ctx, q.Address)
	if err != nil {
		return page, err
	}
	if q.Phase == state.PhaseIncoming {
		partitions = in.Sessions.Partitions()
	}
	at, _ := slices.BinarySearch(partitions, q.Partition)
	if at == len(partitions) {
		return page, nil
	}
	q.Address, page.Partition, page.NextPartition = address, partitions[at], partitions[at]
	page.ListPage, err = callInTurn(ctx, &in.Pages, listMethod, page.Partition, q.Listing)
	if err == nil && !page.More && at+1 < len(partitions) {
		page.More, page.Next, page.NextPartition = true, state.Cursor{}, partitions[at+1]
	}
	return page, err
}
