package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// A batch is what has arrived while the last one crossed, within these limits. One message may pass the second.
	batchMessages = 1000
	batchBytes    = 4 << 20
	// maxProducers bounds what a bridge keeps open at one broker for names that vary.
	maxProducers = 1024

	// stepTime bounds a batch, and each step of starting.
	stepTime = 2 * time.Minute
	// idleTime is how long a bridge waits for a message before it looks for stray branches.
	idleTime = 20 * time.Second
	// quietTime without a message shows that there is no backlog.
	quietTime = 5 * time.Second
	// stallTime is how long a batch may take before its bridge is shown as stalled.
	stallTime    = 10 * time.Second
	gatherTime   = 250 * time.Millisecond
	closeTime    = 2 * time.Second
	pingInterval = 5 * time.Second

	firstPause = 25 * time.Millisecond
	maxPause   = 2 * time.Second
	// maxLead bounds how far ahead of the clock an epoch gets.
	maxLead = 50 * 365 * 24 * time.Hour
)

var errSlow = fmt.Errorf("there was no answer for %v", stepTime)

func step(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, stepTime, errSlow)
}

// bridge is what outlasts the runs of one spec on one node.
type bridge struct {
	broker *session.Broker
	node   *cluster.Node
	log    hclog.Logger
	spec   *spec
	status *status
	began  time.Time
	// drained means that a removed pull has caught up with its topic.
	drained bool

	runs int
	// lead is added to the clock to make an epoch. It grows until a predecessor whose clock was ahead is outbid.
	lead  time.Duration
	pause time.Duration
	// limit is the size of the next batch. It starts again from one after a failure, since a full target may have room for few.
	limit int
	// failing means that the last run could not move its messages, so that connecting proves nothing.
	failing bool
	// refused has the verdict on messages that failed a batch, by key, for when they come again.
	refused map[string]error
	// blocked is the fetched message that this cluster last failed to store.
	blocked  []shipment
	declared declaredQueues
}

// serve runs the bridge until ctx ends or, if it has been removed, it has finished.
func (b *bridge) serve(ctx context.Context) {
	b.refused, b.limit, b.pause = map[string]error{}, batchMessages, firstPause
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
			b.lead = min(max(4*b.lead, time.Second), maxLead)
		}
		b.failing = b.failing || refused(err)
		b.status.failed(b.log, err)
		if !clock.Sleep(ctx, b.pause) {
			return
		}
		b.pause = min(2*b.pause, maxPause)
	}
}

func (b *bridge) runOnce(ctx context.Context) (err error) {
	if b.spec.removed() { // this node may have been away while the setting came back
		refreshing, cancel := step(ctx)
		defer cancel()
		catalog, err := b.node.Refresh(refreshing)
		if err != nil || !slices.ContainsFunc(catalog.RemovedBridges(), func(other meta.Bridge) bool {
			return other.Removed == b.spec.Removed && other.ID(b.node.ClusterID()) == b.spec.id
		}) {
			return err
		}
	} else if err := b.checkOpen(b.spec.name()); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{
		bridge: b, epoch: clock.Wall(time.Now()).Add(b.lead).UnixMicro(), stop: stop,
		remotes: map[string]remote{}, variables: b.spec.variables(), places: map[target]string{},
	}
	if r.local, err = connectLocal(b.broker, b.spec, r.epoch, stop); err != nil {
		return err
	}
	defer r.close()
	switch {
	case b.spec.removed():
		err = r.retire(ctx)
	case b.spec.pushes():
		err = r.push(ctx)
	default:
		err = r.pull(ctx)
	}
	if errors.Is(err, errHeld) {
		b.failing = true
		b.status.failed(b.log, err)
		<-ctx.Done()
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // what else failed, failed because of that
	}
	return err
}

// checkOpen keeps a bridge from opening a destination that is being deleted, which would create it again.
func (b *bridge) checkOpen(name message.Destination) error {
	if d := b.node.Catalog().Lookup(name); d == nil || d.Retirement != nil {
		return fmt.Errorf("%v is being deleted or moved", name)
	}
	return nil
}

// forget drops the verdicts on messages that are dealt with, so that a redriven one is tried afresh.
func (b *bridge) forget(parcels []*parcel) {
	for _, p := range parcels {
		delete(b.refused, p.key)
	}
}

// outcome learns from how a batch ended.
func (b *bridge) outcome(err error) error {
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		b.limit, b.pause = min(2*b.limit, batchMessages), firstPause
	case ok && refused.final && refused.parcel != nil && refused.parcel.fault == nil:
		if len(b.refused) >= batchMessages {
			clear(b.refused)
		}
		b.refused[refused.parcel.key], b.limit, b.pause = err, 1, firstPause
	default:
		b.limit, b.failing = 1, true
	}
	return err
}
