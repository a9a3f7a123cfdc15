package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// A batch holds the messages that arrived while the previous batch was being moved, up to these limits.
	// Its last message may take it over batchBytes.
	batchMessages = 1000
	batchBytes    = 4 << 20
	// maxProducers bounds the producers at one broker, and other caches by name, for routes whose names have variables.
	maxProducers = 1024

	// stepTimeout bounds a batch, and each step of starting a run.
	stepTimeout = 2 * time.Minute
	// idleTime is how long a run waits for a message before it checks the providers for branches in doubt.
	idleTime = 20 * time.Second
	// quietTime without a message shows that there is no backlog.
	quietTime = 5 * time.Second
	// stallTime is how long a batch may take before its bridge is shown as stalled.
	stallTime = 10 * time.Second
	// lingerTime bounds how long a pull goes on filling a batch after its first message.
	lingerTime   = 250 * time.Millisecond
	closeTimeout = 2 * time.Second
	pingInterval = 5 * time.Second

	firstPause = 25 * time.Millisecond
	maxPause   = 2 * time.Second
	// maxEpochOffset bounds how far ahead of the clock an epoch gets.
	maxEpochOffset = 50 * 365 * 24 * time.Hour
)

var errSlow = fmt.Errorf("there was no answer for %v", stepTimeout)

func withStepTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, stepTimeout, errSlow)
}

// bridge is the state of one spec on one node that is kept from run to run.
type bridge struct {
	env    Options
	log    hclog.Logger
	spec   *spec
	status *status
	cancel context.CancelFunc // ends serve, after which done is closed
	done   chan struct{}
	began  time.Time
	// drained means that a removed pull has caught up with its topic.
	drained bool

	runs int
	// epochOffset is added to the clock to make a run's epoch. It grows each time that a run is fenced,
	// until the epoch is above that of an earlier run on a node whose clock was ahead.
	epochOffset time.Duration
	// retry gives the pause before the next run.
	retry *backoff.ExponentialBackOff
	// limit is the size of the next batch. It restarts from one after a failure, since a nearly full target may still take a few.
	limit int
	// failing means that the last run could not move its messages. Then a connection alone does not show the bridge as running.
	failing bool
	// refused holds, by key, the errors of messages that a target will never take. The next run dead-letters them.
	refused map[string]error
	// blocked is the pulled message that this cluster last failed to store. See retryBlocked.
	blocked  []routedMessage
	declared declaredQueues
}

// serve runs the bridge until ctx ends or, if it has been removed, it has finished.
func (b *bridge) serve(ctx context.Context) {
	b.refused, b.limit, b.retry = map[string]error{}, batchMessages, clock.Backoff(firstPause, maxPause)
	b.declared = declaredQueues{}
	for b.began = time.Now(); ; b.runs++ {
		failing := b.failing
		err := b.runOnce(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, errDrained) {
			b.drained = true
			continue
		}
		if b.declared.learn(err) {
			b.failing = failing
			continue
		}
		if errors.Is(err, route.ErrFenced) {
			b.epochOffset = min(max(4*b.epochOffset, time.Second), maxEpochOffset)
		}
		b.failing = b.failing || isProtocolError(err)
		b.status.failed(b.log, err)
		if !clock.Sleep(ctx, b.retry.NextBackOff()) {
			return
		}
	}
}

func (b *bridge) runOnce(ctx context.Context) (err error) {
	if b.spec.removed() { // the setting may have been restored while this node was disconnected
		refreshing, cancel := withStepTimeout(ctx)
		defer cancel()
		catalog, err := b.env.Node.Refresh(refreshing)
		if err != nil || !slices.ContainsFunc(catalog.RemovedBridges(), func(other meta.Bridge) bool {
			return other.Removed == b.spec.Removed && other.ID(b.env.Node.ClusterID()) == b.spec.id
		}) {
			return err
		}
	} else if err := b.checkOpen(b.spec.Destination); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{
		bridge: b, epoch: clock.Wall(time.Now()).Add(b.epochOffset).UnixMicro(), stop: stop,
		remotes: map[string]remote{}, locations: map[target]string{},
	}
	if r.local, err = connectLocal(b.env.Broker, b.spec, r.epoch, stop); err != nil {
		return err
	}
	defer r.close()
	if b.spec.removed() {
		err = r.finishRemoval(ctx)
	} else {
		err = r.moveMessages(ctx)
	}
	if errors.Is(err, errHeld) {
		b.failing = true
		b.status.failed(b.log, err)
		<-ctx.Done()
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // any other error is only an effect of the cancellation
	}
	return err
}

// checkOpen keeps a bridge from opening a destination that is being deleted, which would create it again.
func (b *bridge) checkOpen(name message.Destination) error {
	if d := b.env.Node.Catalog().Lookup(name); d == nil || d.Retirement != nil {
		return fmt.Errorf("%v is being deleted or moved", name)
	}
	return nil
}

// recordOutcome adjusts the batch size and the back-off to how a batch ended. It returns err.
func (b *bridge) recordOutcome(err error) error {
	switch refused := refusalOf(err); {
	case err == nil:
		b.limit = min(2*b.limit, batchMessages)
		b.retry.Reset()
	case refused != nil && refused.final && refused.msg.fault == nil:
		if len(b.refused) >= batchMessages {
			clear(b.refused)
		}
		b.refused[refused.msg.key], b.limit = err, 1
		b.retry.Reset()
	default:
		b.limit, b.failing = 1, true
	}
	return err
}
