// Package jobs makes an operator's changes to what partitions hold. A job is a
// purge, a move or a redrive, and runs in steps. The other changes take one command:
// resetting totals, deleting or reassigning a subscription, and deciding an XA transaction.
//
// Invariant: no node keeps state for a job. The caller holds its Plan, and the
// partitions' logs count its progress, so it outlives a leader and any node can report on it or cancel it.
package jobs

import (
	"context"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/cluster/sessionpool"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

var (
	countMethod        = rpc.PartitionMethod[partition.JobStep, partition.Counted]{Name: "jobs.count"}
	stepMethod         = rpc.PartitionMethod[partition.JobStep, partition.JobStepResult]{Name: "jobs.step"}
	progressMethod     = rpc.PartitionMethod[state.JobID, partition.JobProgress]{Name: "jobs.progress"}
	cancelMethod       = rpc.PartitionMethod[state.JobID, rpc.None]{Name: "jobs.cancel"}
	unsubscribedMethod = rpc.PartitionMethod[[]state.Address, []state.Address]{Name: "jobs.unsubscribed"}
	resetMethod        = rpc.PartitionMethod[state.Reset, rpc.None]{Name: "jobs.reset"}
	unsubscribeMethod  = rpc.PartitionMethod[string, rpc.None]{Name: "jobs.unsubscribe"}
	reassignMethod     = rpc.PartitionMethod[state.Reassign, rpc.None]{Name: "jobs.reassign"}
)

// Runner is safe for concurrent use.
type Runner struct {
	Cache     *metacache.Cache
	RPC       *rpc.Endpoint
	Sessions  *sessionpool.Pool
	Resolver  *catalog.Resolver
	Inspector *inspect.Inspector
}

// Serve makes the node answer Runners for the partitions that it leads.
func (r *Runner) Serve(local *replicas.Manager) {
	replicas.Handle(local, r.RPC, countMethod, func(p *partition.Partition, ctx context.Context, s partition.JobStep) (partition.Counted, error) {
		return p.Queries.Count(ctx, s)
	})
	replicas.Handle(local, r.RPC, stepMethod, func(p *partition.Partition, ctx context.Context, s partition.JobStep) (partition.JobStepResult, error) {
		return p.Operator.RunJobStep(ctx, s)
	})
	replicas.HandleQuery(local, r.RPC, progressMethod, partition.Queries.Job)
	replicas.HandleQuery(local, r.RPC, unsubscribedMethod, partition.Queries.Unsubscribed)
	replicas.HandleCommand(local, r.RPC, cancelMethod, partition.Operator.CancelJob)
	replicas.HandleCommand(local, r.RPC, resetMethod, partition.Operator.Reset)
	replicas.HandleCommand(local, r.RPC, unsubscribeMethod, partition.Operator.Unsubscribe)
	replicas.HandleCommand(local, r.RPC, reassignMethod, partition.Operator.Reassign)
}

// Reset clears the totals or the history at an address.
func (r *Runner) Reset(ctx context.Context, q state.Reset) error {
	address, partitions, err := r.Inspector.Holders(ctx, q.Address)
	if err == nil {
		q.Address = address
		_, err = resetMethod.CallEach(ctx, r.RPC, partitions, q)
	}
	return err
}

// Unsubscribe deletes the subscription with a key, and its messages. It is refused while that has a consumer.
func (r *Runner) Unsubscribe(ctx context.Context, key string) error {
	_, partitions, err := r.Inspector.Holders(ctx, state.Address{Subscription: key})
	if err == nil {
		_, err = unsubscribeMethod.CallEach(ctx, r.RPC, partitions, key)
	}
	return err
}

// Reassign gives a durable subscription to another user. It is refused while that has a consumer.
func (r *Runner) Reassign(ctx context.Context, q state.Reassign) error {
	_, partitions, err := r.Inspector.Holders(ctx, state.Address{Subscription: q.Key})
	if err == nil {
		_, err = reassignMethod.CallEach(ctx, r.RPC, partitions, q)
	}
	return err
}
