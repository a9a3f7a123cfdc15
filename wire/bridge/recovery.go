package bridge

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/session"
)

func (r *run) rollBack(ctx context.Context, batch batchID, providers []string) error {
	if err := r.local.markRollbackOnly(ctx, batch); err != nil {
		return err
	}
	var failure error
	for _, name := range providers {
		failure = errors.Join(failure, providerError(name, r.remotes[name].rollBack(ctx, batch)))
	}
	if failure != nil {
		return failure
	}
	return r.local.discard(ctx, batch)
}

// participants opens the providers that may have a branch of a batch.
func (r *run) participants(ctx context.Context, batch batchID) (names []string, _ error) {
	providers := r.env.Node.Catalog().Providers()
	for _, tag := range batch.tags() {
		if tag[shortHashSize:] == shortHash(noBranchOwner) {
			continue
		}
		i := slices.IndexFunc(providers, func(p meta.Provider) bool { return shortHash(p.Name) == tag[:shortHashSize] })
		if i < 0 {
			return nil, errors.New("a batch is in doubt at a provider that has been deleted: create it again")
		}
		if _, err := r.remote(ctx, providers[i].Name); err != nil {
			return nil, err
		}
		names = append(names, providers[i].Name)
	}
	return names, nil
}

// recoverBatches returns once no batch of the bridge is unfinished, so that a new batch cannot overtake an old one.
func (r *run) recoverBatches(ctx context.Context) error {
	for retry := clock.Backoff(firstPause, time.Second); ; {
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
		if len(batches) == 0 && !clock.Sleep(ctx, retry.NextBackOff()) {
			return context.Cause(ctx)
		}
	}
}

// unfinished lists the batches to recover, and whether each is decided. finishing means that this cluster is still
// applying the outcome of some batch.
func (r *run) unfinished(ctx context.Context) (batches map[batchID]bool, finishing bool, _ error) {
	// This call must come first. It goes through the Raft logs after the fence, so no earlier run can decide or finish
	// a batch after it.
	decided, err := r.local.XA().Recover(ctx)
	if err != nil {
		return nil, false, err
	}
	if batches, err = r.preparedAtProviders(ctx); err != nil {
		return nil, false, err
	}
	transactions, err := r.env.Inspector.Transactions(ctx)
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

// recoverLateBranches finishes any branch that a fenced run prepared after this run began. It also checks that the
// providers answer.
func (r *run) recoverLateBranches(ctx context.Context) error {
	ctx, cancel := withStepTimeout(ctx)
	defer cancel()
	if batches, err := r.preparedAtProviders(ctx); err != nil || len(batches) == 0 {
		return err
	}
	return r.recoverBatches(ctx)
}

// preparedAtProviders returns the batches that have a prepared branch at a provider, each marked as undecided.
func (r *run) preparedAtProviders(ctx context.Context) (map[batchID]bool, error) {
	batches := map[batchID]bool{}
	for name, conn := range r.remotes {
		prepared, err := conn.prepared(ctx)
		if err != nil {
			return nil, providerError(name, err)
		}
		for _, batch := range prepared {
			batches[batch] = false
		}
	}
	return batches, nil
}
