package cluster

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

var (
	figuresTask = task[partition.StatsQuery, []partition.DestinationStats]{"figures",
		func(_ context.Context, _ *member, r *replica, q partition.StatsQuery) ([]partition.DestinationStats, error) {
			return r.partition.DestinationStats(q)
		}}
	subscribersTask = task[state.Address, []partition.Subscriber]{"subscribers",
		func(_ context.Context, _ *member, r *replica, a state.Address) ([]partition.Subscriber, error) {
			return r.partition.Subscribers(a)
		}}
	transactionsTask = task[nothing, []partition.Transaction]{"transactions",
		func(_ context.Context, _ *member, r *replica, _ nothing) ([]partition.Transaction, error) {
			return r.partition.Transactions()
		}}
	transitsTask = task[nothing, []state.Transit]{"transits",
		func(_ context.Context, _ *member, r *replica, _ nothing) ([]state.Transit, error) {
			return r.partition.Transits()
		}}
)

// reach returns an address with its alias replaced, and the partitions that may
// hold what it names. The zero address is in all.
func (n *Node) reach(ctx context.Context, a state.Address) (*member, state.Address, []uint32, error) {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, a, nil, err
	}
	name := a.Destination
	switch {
	case a == state.Address{}:
		return m, a, n.Partitions(), nil
	case name.Name == "" && a.Subscription != "" || name.Wildcard():
		return m, a, n.InitialPartitions(), nil
	case name.Temporary():
		return m, a, []uint32{n.Home(name.Name)}, nil
	}
	d := n.Catalog().Lookup(name)
	if d == nil {
		if err := name.Validate(); err != nil {
			return nil, a, nil, refuse("%v", err)
		}
		if d, err = m.lookUp(ctx, request{kind: confirm, destination: name}); errors.Is(err, ErrNoDestination) {
			return nil, a, nil, missing("there is no %s", name)
		} else if err != nil {
			return nil, a, nil, err
		}
	}
	a.Destination = d.Name
	return m, a, []uint32{d.Partition}, nil
}

// DestinationStats describes a queue or a subscription. One with a wildcard has a row for each partition that it spans.
type DestinationStats struct {
	Partition uint32
	// Counted is false, and only the name or the topic is set, if the partition's leader did not answer.
	Counted bool
	partition.DestinationStats
}

// DestinationStats describes what is at an address, or everything for the zero one, in
// order of topic, name and partition. It gives the leaders two seconds.
func (n *Node) DestinationStats(ctx context.Context, q partition.StatsQuery) ([]DestinationStats, error) {
	m, address, partitions, err := n.reach(ctx, q.Address)
	if err != nil {
		return nil, err
	}
	q.Address = address
	asking, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answers, err := collect(asking, m, figuresTask, partitions, q)
	if ctx.Err() != nil && err != nil {
		return nil, err
	}
	recorded := slices.Collect(n.recordedAt(address))
	rows := figureRows(answers, recorded)
	if len(rows) == 0 && len(recorded) == 0 {
		return nil, err // there is nothing on which to show that a leader was silent
	}
	return rows, nil
}

func (n *Node) recordedAt(a state.Address) iter.Seq[*meta.Destination] {
	c := n.Catalog()
	if a == (state.Address{}) {
		return c.ChangedSince(0)
	}
	return func(yield func(*meta.Destination) bool) {
		if d := c.Lookup(a.Destination); d != nil {
			yield(d)
		}
	}
}

// LocalDestinationStats is Figures for the partitions that this node leads. It asks no other node.
func (n *Node) LocalDestinationStats() []DestinationStats {
	m := n.joined()
	if m == nil {
		return nil
	}
	answers := make(map[uint32][]partition.DestinationStats)
	for _, r := range m.running() {
		if r.partition != nil {
			if figures, err := r.partition.DestinationStats(partition.StatsQuery{}); err == nil {
				answers[r.id] = figures
			}
		}
	}
	return slices.DeleteFunc(figureRows(answers, slices.Collect(n.recordedAt(state.Address{}))), func(f DestinationStats) bool { return !f.Counted })
}

// figureRows adds to the leaders' answers the queues that have never been used, and what no leader has answered for.
func figureRows(answers map[uint32][]partition.DestinationStats, recorded []*meta.Destination) (rows []DestinationStats) {
	counted := make(map[meta.Placement]bool)
	for id, figures := range answers {
		for _, f := range figures {
			rows = append(rows, DestinationStats{Partition: id, Counted: true, DestinationStats: f})
			if f.Topic == "" {
				counted[meta.Placement{Destination: message.Destination{Kind: message.Queue, Name: f.Name}, Partition: id}] = true
			}
		}
	}
	for _, d := range recorded {
		row := DestinationStats{Partition: d.Partition}
		_, row.Counted = answers[d.Partition]
		switch {
		case counted[meta.Placement{Destination: d.Name, Partition: d.Partition}] || d.Name.Kind == message.Topic && row.Counted:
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
	slices.SortFunc(rows, func(a, b DestinationStats) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.ID, b.ID))
	})
	return rows
}

// Subscriber is a consumer in one partition.
type Subscriber struct {
	Partition uint32
	partition.Subscriber
}

// Subscribers lists the consumers at an address, or all for the zero one. Like the
// calls below it waits for each leader until ctx ends, and after an error has the rest.
func (n *Node) Subscribers(ctx context.Context, a state.Address) ([]Subscriber, error) {
	m, a, partitions, err := n.reach(ctx, a)
	if err != nil {
		return nil, err
	}
	return gatherRows(ctx, m, subscribersTask, partitions, a, func(id uint32, s partition.Subscriber) Subscriber { return Subscriber{id, s} })
}

// Transaction is one partition's part in a transaction that is past its prepare.
type Transaction struct {
	Partition uint32
	partition.Transaction
}

// Transactions lists the oldest of each partition.
func (n *Node) Transactions(ctx context.Context) ([]Transaction, error) {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, err
	}
	return gatherRows(ctx, m, transactionsTask, n.Partitions(), nothing(false), func(id uint32, t partition.Transaction) Transaction { return Transaction{id, t} })
}

// Transit counts messages that wait in one partition's outbox.
type Transit struct {
	Partition uint32
	state.Transit
}

// Transits accounts for the dead, expired, moved and redriven messages that their targets have yet to take.
func (n *Node) Transits(ctx context.Context) ([]Transit, error) {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, err
	}
	return gatherRows(ctx, m, transitsTask, n.Partitions(), nothing(false), func(id uint32, t state.Transit) Transit { return Transit{id, t} })
}

// LocalTransits is Transits for the partitions that this node leads. It asks no other node.
func (n *Node) LocalTransits() (all []Transit) {
	m := n.joined()
	if m == nil {
		return nil
	}
	for _, r := range m.running() {
		if r.partition != nil {
			transits, _ := r.partition.Transits() // there are none if another node leads
			for _, t := range transits {
				all = append(all, Transit{r.id, t})
			}
		}
	}
	return all
}
