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
		if tag[markSize:] == markOf(noCustodian) {
			continue
		}
		i := slices.IndexFunc(providers, func(p meta.Provider) bool { return markOf(p.Name) == tag[:markSize] })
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
		if len(batches) == 0 && !clock.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// unfinished lists the batches to settle, and whether each is decided. finishing
// says that this cluster is still carrying out the end of some.
func (r *run) unfinished(ctx context.Context) (batches map[batchID]bool, finishing bool, _ error) {
	// This comes first. It goes through the logs, behind the fence, so no predecessor can decide or finish a batch after it.
	decided, err := r.local.RecoverXA(ctx)
	if err != nil {
		return nil, false, err
	}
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
