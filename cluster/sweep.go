package cluster

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// arrivalTimeout is how long a job's report waits while none of its messages arrives or returns.
	arrivalTimeout = 5 * time.Second
	// abandonTimeout bounds the cancelling of a job whose caller has gone.
	abandonTimeout = 3 * time.Second
	// maxAsked is how many subscriptions one call asks about. Each takes up to some KiB.
	maxAsked = 64
)

var (
	countTask = task[partition.JobStep, partition.Counted]{"count",
		func(ctx context.Context, _ *member, r *replica, s partition.JobStep) (partition.Counted, error) {
			counted, err := r.partition.Count(ctx, s)
			return counted, final(err)
		}}
	unsubscribedTask = task[[]state.Address, []state.Address]{"unsubscribed",
		func(_ context.Context, _ *member, r *replica, subscriptions []state.Address) ([]state.Address, error) {
			return r.partition.Unsubscribed(subscriptions)
		}}
	sweepTask = task[partition.JobStep, partition.JobStepResult]{"sweep",
		func(ctx context.Context, _ *member, r *replica, s partition.JobStep) (partition.JobStepResult, error) {
			swept, err := r.partition.RunJobStep(ctx, s)
			return swept, final(err)
		}}
	jobTask = task[state.JobID, partition.JobProgress]{"job",
		func(_ context.Context, _ *member, r *replica, id state.JobID) (partition.JobProgress, error) {
			return r.partition.Job(id)
		}}
	cancelTask = task[state.JobID, nothing]{"cancel",
		func(ctx context.Context, _ *member, r *replica, id state.JobID) (nothing, error) {
			return nothing(false), final(r.partition.CancelJob(ctx, id))
		}}
)

// Plan fixes what a purge, a move or a redrive may take. It needs no state on any node, and holds through elections.
type Plan struct {
	Job   state.JobID
	Parts []PlanPart // in order of partition
	// Gone is the origins that no longer exist, whose messages a redrive leaves.
	Gone []state.Address
}

// PlanPart is a plan's messages in one queue.
type PlanPart struct {
	Partition uint32
	partition.Selection
}

// Counted is a plan, and how many messages it takes unless consumers take them first.
type Counted struct {
	Plan
	Messages int
	// Skipped counts those that match and that a redrive leaves, because they have nowhere to return to.
	Skipped int
}

// Count makes a plan for the ready and scheduled messages that are there now.
func (n *Node) Count(ctx context.Context, s partition.JobStep) (total Counted, err error) {
	m, address, partitions, err := n.holders(ctx, s.Address)
	if err != nil {
		return total, err
	}
	if s.Address = address; s.Action == partition.Move {
		s.Action = partition.Purge // it takes the same, and needs no target
	}
	answers, err := collect(ctx, m, countTask, partitions, s)
	if err != nil {
		return total, err
	}
	total.Job = state.JobID(max(rand.Uint64(), 1))
	origins := map[state.Address]int{}
	for _, id := range partitions {
		counted := answers[id]
		total.Messages += counted.Messages
		for _, selection := range counted.Selections {
			total.Parts = append(total.Parts, PlanPart{Partition: id, Selection: selection})
		}
		for origin, messages := range counted.Origins {
			origins[origin] += messages
		}
	}
	total.Skipped = origins[state.Address{}]
	delete(origins, state.Address{})
	total.Gone, err = m.goneAmong(ctx, slices.Collect(maps.Keys(origins)))
	for _, origin := range total.Gone {
		total.Skipped += origins[origin]
	}
	total.Messages -= total.Skipped
	return total, err
}

