package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/takeover"
)

// brokerList is a provider that speaks OpenMQ's protocol. Messages go through one of its addresses. Any node of Quorate
// can finish any branch. But a broker of OpenMQ knows only its own branches, even in a cluster, and answers "not found"
// both for another broker's branch and for one that it has committed. So recovery must ask every broker in the list.
type brokerList struct {
	*openMQ
	// others are the OpenMQ brokers at the remaining addresses. unreached holds the errors of those that did not
	// answer.
	others    []*openMQ
	unreached error
	// lastPrepared is the latest batch that this connection has prepared.
	lastPrepared batchID

	stop     context.CancelFunc
	watching sync.WaitGroup
}

// dialOpenMQ connects to a provider. If that is Quorate, it fences the bridge's runs with a lower epoch. It calls
// restart when the run must end.
func dialOpenMQ(ctx context.Context, p meta.Provider, s *spec, epoch int64, restart func(error)) (remote, error) {
	options := []client.Option{client.WithEventHook(func(e client.Event) {
		if e.Kind == client.EventDisconnected {
			restart(e.Err)
		}
	})}
	if s.Pull { // the client ID makes this run wait for an earlier one, which may hold older messages
		options = append(options, client.WithClientID(s.clientName))
	}
	addresses, err := client.ParseAddressList(p.Address)
	if err != nil {
		return nil, err
	}
	claimed := takeover.With(ctx, takeover.Claim{ID: s.connectionID(p.Name), Epoch: epoch})
	l := new(brokerList)
	if l.openMQ, err = dialBroker(claimed, p, s, p.Address, options...); err != nil {
		return nil, err
	}
	var open context.Context
	if open, l.stop = context.WithCancel(context.Background()); l.cluster != "" {
		return l, nil
	}
	var (
		dialing sync.WaitGroup
		mu      sync.Mutex
	)
	for _, a := range slices.DeleteFunc(addresses, func(a client.Address) bool { return a == l.address }) {
		dialing.Go(func() {
			other, err := l.dialOther(ctx, a)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				l.others = append(l.others, other)
				return
			}
			l.unreached = errors.Join(l.unreached, err)
			l.watching.Go(func() { l.awaitReturn(open, a, restart) })
		})
	}
	dialing.Wait()
	return l, nil
}

func (l *brokerList) dialOther(ctx context.Context, a client.Address) (*openMQ, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return dialBroker(ctx, l.provider, l.spec, a.String())
}

// awaitReturn waits until a broker answers again. If it has a branch of the bridge, the run restarts to recover that.
func (l *brokerList) awaitReturn(ctx context.Context, a client.Address, restart func(error)) {
	for clock.Sleep(ctx, maxPause) {
		other, err := l.dialOther(ctx, a)
		if err != nil {
			continue
		}
		batches, err := other.prepared(ctx)
		if other.close(); len(batches) > 0 {
			restart(fmt.Errorf("%v is back, with a batch to settle", a))
		}
		if err == nil {
			return
		}
	}
}

func (l *brokerList) close() {
	l.stop()
	l.watching.Wait()
	for _, o := range l.reached() {
		o.close()
	}
}

func (l *brokerList) reached() []*openMQ { return append([]*openMQ{l.openMQ}, l.others...) }

func (l *brokerList) prepare(ctx context.Context, batch batchID) error {
	l.lastPrepared = batch
	return l.openMQ.prepare(ctx, batch)
}

func (l *brokerList) prepared(ctx context.Context) (all []batchID, _ error) {
	for _, o := range l.reached() {
		batches, err := o.prepared(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, batches...)
	}
	return all, nil
}

// rollBack skips the brokers that did not answer. awaitReturn deals with their branches.
func (l *brokerList) rollBack(ctx context.Context, batch batchID) (err error) {
	for _, o := range l.reached() {
		err = errors.Join(err, o.rollBack(ctx, batch))
	}
	return err
}

func (l *brokerList) commit(ctx context.Context, batch batchID) error {
	if batch == l.lastPrepared {
		return l.openMQ.commit(ctx, batch)
	}
	// A batch from a format-1 data directory names the whole address list as its owner. Its branch counts as committed
	// only if every broker answers and none has it.
	anywhere := l.unreached == nil && l.cluster == "" && batch.ownedBy(l.provider.Name, l.provider.User+"@"+l.provider.Address)
	var owner *openMQ
	for _, o := range l.reached() {
		batches, err := o.prepared(ctx)
		if err != nil {
			return err
		}
		if slices.Contains(batches, batch) {
			return o.commit(ctx, batch)
		}
		if anywhere || batch.ownedBy(l.provider.Name, o.branchOwner()) {
			owner = o
		}
	}
	switch {
	case owner != nil:
		return owner.commit(ctx, batch)
	case l.unreached != nil:
		return fmt.Errorf("a batch is in doubt at a broker that does not answer: %w", l.unreached)
	}
	return errProviderChanged
}
