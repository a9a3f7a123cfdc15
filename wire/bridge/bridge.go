package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/link"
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
	idleTime     = 20 * time.Second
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
	// retiring means that the setting is gone.
	retiring bool

	runs int
	// lead is added to the clock to make an epoch. It grows until a predecessor whose clock was ahead is outbid.
	lead  time.Duration
	pause time.Duration
	// limit is the size of the next batch. It starts again from one after a failure, since a full target may have room for few.
	limit int
	// refusing means that a target turned the last batch down, so that connecting proves nothing.
	refusing bool
	// refused has the verdict on messages that failed a batch, by ID, for when they come again.
	refused map[string]error
	// blocked is the fetched message that this cluster last failed to store.
	blocked []shipment
}

// serve runs the bridge until ctx ends or it has retired.
func (b *bridge) serve(ctx context.Context) {
	b.refused, b.limit, b.pause = map[string]error{}, batchMessages, firstPause
	for ; ; b.runs++ {
		err := b.runOnce(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, link.ErrFenced) {
			b.lead = min(max(4*b.lead, time.Second), maxLead)
		}
		b.status.failed(b.log, err)
		if !clock.Sleep(ctx, b.pause) {
			return
		}
		b.pause = min(2*b.pause, maxPause)
	}
}

func (b *bridge) runOnce(ctx context.Context) (err error) {
	if b.retiring { // this node may have been away while the setting came back
		refreshing, cancel := step(ctx)
		defer cancel()
		if catalog, err := b.node.Refresh(refreshing); err != nil || specsOf(b.node.ClusterID(), catalog)[b.spec.id] != nil {
			return err
		}
	}
	// Opening a destination that is being deleted would create it again.
	if d := b.node.Catalog().Lookup(b.spec.name()); !b.retiring && (d == nil || d.Retirement != nil) {
		return fmt.Errorf("%v is being deleted or moved", b.spec.name())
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
	case b.retiring:
		err = r.retire(ctx)
	case b.spec.pushes():
		routes := make([]template, len(b.spec.routes))
		for i, route := range b.spec.routes {
			routes[i] = parseTemplate(route)
		}
		err = r.push(ctx, b.spec.name(), routes)
	default:
		err = r.pull(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // what else failed, failed because of that
	}
	return err
}

// forget drops the verdicts on messages that are dealt with, so that a redriven one is tried afresh.
func (b *bridge) forget(parcels []*parcel) {
	for _, p := range parcels {
		delete(b.refused, p.id)
	}
}

// outcome learns from how a batch ended.
func (b *bridge) outcome(ctx context.Context, err error) error {
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		b.limit, b.pause = min(2*b.limit, batchMessages), firstPause
	case ok && refused.final && refused.parcel != nil && refused.parcel.fault == nil:
		if len(b.refused) >= batchMessages {
			clear(b.refused)
		}
		b.refused[refused.parcel.id], b.limit, b.pause = err, 1, firstPause
	case ok || ctx.Err() == nil:
		b.limit, b.refusing = 1, true
	}
	return err
}
