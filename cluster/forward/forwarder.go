package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// maxWorkers bounds the outboxes that are being sent at once.
	maxWorkers = 16
	// longestPause bounds how long it takes to notice that a full target has capacity again.
	longestPause = 2 * time.Second
	// slowestRate, in bytes a second, gives a large message longer than attemptTimeout.
	slowestRate = 1 << 20
)

// forwarder sends a partition's outboxes to their targets, a page at a time. Each outbox has its own back-off,
// so a target that is full, or has no leader, delays no other.
//
// A target takes only the next position of an outbox, which makes repeats harmless. A target epoch names the
// partition that an outbox is sent to. Before the outbox goes to another, or entries are withdrawn, the old
// partition is sealed: it refuses the rest of that epoch, and says how much it has taken.
type forwarder struct {
	leader *partition.Leader
	router Router
	log    hclog.Logger
}

// progress is the state of one outbox. While it is busy, only its worker touches the other fields.
type progress struct {
	busy  bool
	moved uint64 // the last position that the target has committed
	// After a failure, the next attempt waits until retryAt.
	retry   *backoff.ExponentialBackOff
	retryAt time.Time
	// page is how many entries to send at once. It shrinks when the target refuses some, because refused sends
	// still fill its log.
	page int
	// sealed says that an earlier leader sealed the present epoch, and stopped before it began the next.
	sealed bool
	// These are the backlog's, as the present attempt began.
	entries          int
	alive, cancelled bool
}

func (f *forwarder) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	routes, active := map[state.Route]*progress{}, 0
	finished := make(chan *progress, maxWorkers)
	for {
		var retry <-chan time.Time
		changed := f.leader.Changed()
		backlogs := f.leader.Backlogs()
		// So that no outbox starves when there are more of them than workers.
		rand.Shuffle(len(backlogs), func(i, j int) { backlogs[i], backlogs[j] = backlogs[j], backlogs[i] })
		for _, backlog := range backlogs {
			if routes[backlog.Route] == nil {
				routes[backlog.Route] = &progress{page: partition.MaxPageItems, retry: clock.Backoff(firstRetry, longestPause)}
			}
			switch p := routes[backlog.Route]; {
			case p.busy || p.moved >= backlog.Last || active == maxWorkers:
			case time.Now().Before(p.retryAt) && backlog.Cancelled == p.cancelled: // a cancel skips the back-off
				if retry == nil {
					retry = time.After(firstRetry)
				}
			default:
				p.entries, p.alive, p.cancelled = backlog.Entries, backlog.Alive, backlog.Cancelled
				p.busy, active = true, active+1
				workers.Go(func() {
					f.forwardPage(ctx, backlog.Route, p)
					finished <- p
				})
			}
		}
		select {
		case <-ctx.Done():
			return
		case p := <-finished:
			p.busy, active = false, active-1
		case <-changed:
		case <-retry:
		}
	}
}

// forwardPage sends one page, and records how far it got.
func (f *forwarder) forwardPage(ctx context.Context, outbox state.Route, p *progress) {
	a := newAttempt(ctx, f.router)
	defer a.end()
	before := p.moved
	err := f.send(a, outbox, p)
	if p.moved > before {
		f.leader.Forwarded(outbox, p.moved)
		p.retry.Reset()
	}
	if p.page = min(2*p.page, partition.MaxPageItems); err != nil {
		p.page = max(int(p.moved-before), 1)
		f.log.Debug("messages wait for their target", "target", outbox.Destination.String(), "error", err)
		p.retryAt = time.Now().Add(p.retry.NextBackOff())
	}
}

