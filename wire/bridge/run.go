package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/session"
)

// run is a bridge's work from one connection to the next failure. Whatever the
// failure, the next run starts afresh, by settling what this one left.
type run struct {
	*bridge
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
	far, err := r.remoteFor(name)
	if err != nil {
		return nil, err
	}
	r.remotes[name] = far
	return far, at(name, far.open(ctx, func(cause error) { r.stop(at(name, cause)) }))
}

func (r *run) close() {
	r.local.Evict()
	for _, far := range r.remotes {
		far.reset()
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

// complete takes a batch from its local end to its commit. The branches at the providers have their work.
func (r *run) complete(ctx context.Context, batch batchID, providers []string, sends []shipment, acks []session.Ref) error {
	if err := r.local.stage(ctx, batch, sends, acks); err != nil {
		return err
	}
	if len(providers) == 0 {
		return r.local.CommitXA(ctx, batch.local(), true)
	}
	for _, name := range providers {
		if err := r.remotes[name].prepare(ctx, batch); err != nil {
			return at(name, err)
		}
	}
	if err := r.local.PrepareXA(ctx, batch.local(), false); err != nil {
		return err
	}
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

func (r *run) rollBack(ctx context.Context, batch batchID, providers []string) error {
	if err := r.local.doom(ctx, batch); err != nil {
		return err
	}
	var failure error
	for _, name := range providers {
		failure = errors.Join(failure, at(name, r.remotes[name].rollBack(ctx, batch)))
	}
	if failure != nil {
		return failure
	}
	return r.local.discard(ctx, batch)
}

// participants opens the providers that may have a branch of a batch.
func (r *run) participants(ctx context.Context, batch batchID) (names []string, _ error) {
	providers := r.node.Catalog().Providers()
	for _, tag := range batch.tags() {
		i := slices.IndexFunc(providers, func(p meta.Provider) bool { return tagOf(p.Name) == tag })
		if i < 0 {
			return nil, errors.New("a batch is in doubt at a provider that has been deleted: create it again, or see quorate tx list")
		}
		if _, err := r.remote(ctx, providers[i].Name); err != nil {
			return nil, err
		}
		names = append(names, providers[i].Name)
	}
	return names, nil
}

// settle returns once no batch of the bridge is unfinished, so that the next cannot overtake one.
func (r *run) settle(ctx context.Context) error {
	for pause := firstPause; ; pause = min(2*pause, time.Second) {
		batches, finishing, err := r.unfinished(ctx)
		if err != nil || len(batches) == 0 && !finishing {
			return err
		}
		for _, batch := range slices.Sorted(maps.Keys(batches)) {
			providers, err := r.participants(ctx, batch)
			if err == nil && batches[batch] {
				err = r.commit(ctx, batch, providers)
			} else if err == nil {
				err = r.rollBack(ctx, batch, providers)
			}
			if err != nil {
				return err
			}
			r.log.Debug("settled a batch that was in doubt", "committed", batches[batch])
		}
		if len(batches) == 0 && !sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// unfinished lists the batches to settle, and whether each is decided. finishing
// says that this cluster is still carrying out the end of some.
func (r *run) unfinished(ctx context.Context) (batches map[batchID]bool, finishing bool, _ error) {
	batches = map[batchID]bool{}
	for name, far := range r.remotes {
		prepared, err := far.prepared(ctx)
		if err != nil {
			return nil, false, at(name, err)
		}
		for _, batch := range prepared {
			batches[batch] = false
		}
	}
	// This goes through the logs, behind the fence, so that no predecessor can add to it.
	decided, err := r.local.RecoverXA(ctx)
	if err != nil {
		return nil, false, err
	}
	transactions, err := r.node.Transactions(ctx)
	if err != nil {
		return nil, false, err
	}
	for _, t := range transactions {
		_, xid := session.SplitXID(t.XID)
		if batch, ours := localBatchOf(r.spec.id, xid); ours {
			batches[batch] = t.Stage == state.StageXAPrepared
		}
		finishing = finishing || t.Tx.Connection == r.local.ID()
	}
	for _, xid := range decided {
		if batch, ours := localBatchOf(r.spec.id, xid); ours {
			batches[batch] = true
		}
	}
	return batches, finishing, nil
}

// sweep settles any branch that a fenced predecessor prepared after this run began. It also shows that the providers answer.
func (r *run) sweep(ctx context.Context) error {
	ctx, cancel := step(ctx)
	defer cancel()
	for name, far := range r.remotes {
		if prepared, err := far.prepared(ctx); err != nil {
			return at(name, err)
		} else if len(prepared) > 0 {
			return r.settle(ctx)
		}
	}
	return nil
}

// loop carries batches until one fails.
func (r *run) loop(ctx context.Context, carry func(context.Context) error) error {
	r.status.running(r.log, r.limit == batchMessages)
	for swept := time.Now(); ctx.Err() == nil; {
		if err := carry(ctx); err != nil {
			return err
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

// retire ends a bridge whose setting is gone.
func (r *run) retire(ctx context.Context) error {
	ctx, cancel := step(ctx)
	defer cancel()
	route := r.spec.routes[0]
	if r.spec.pushes() && r.spec.name().Kind == message.Topic || !r.spec.pushes() && route.Kind == message.Topic && route.Provider == "" {
		if err := r.settle(ctx); err != nil {
			return err
		}
		if err := r.local.Unsubscribe(ctx, r.spec.clientName()); !errors.Is(err, session.ErrNoSubscription) {
			return err
		}
		return nil
	}
	if err := r.settle(ctx); err != nil || r.spec.pushes() || route.Kind != message.Topic {
		return err
	}
	if _, exists := r.node.Catalog().Provider(route.Provider); !exists {
		r.log.Warn("the provider is gone, so the bridge's subscription there remains", "subscription", r.spec.clientName())
		return nil
	}
	far, err := r.remote(ctx, route.Provider)
	if err != nil {
		return err
	}
	t := parseTemplate(route)
	topic, _, _ := t.expand(nil, r.variables) // the subscription's name is what counts
	return at(route.Provider, far.unsubscribe(ctx, topic))
}
