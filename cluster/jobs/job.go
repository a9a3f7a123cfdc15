package jobs

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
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
	// maxAsked is how many subscriptions one call asks about. Each takes up to a few KiB.
	maxAsked = 64
)

// Plan fixes what a purge, a move or a redrive may take. It needs no state on any node, and holds through elections.
type Plan struct {
	Job   state.JobID
	Parts []PlanPart // in order of partition
	// Gone lists the origins that no longer exist. A redrive leaves their messages where they are.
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
func (r *Runner) Count(ctx context.Context, s partition.JobStep) (total Counted, err error) {
	address, partitions, err := r.Inspector.Holders(ctx, s.Address)
	if err != nil {
		return total, err
	}
	if s.Address = address; s.Action == partition.Move {
		s.Action = partition.Purge // it takes the same, and needs no target
	}
	answers, err := countMethod.CallEach(ctx, r.RPC, partitions, s)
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
	total.Gone, err = r.goneAmong(ctx, slices.Collect(maps.Keys(origins)))
	for _, origin := range total.Gone {
		total.Skipped += origins[origin]
	}
	total.Messages -= total.Skipped
	return total, err
}

// goneAmong returns the queues and subscriptions that do not exist. A subscription whose
// partition is silent is taken to exist: if it does not exist, the messages that are sent to it return.
func (r *Runner) goneAmong(ctx context.Context, addresses []state.Address) (gone []state.Address, err error) {
	c := r.Cache.Catalog()
	if slices.ContainsFunc(addresses, func(a state.Address) bool { return c.Lookup(a.Destination) == nil }) {
		if c, err = r.Resolver.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	subscriptions := map[uint32][]state.Address{}
	for _, a := range addresses {
		if d := c.Lookup(a.Destination); d == nil {
			gone = append(gone, a)
		} else if a.Subscription != "" {
			subscriptions[d.Partition] = append(subscriptions[d.Partition], a)
		}
	}
	for id, all := range subscriptions {
		asking, cancel := context.WithTimeout(ctx, inspect.Timeout)
		for some := range slices.Chunk(all, maxAsked) {
			if absent, err := unsubscribedMethod.Call(asking, r.RPC, id, some); err == nil {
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

	flowing bool // some messages are being forwarded now
}

// RunJobOnce is Run for the messages that are there when it begins.
func (r *Runner) RunJobOnce(ctx context.Context, s partition.JobStep) (JobReport, error) {
	unread := s
	if s.Action != partition.Redrive {
		unread.Selector = "" // the number is not needed
	}
	counted, err := r.Count(ctx, unread)
	if err != nil {
		return JobReport{}, err
	}
	return r.Run(ctx, s, counted.Plan)
}

// Run purges, moves or redrives the messages of a plan that match the selector, up to its Limit, in steps
// between which other work goes on. It waits while a target is full and its outbox is too, and returns once
// every message has arrived or waits for capacity. If ctx ends first it cancels the job, and reports what it can.
func (r *Runner) Run(ctx context.Context, s partition.JobStep, plan Plan) (report JobReport, err error) {
	address, _, err := r.Inspector.Resolve(ctx, s.Address)
	if err != nil {
		return report, err
	}
	if s.Address, s.Job, s.Gone = address, plan.Job, plan.Gone; s.Action == partition.Move {
		if s.Target, err = r.moveTarget(ctx, s.Target); err != nil {
			return report, err
		}
	}
	if err := s.Check(); err != nil {
		return report, replicas.AsRefusal(err)
	}
	var partitions []uint32
	for _, part := range plan.Parts {
		partitions = append(partitions, part.Partition)
	}
	partitions = slices.Compact(partitions)
	skipped, err := r.takeSteps(ctx, s, plan.Parts)
	if err == nil {
		report, err = r.awaitJob(ctx, partitions, plan.Job)
	}
	if err != nil {
		late, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTimeout)
		defer cancel()
		report, _ = r.cancelJob(late, partitions, plan.Job) // the first error already says that the outcome is unknown
	}
	report.Skipped = skipped
	return report, err
}

func (r *Runner) takeSteps(ctx context.Context, s partition.JobStep, parts []PlanPart) (skipped int, err error) {
	limit, taken := s.Limit, 0
	for _, part := range parts {
		s.Only = &part.Selection
		for step := (partition.JobStepResult{More: true}); step.More && (limit == 0 || taken < limit); {
			if s.From = step.Next; limit > 0 {
				s.Limit = limit - taken
			}
			if err = ctx.Err(); err == nil {
				step, err = stepMethod.Call(ctx, r.RPC, part.Partition, s)
			}
			if err != nil {
				return skipped, err
			}
			taken, skipped = taken+step.Count, skipped+step.Skipped
		}
	}
	return skipped, nil
}

func (r *Runner) progress(ctx context.Context, partitions []uint32, id state.JobID) (JobReport, error) {
	answers, err := progressMethod.CallEach(ctx, r.RPC, partitions, id)
	report := JobReport{Job: id}
	for _, p := range answers {
		report.Count, report.Waiting, report.Returned = report.Count+p.Done+p.Waiting, report.Waiting+p.Waiting, report.Returned+p.Returned
		report.Cancelled, report.flowing = report.Cancelled || p.Cancelled, report.flowing || p.Flowing
	}
	return report, err
}

// awaitJob reports on a job once none of its messages is being forwarded.
func (r *Runner) awaitJob(ctx context.Context, partitions []uint32, id state.JobID) (last JobReport, _ error) {
	changed := time.Now()
	pauses := clock.Backoff(5*time.Millisecond, rpc.MaxRetryPause)
	for {
		report, err := r.progress(ctx, partitions, id)
		if report != last {
			last, changed = report, time.Now()
		}
		if err != nil || !report.flowing || time.Since(changed) > arrivalTimeout {
			return report, err
		}
		if !clock.Sleep(ctx, pauses.NextBackOff()) {
			return report, ctx.Err()
		}
	}
}

func (r *Runner) cancelJob(ctx context.Context, partitions []uint32, id state.JobID) (JobReport, error) {
	if _, err := cancelMethod.CallEach(ctx, r.RPC, partitions, id); err != nil {
		return JobReport{Job: id}, err
	}
	return r.awaitJob(ctx, partitions, id)
}

// Job reports on a job that takes messages from an address.
func (r *Runner) Job(ctx context.Context, a state.Address, id state.JobID) (JobReport, error) {
	_, partitions, err := r.Inspector.Holders(ctx, a)
	if err != nil {
		return JobReport{}, err
	}
	return r.progress(ctx, partitions, id)
}

// CancelJob stops a job, whichever node runs it and even if it has yet to begin,
// and takes back the messages that wait for their target. It may be repeated.
func (r *Runner) CancelJob(ctx context.Context, a state.Address, id state.JobID) (JobReport, error) {
	_, partitions, err := r.Inspector.Holders(ctx, a)
	if err != nil {
		return JobReport{}, err
	}
	return r.cancelJob(ctx, partitions, id)
}

// moveTarget follows an alias. It creates a queue only as a client would, so that a misspelt name can be refused.
func (r *Runner) moveTarget(ctx context.Context, name message.Destination) (message.Destination, error) {
	if err := name.Validate(); err != nil {
		return name, rpc.Refuse("%v", err)
	}
	if name.Kind != message.Queue {
		return name, rpc.Refuse("messages can be moved only to a queue, not to %s", name)
	}
	d, err := r.Resolver.Open(ctx, name, true)
	switch {
	case errors.Is(err, catalog.ErrNoDestination):
		return name, rpc.NotFound("%v", err)
	case errors.Is(err, catalog.ErrTooManyDestinations):
		return name, rpc.Refuse("%v", err)
	case err != nil:
		return name, err
	}
	return d.Name, nil
}