func (f *forwarder) send(a *attempt, outbox state.Route, p *progress) error {
	if p.cancelled {
		return f.withdraw(a, outbox, p, false)
	}
	target, epoch, err := f.findTarget(a, outbox, p)
	if errors.Is(err, ErrNoDestination) {
		return f.withdraw(a, outbox, p, true)
	} else if err != nil {
		return err
	}
	ch, err := a.channel(epoch.Partition)
	if err != nil {
		return err
	}
	entries, err := f.leader.OutboxEntries(outbox, epoch, p.moved, p.page, func(size int) error {
		// The small messages are copied as they are encoded.
		return a.acquire(f.leader.Memory(), size+min(size, partition.PageBytes+partition.MaxCommandSize))
	})
	if err != nil {
		return err
	}
	pending, size := make([]route.Pending, len(entries)), 0
	for i, entry := range entries {
		send := state.Send{Destination: target.Name, Forward: entry.Forward}
		if target.Name != outbox.Destination {
			send.Forward.Alias = outbox.Destination.Name
		}
		encode := ch.EncodeSend
		if len(entry.Data) > partition.MaxCommandSize {
			encode = ch.EncodeSendInPlace
		}
		pending[i] = ch.StartEncoded(encode(nil, send, entry.Message(entry.Data, target.Name))...)
		size += len(entry.Data)
	}
	ctx, cancel := context.WithTimeout(a.ctx, attemptTimeout+time.Duration(size/slowestRate)*time.Second)
	defer cancel()
	for i, answer := range pending {
		result, err := answer.Wait(ctx)
		if err != nil {
			return err
		}
		switch result.Status {
		case state.NoSubscription:
			return f.withdraw(a, outbox, p, true)
		case state.Full, state.NoSpace, state.Backlogged:
			f.leader.TargetFull(outbox, entries[i].Forward)
		}
		if result.Status != state.OK {
			p.sealed = result.Status == state.Stale
			return fmt.Errorf("it answered %s", result.Status)
		}
		p.moved = entries[i].Position
	}
	return nil
}

// findTarget finds an outbox's target, and returns an epoch for that target's partition. If entries may have
// gone to another partition before, it first learns which of them arrived.
func (f *forwarder) findTarget(a *attempt, outbox state.Route, p *progress) (*meta.Destination, state.TargetEpoch, error) {
	ctx, cancel := context.WithTimeout(a.ctx, attemptTimeout)
	defer cancel()
	// A setting may name a target that does not exist yet, which is then created as a client would create it. But
	// a target that an operator chose, or that entries were sent to before, is missing only if it was deleted.
	epoch := f.leader.TargetEpoch(outbox)
	create := epoch.Partition == 0 && !p.alive || outbox.Destination == settings.DeadMessageQueue
	target, err := f.router.Open(ctx, outbox.Destination, create)
	epoch = f.leader.TargetEpoch(outbox)
	if err != nil || epoch.Partition == target.Partition && !p.sealed {
		return target, epoch, err
	}
	if err := f.seal(a, outbox, epoch, p); err != nil {
		return nil, epoch, err
	}
	err = f.leader.Operate(ctx, &state.Retarget{Route: outbox, Ends: epoch.Number, Position: p.moved, Partition: target.Partition})
	return target, state.TargetEpoch{Number: epoch.Number + 1, Partition: target.Partition}, err
}

// seal makes sure that no more entries arrive in an epoch, and learns how many have.
func (f *forwarder) seal(a *attempt, outbox state.Route, epoch state.TargetEpoch, p *progress) error {
	if epoch.Partition != 0 {
		result, err := a.call(epoch.Partition, f.leader.Seal(outbox, epoch))
		if err != nil {
			return err
		} else if result.Status != state.OK {
			return fmt.Errorf("partition %d, where it was, answered %s", epoch.Partition, result.Status)
		}
		p.moved = max(p.moved, result.Position())
	}
	p.sealed = false
	return nil
}

// withdraw takes back the entries of cancelled jobs, or all entries if their target has gone.
func (f *forwarder) withdraw(a *attempt, outbox state.Route, p *progress, targetGone bool) error {
	epoch := f.leader.TargetEpoch(outbox)
	if err := f.seal(a, outbox, epoch, p); err != nil {
		return err
	}
	p.retry.Reset()
	p.retryAt = time.Time{}
	// Nothing is sent between the steps, so one seal serves them all.
	step := state.Withdraw{Route: outbox, Ends: epoch.Number, Position: p.moved, TargetGone: targetGone}
	for left := p.entries; ; step.Ends++ {
		ctx, cancel := context.WithTimeout(a.ctx, attemptTimeout)
		err := f.leader.Operate(ctx, new(step))
		cancel()
		if left -= state.MaxWithdrawn; err != nil || left <= 0 || !targetGone {
			return err
		}
	}
}
