package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/session"
)

// run is a bridge's work from connecting until the next failure. After any failure a new run starts with new
// connections, and recovers the batches that this one left.
type run struct {
	*bridge
	epoch int64
	local *local
	stop  context.CancelCauseFunc
	// remotes are those that the run has opened, by provider.
	remotes   map[string]remote
	locations map[target]string
}

// target is a destination at a provider. An empty provider means this cluster.
type target struct {
	provider string
	message.Destination
}

// providerError adds a provider's name to an error.
func providerError(provider string, err error) error {
	if err == nil || provider == "" {
		return err
	}
	return fmt.Errorf("provider %s: %w", provider, err)
}

// ignore returns err, or nil if err is the expected error.
func ignore(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func (r *run) remote(ctx context.Context, name string) (remote, error) {
	if open := r.remotes[name]; open != nil {
		return open, nil
	}
	p, exists := r.env.Node.Catalog().Provider(name)
	if !exists {
		return nil, fmt.Errorf("there is no provider %q", name)
	}
	var conn remote
	lost, err := func(cause error) { r.stop(providerError(name, cause)) }, provider.Check(p)
	if err == nil && p.Protocol == api.STOMP {
		conn, err = dialSTOMP(ctx, p, r.spec, r.runs, r.declared, lost) // each run starts at another address, since a broker may accept connections and yet not work
	} else if err == nil {
		conn, err = dialOpenMQ(ctx, p, r.spec, r.epoch, lost)
	}
	if err == nil {
		r.remotes[name] = conn
	}
	return conn, providerError(name, err)
}

func (r *run) close() {
	r.local.Evict()
	for _, conn := range r.remotes {
		conn.close()
	}
}

// locationOf returns a target's locationID. If its broker has a cluster ID, every cluster computes the same one.
func (r *run) locationOf(t target) string {
	if known := r.locations[t]; known != "" {
		return known
	}
	broker := r.env.Node.ClusterID()
	if t.provider != "" {
		if theirs := r.remotes[t.provider].clusterID(); theirs != "" {
			broker = theirs
		} else {
			broker += "@" + t.provider
		}
	}
	if len(r.locations) >= maxProducers {
		clear(r.locations)
	}
	r.locations[t] = locationID(broker, t.Destination)
	return r.locations[t]
}

func (r *run) newBatch(providers []string) batchID {
	tags := lo.Map(providers, func(name string, _ int) string { return tagOf(name, r.remotes[name].branchOwner()) })
	return newBatchID(r.spec.id, tags)
}

// moveMessages runs until something fails. A pull_from that names no provider works as a push does.
func (r *run) moveMessages(ctx context.Context) error {
	from, err := r.spec.source()
	if err != nil {
		return err
	}
	if from.provider == "" {
		return r.push(ctx, from.Destination)
	}
	return r.pull(ctx, from)
}

// connect opens every provider of the routes, and recovers the batches of earlier runs.
func (r *run) connect(ctx context.Context) error {
	ctx, cancel := withStepTimeout(ctx)
	defer cancel()
	if n := len(r.spec.providers()); n > maxProviders {
		return fmt.Errorf("push_to names %d providers, and the limit is %d", n, maxProviders)
	}
	for _, name := range r.spec.providers() {
		if _, err := r.remote(ctx, name); err != nil {
			return err
		}
	}
	return r.recoverBatches(ctx)
}

// complete stages the local branch of a batch and runs the two-phase commit. The remote branches already hold their
// work. The messages are counted at the decision, since a later run may be the one that commits.
func (r *run) complete(ctx context.Context, batch batchID, providers []string, sends []routedMessage, acks []session.Tag, c counts) error {
	if err := r.local.stage(ctx, batch, sends, acks); err != nil {
		return err
	}
	if len(providers) == 0 {
		err := r.local.XA().Commit(ctx, batch.local(), true)
		if err == nil {
			r.status.add(r.log, c)
		}
		return err
	}
	// A provider without XA commits in its prepare. It goes last, because any failure after that repeats its messages.
	for _, hasXA := range [...]bool{true, false} {
		for _, name := range providers {
			if conn := r.remotes[name]; hasXA == (conn.branchOwner() != noBranchOwner) {
				if err := conn.prepare(ctx, batch); err != nil {
					return providerError(name, err)
				}
			}
		}
	}
	if err := r.local.XA().Prepare(ctx, batch.local(), false); err != nil {
		return err
	}
	r.status.add(r.log, c)
	return r.commit(ctx, batch, providers)
}

// commit finishes a batch whose local branch is prepared.
func (r *run) commit(ctx context.Context, batch batchID, providers []string) error {
	var heuristic error
	for _, name := range providers {
		if err := providerError(name, r.remotes[name].commit(ctx, batch)); errors.Is(err, errHeuristicRollback) {
			heuristic = err
		} else if err != nil {
			return err
		}
	}
	if heuristic != nil { // rolling back here too loses no message
		return errors.Join(heuristic, r.local.XA().Rollback(ctx, batch.local()))
	}
	return ignore(session.ErrNoTransaction, r.local.XA().Commit(ctx, batch.local(), false))
}

// move runs the work on one batch, within the step time-out, and records its outcome.
// It returns errDrained after the last batch of a removed pull.
func (r *run) move(ctx context.Context, messages []*sourceMessage, work func(context.Context) error) error {
	defer r.status.watchForStall(r.log)()
	// The batch exists already, and each provider gets a copy. While it is counted, other deliveries wait, the bridges' too.
	batch := r.env.Broker.Memory().Holder(memory.Deliveries)
	for _, msg := range messages {
		batch.Force(msg.size() * (1 + len(r.remotes)))
	}
	defer batch.Release(batch.Held())
	ctx, cancel := withStepTimeout(ctx)
	defer cancel()
	last := r.caughtUp(messages)
	if err := r.recordOutcome(work(ctx)); err != nil {
		return err
	}
	for _, msg := range messages {
		delete(r.refused, msg.key) // so that it is tried again if it is redriven
	}
	if last {
		return errDrained
	}
	return nil
}

// loop calls moveBatch until it fails. wait is how long moveBatch may wait for the first message.
func (r *run) loop(ctx context.Context, moveBatch func(ctx context.Context, wait time.Duration) error) error {
	if !r.failing {
		r.status.running(r.log)
	}
	for checked := time.Now(); ctx.Err() == nil; {
		wait := idleTime
		if r.failing || r.spec.removed() {
			wait = quietTime
		}
		if err := moveBatch(ctx, wait); err != nil {
			return err
		}
		if ctx.Err() == nil {
			r.failing = false
			r.status.running(r.log)
		}
		if time.Since(checked) >= idleTime {
			if err := r.recoverLateBranches(ctx); err != nil {
				return err
			}
			checked = time.Now()
		}
	}
	return context.Cause(ctx)
}
