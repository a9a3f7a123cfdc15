package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/session"
)

// run is a bridge's work from one connection to the next failure. Whatever the
// failure, the next run starts afresh, by settling what this one left.
type run struct {
	*bridge
	epoch int64
	local *local
	stop  context.CancelCauseFunc
	// remotes are those that the run has opened, by provider.
	remotes   map[string]remote
	variables map[string]string
	places    map[target]string
}

// target is a destination at a provider, or with none in this cluster.
type target struct {
	provider string
	message.Destination
}

// at says which provider an error is from.
func at(provider string, err error) error {
	if err == nil || provider == "" {
		return err
	}
	return fmt.Errorf("provider %s: %w", provider, err)
}

func (r *run) remote(ctx context.Context, name string) (remote, error) {
	if open := r.remotes[name]; open != nil {
		return open, nil
	}
	p, exists := r.node.Catalog().Provider(name)
	if !exists {
		return nil, fmt.Errorf("there is no provider %q", name)
	}
	var far remote
	lost, err := func(cause error) { r.stop(at(name, cause)) }, provider.Check(p)
	if err == nil && p.Protocol == api.STOMP {
		far, err = dialSTOMP(ctx, p, r.spec, r.runs, r.declared, lost) // a broker that takes sockets may yet serve nobody
	} else if err == nil {
		far, err = dialOpenMQ(ctx, p, r.spec, r.epoch, lost)
	}
	if err == nil {
		r.remotes[name] = far
	}
	return far, at(name, err)
}

func (r *run) close() {
	r.local.Evict()
	for _, far := range r.remotes {
		far.close()
	}
}

// placeOf names a target as every cluster does, if its broker has an ID, and else as this one does.
func (r *run) placeOf(t target) string {
	if known := r.places[t]; known != "" {
		return known
	}
	broker := r.node.ClusterID()
	if t.provider != "" {
		if theirs := r.remotes[t.provider].broker(); theirs != "" {
			broker = theirs
		} else {
			broker += "@" + t.provider
		}
	}
	if len(r.places) >= maxProducers {
		clear(r.places)
	}
	r.places[t] = place(broker, t.Destination)
	return r.places[t]
}

func (r *run) newBatch(providers []string) batchID {
	tags := make([]string, len(providers))
	for i, name := range providers {
		tags[i] = tagOf(name, r.remotes[name].custodian())
	}
	return newBatchID(r.spec.id, tags)
}

// connect opens every provider of the routes, and settles what earlier runs left.
func (r *run) connect(ctx context.Context) error {
	ctx, cancel := step(ctx)
	defer cancel()
	if n := len(r.spec.providers()); n > maxProviders {
		return fmt.Errorf("push_to names %d providers, and the limit is %d", n, maxProviders)
	}
	for _, name := range r.spec.providers() {
		if _, err := r.remote(ctx, name); err != nil {
			return err
		}
	}
	return r.settle(ctx)
}

// complete takes a batch from its local end to its commit. The branches at the providers have
// their work. It is counted once it is decided, since a later run may be the one that commits it.
func (r *run) complete(ctx context.Context, batch batchID, providers []string, sends []shipment, acks []session.Ref, c counts) error {
	if err := r.local.stage(ctx, batch, sends, acks); err != nil {
		return err
	}
	if len(providers) == 0 {
		err := r.local.CommitXA(ctx, batch.local(), true)
		if err == nil {
			r.status.add(r.log, c)
		}
		return err
	}
	// Those without XA commit here, so they come last: after that, a failure repeats their messages.
	for _, hasXA := range [...]bool{true, false} {
		for _, name := range providers {
			if far := r.remotes[name]; hasXA == (far.custodian() != noCustodian) {
				if err := far.prepare(ctx, batch); err != nil {
					return at(name, err)
				}
			}
		}
	}
	if err := r.local.PrepareXA(ctx, batch.local(), false); err != nil {
		return err
	}
	r.status.add(r.log, c)
	return r.commit(ctx, batch, providers)
}

// commit finishes a batch whose local branch is prepared.
func (r *run) commit(ctx context.Context, batch batchID, providers []string) error {
	var overruled error
	for _, name := range providers {
		if err := at(name, r.remotes[name].commit(ctx, batch)); errors.Is(err, errOverruled) {
			overruled = err
		} else if err != nil {
			return err
		}
	}
	if overruled != nil { // following suit loses nothing
		return errors.Join(overruled, r.local.RollbackXA(ctx, batch.local()))
	}
	if err := r.local.CommitXA(ctx, batch.local(), false); !errors.Is(err, session.ErrNoTransaction) {
		return err
	}
	return nil
}

// loop carries batches until one fails. carry waits so long for a batch's first message.
func (r *run) loop(ctx context.Context, carry func(ctx context.Context, wait time.Duration) error) error {
	if !r.failing {
		r.status.running(r.log)
	}
	for swept := time.Now(); ctx.Err() == nil; {
		wait := idleTime
		if r.failing || r.spec.removed() {
			wait = quietTime
		}
		if err := carry(ctx, wait); err != nil {
			return err
		}
		if ctx.Err() == nil {
			r.failing = false
			r.status.running(r.log)
		}
		if time.Since(swept) >= idleTime {
			if err := r.sweep(ctx); err != nil {
				return err
			}
			swept = time.Now()
		}
	}
	return context.Cause(ctx)
}
