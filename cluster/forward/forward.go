// Package forward does the work of a partition's leader that involves other partitions. The forwarder sends the
// entries of outboxes (dead, expired, moved and redriven messages) to their targets. The resolver ends in-doubt
// transactions, whose client's node stopped half-way. Both reach other partitions as a client does, through package route.
//
// Invariant: every step may be repeated, by this leader, by the next, or by one that does not know that it has
// been deposed. The state machine makes repeats harmless.
package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
)

const (
	// attemptTimeout bounds one step, so that a partition without quorum delays nothing for long.
	attemptTimeout = 10 * time.Second

	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
)

// ErrNoDestination is how a Router says that a destination does not exist.
var ErrNoDestination = errors.New("no such destination")

// Router finds other partitions.
type Router interface {
	Session(partition uint32) *route.Session
	Open(ctx context.Context, d message.Destination, create bool) (*meta.Destination, error)
}

// Run does a leader's work until ctx ends.
func Run(ctx context.Context, leader *partition.Leader, router Router, log hclog.Logger) {
	// Each has its own loop, so that a full target delays no transaction.
	var loops sync.WaitGroup
	loops.Go(func() { (&forwarder{leader: leader, router: router, log: log}).run(ctx) })
	loops.Go(func() { (&resolver{leader: leader, router: router, log: log}).run(ctx) })
	loops.Wait()
}

// attempt is one try at some work. To the partitions that it reaches, it is a short-lived client connection.
type attempt struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	router   Router
	channels map[uint32]*route.Channel
	messages *memory.Holder // nil unless it sends some
}

func newAttempt(ctx context.Context, router Router) *attempt {
	a := &attempt{router: router, channels: map[uint32]*route.Channel{}}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	return a
}

func (a *attempt) channel(number uint32) (*route.Channel, error) {
	if ch := a.channels[number]; ch != nil {
		return ch, nil
	}
	session := a.router.Session(number)
	if session == nil {
		return nil, fmt.Errorf("there is no session with partition %d", number)
	}
	// Without this check, attempts would pile up in a session that has no leader.
	if attached, _ := session.Attached(); !attached {
		return nil, fmt.Errorf("partition %d has no leader", number)
	}
	ch, err := session.Connect(state.Connect{Connection: rand.Uint64(), Epoch: 1}, a.cancel)
	if err == nil {
		a.channels[number] = ch
	}
	return ch, err
}

func (a *attempt) call(number uint32, command state.Command) (state.Result, error) {
	ch, err := a.channel(number)
	if err != nil {
		return state.Result{}, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, attemptTimeout)
	defer cancel()
	return ch.Start(command).Wait(ctx)
}

// acquire waits for the memory of the messages that the attempt is to send. It may be called once.
func (a *attempt) acquire(b *memory.Budget, size int) error {
	ctx, cancel := context.WithTimeout(a.ctx, attemptTimeout)
	defer cancel()
	a.messages = b.Holder(memory.Sends)
	return a.messages.Acquire(ctx, size)
}

// end closes the channels. Messages that have no answer yet take memory until their channel has closed.
func (a *attempt) end() {
	var open atomic.Int64
	open.Store(int64(len(a.channels)))
	for _, ch := range a.channels {
		ch.Close(true, func(error) {
			if open.Add(-1) == 0 && a.messages != nil {
				a.messages.Release(a.messages.Held())
			}
		})
	}
	a.cancel(nil)
}