// goneAmong returns the queues and subscriptions that do not exist. A subscription whose
// partition is silent is taken to exist: if it does not, what is sent to it comes back.
func (m *member) goneAmong(ctx context.Context, addresses []state.Address) (gone []state.Address, err error) {
	catalog := m.node.Catalog()
	if slices.ContainsFunc(addresses, func(a state.Address) bool { return catalog.Lookup(a.Destination) == nil }) {
		if catalog, err = m.node.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	subscriptions := map[uint32][]state.Address{}
	for _, a := range addresses {
		if d := catalog.Lookup(a.Destination); d == nil {
			gone = append(gone, a)
		} else if a.Subscription != "" {
			subscriptions[d.Partition] = append(subscriptions[d.Partition], a)
		}
	}
	for id, all := range subscriptions {
		asking, cancel := context.WithTimeout(ctx, statusTimeout)
		for some := range slices.Chunk(all, maxAsked) {
			if absent, err := unsubscribedTask.on(asking, m, id, some); err == nil {
				gone = append(gone, absent...)
			}
		}
		cancel()
	}
	return gone, nil
}

// JobReport is what a job has done so far.
type JobReport struct {
	Job state.JobID
	// Count is the messages that have left their queue. Of those, Waiting have not reached their target yet.
	Count, Waiting int
	// Returned counts others that left and were taken back, after a cancel or because their target had gone.
	Returned int
	// Skipped is as in Counted. Only the call that runs the job knows it.
	Skipped   int
	Cancelled bool

	flowing bool
}

// RunJobOnce is Run for the messages that are there when it begins.
func (n *Node) RunJobOnce(ctx context.Context, s partition.JobStep) (JobReport, error) {
	unread := s
	if s.Action != partition.Redrive {
		unread.Selector = "" // the number is not needed
	}
	counted, err := n.Count(ctx, unread)
	if err != nil {
		return JobReport{}, err
	}
	return n.Run(ctx, s, counted.Plan)
}

// Run purges, moves or redrives the messages of a plan that match the selector, up to its Limit, in steps
// between which other work goes on. It waits while a target is full and its outbox is too, and returns once
// every message has arrived or waits for room. If ctx ends first it cancels the job, and reports what it can.
func (n *Node) Run(ctx context.Context, s partition.JobStep, plan Plan) (report JobReport, err error) {
	m, address, _, err := n.reach(ctx, s.Address)
	if err != nil {
		return report, err
	}
	if s.Address, s.Job, s.Gone = address, plan.Job, plan.Gone; s.Action == partition.Move {
		if s.Target, err = n.moveTarget(ctx, s.Target); err != nil {
			return report, err
		}
	}
	if err := s.Check(); err != nil {
		return report, final(err)
	}
	var partitions []uint32
	for _, part := range plan.Parts {
		partitions = append(partitions, part.Partition)
	}
	partitions = slices.Compact(partitions)
	skipped, err := m.takeSteps(ctx, s, plan.Parts)
	if err == nil {
		report, err = m.awaitJob(ctx, partitions, plan.Job)
	}
	if err != nil {
		late, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTimeout)
		defer cancel()
		report, _ = m.cancelJob(late, partitions, plan.Job) // the first error already says that the outcome is unknown
	}
	report.Skipped = skipped
	return report, err
}

func (m *member) takeSteps(ctx context.Context, s partition.JobStep, parts []PlanPart) (skipped int, err error) {
	limit, taken := s.Limit, 0
	for _, part := range parts {
		s.Only = &part.Selection
		for step := (partition.JobStepResult{More: true}); step.More && (limit == 0 || taken < limit); {
			if s.From = step.Next; limit > 0 {
				s.Limit = limit - taken
			}
			if err = ctx.Err(); err == nil {
				step, err = sweepTask.on(ctx, m, part.Partition, s)
			}
			if err != nil {
				return skipped, err
			}
			taken, skipped = taken+step.Count, skipped+step.Skipped
		}
	}
	return skipped, nil
}

func (m *member) job(ctx context.Context, partitions []uint32, id state.JobID) (JobReport, error) {
	answers, err := collect(ctx, m, jobTask, partitions, id)
	report := JobReport{Job: id}
	for _, p := range answers {
		report.Count, report.Waiting, report.Returned = report.Count+p.Done+p.Waiting, report.Waiting+p.Waiting, report.Returned+p.Returned
		report.Cancelled, report.flowing = report.Cancelled || p.Cancelled, report.flowing || p.Flowing
	}
	return report, err
}

// awaitJob reports on a job once none of its messages is on the move.
func (m *member) awaitJob(ctx context.Context, partitions []uint32, id state.JobID) (last JobReport, _ error) {
	changed := time.Now()
	for pause := firstRetryPause; ; pause = min(2*pause, maxRetryPause) {
		report, err := m.job(ctx, partitions, id)
		if report != last {
			last, changed = report, time.Now()
		}
		if err != nil || !report.flowing || time.Since(changed) > arrivalTimeout {
			return report, err
		}
		if !clock.Sleep(ctx, pause) {
			return report, ctx.Err()
		}
	}
}

func (m *member) cancelJob(ctx context.Context, partitions []uint32, id state.JobID) (JobReport, error) {
	if _, err := collect(ctx, m, cancelTask, partitions, id); err != nil {
		return JobReport{Job: id}, err
	}
	return m.awaitJob(ctx, partitions, id)
}

// Job reports on a job that takes messages from an address.
func (n *Node) Job(ctx context.Context, a state.Address, id state.JobID) (JobReport, error) {
	m, _, partitions, err := n.holders(ctx, a)
	if err != nil {
		return JobReport{}, err
	}
	return m.job(ctx, partitions, id)
}

// CancelJob stops a job, whichever node runs it and even if it has yet to begin,
// and takes back the messages that wait for their target. It may be repeated.
func (n *Node) CancelJob(ctx context.Context, a state.Address, id state.JobID) (JobReport, error) {
	m, _, partitions, err := n.holders(ctx, a)
	if err != nil {
		return JobReport{}, err
	}
	return m.cancelJob(ctx, partitions, id)
}

// moveTarget follows an alias. It creates a queue only as a client would, so that a misspelt name can be refused.
func (n *Node) moveTarget(ctx context.Context, name message.Destination) (message.Destination, error) {
	if err := name.Validate(); err != nil {
		return name, refuse("%v", err)
	}
	if name.Kind != message.Queue {
		return name, refuse("messages can be moved only to a queue, not to %s", name)
	}
	d, err := n.Open(ctx, name, true)
	switch {
	case errors.Is(err, ErrNoDestination):
		return name, missing("%v", err)
	case errors.Is(err, ErrTooManyDestinations):
		return name, refuse("%v", err)
	case err != nil:
		return name, err
	}
	return d.Name, nil
}
