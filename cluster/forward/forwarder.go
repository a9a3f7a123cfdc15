// Package forward runs a partition leader's errands to other partitions: it
// carries dead, moved and redriven messages to their targets, and ends the
// transactions whose client's node stopped half-way.
//
// Every errand may be repeated, by this leader or the next, or by one that does
// not know it has been deposed. The state machine makes repeats harmless.
package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

const (
	// errandTimeout bounds one attempt, so that a partition without quorum holds nothing up for long.
	errandTimeout = 10 * time.Second

	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
)

// ErrNoDestination is how a Router says that a destination does not exist.
var ErrNoDestination = errors.New("no such destination")

// Router finds other partitions.
type Router interface {
	Session(partition uint32) *route.Session
	Open(ctx context.Context, d message.Destination, create bool) (*meta.Destination, error)
}

// Run runs a leader's errands until ctx ends.
func Run(ctx context.Context, leader *partition.Leader, router Router, log hclog.Logger) {
	mover := &mover{leader: leader, router: router, log: log}
	resolver := &resolver{leader: leader}
	// Each has its own loop, so that a full target delays no transaction.
	var loops sync.WaitGroup
	signals := []chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}
	loops.Go(func() { mover.run(ctx, signals[0]) })
	loops.Go(func() { repeat(ctx, router, log, signals[1], resolver.resolve) })
	defer loops.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-leader.Changed():
		}
		for _, changed := range signals {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
}

// repeat runs work whenever something has changed, and with growing pauses while it is not done.
func repeat(ctx context.Context, router Router, log hclog.Logger, changed <-chan struct{}, work func(*trip) (done bool, err error)) {
	retry := firstRetry
	for {
		t := newTrip(ctx, router)
		done, err := work(t)
		t.end()
		var later <-chan time.Time
		wake := changed
		if done {
			retry = firstRetry
		} else {
			later = time.After(retry)
		}
		if err != nil && ctx.Err() == nil {
			log.Debug("an errand failed and will be tried again", "error", err)
			wake = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-later:
			retry = min(2*retry, lastRetry)
		}
	}
}

// trip is one attempt at some errands. To the partitions it is a short-lived connection.
type trip struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	router Router
	lanes  map[uint32]*route.Channel
}

func newTrip(ctx context.Context, router Router) *trip {
	t := &trip{router: router, lanes: map[uint32]*route.Channel{}}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	return t
}

func (t *trip) lane(number uint32) (*route.Channel, error) {
	if lane := t.lanes[number]; lane != nil {
		return lane, nil
	}
	l := t.router.Session(number)
	if l == nil {
		return nil, fmt.Errorf("there is no link to partition %d", number)
	}
	// Without this, attempts would pile up in a link that has no leader.
	if attached, _ := l.Attached(); !attached {
		return nil, fmt.Errorf("partition %d has no leader", number)
	}
	lane, err := l.Connect(state.Connect{Connection: rand.Uint64(), Epoch: 1}, t.cancel)
	if err == nil {
		t.lanes[number] = lane
	}
	return lane, err
}

func (t *trip) wait(pending route.Pending) (state.Result, error) {
	ctx, cancel := context.WithTimeout(t.ctx, errandTimeout)
	defer cancel()
	return pending.Wait(ctx)
}

func (t *trip) call(number uint32, command state.Command) (state.Result, error) {
	lane, err := t.lane(number)
	if err != nil {
		return state.Result{}, err
	}
	return t.wait(lane.Start(command))
}

func (t *trip) end() {
	for _, lane := range t.lanes {
		lane.Close(true, func(error) {})
	}
	t.cancel(nil)
}
