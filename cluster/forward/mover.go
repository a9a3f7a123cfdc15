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
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

const (
	// maxCarriers bounds the pages that are on their way at once.
	maxCarriers = 16
	// longestRest bounds how long a target that has room again goes unnoticed.
	longestRest = 2 * time.Second
	// slowestRate, in bytes a second, gives a large message longer than errandTimeout.
	slowestRate = 1 << 20
)

// mover carries a partition's outboxes to their targets. Each goes at its own
// pace, so a target that is full, or has no leader, delays no other.
type mover struct {
	leader *partition.Leader
	router Router
	log    hclog.Logger
}

// progress is how one outbox fares. While it is busy, its carrier alone touches the rest.
type progress struct {
	busy  bool
	moved uint64 // the last position that the target has committed
	// After a failure the route rests until a time.
	rest  time.Duration
	until time.Time
	// page follows what the target has been taking, since it logs even what it refuses.
	page int
	// sealed says that the present leg was ended in its partition, by a leader that got no further.
	sealed bool
	// alive and cancelled are the backlog's, as the present attempt began.
	alive, cancelled bool
}

func (m *mover) run(ctx context.Context, changed <-chan struct{}) {
	var carriers sync.WaitGroup
	defer carriers.Wait()
	routes, active := map[state.Route]*progress{}, 0
	finished := make(chan *progress, maxCarriers)
	for {
		var rested <-chan time.Time
		backlogs := m.leader.Backlogs()
		// So that no route waits for ever when there are more than carriers.
		rand.Shuffle(len(backlogs), func(i, j int) { backlogs[i], backlogs[j] = backlogs[j], backlogs[i] })
		for _, backlog := range backlogs {
			if routes[backlog.Route] == nil {
				routes[backlog.Route] = &progress{page: partition.MaxPageItems}
			}
			switch p := routes[backlog.Route]; {
			case p.busy || p.moved >= backlog.Last || active == maxCarriers:
			case time.Now().Before(p.until) && backlog.Cancelled == p.cancelled: // a cancel need not wait for the rest to end
				if rested == nil {
					rested = time.After(firstRetry)
				}
			default:
				p.busy, p.alive, p.cancelled, active = true, backlog.Alive, backlog.Cancelled, active+1
				carriers.Go(func() {
					m.attend(ctx, backlog.Route, p)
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
		case <-rested:
		}
	}
}

// attend carries one page, and records how far it got.
func (m *mover) attend(ctx context.Context, outbox state.Route, p *progress) {
	t := newTrip(ctx, m.router)
	defer t.end()
	before := p.moved
	err := m.carry(t, outbox, p)
	if p.moved > before {
		m.leader.Forwarded(outbox, p.moved)
		p.rest = 0
	}
	if p.page = min(2*p.page, partition.MaxPageItems); err != nil {
		p.page = max(int(p.moved-before), 1)
		m.log.Debug("messages wait for their target", "target", outbox.Destination.String(), "error", err)
		p.rest = min(max(2*p.rest, firstRetry), longestRest)
		p.until = time.Now().Add(p.rest)
	}
}

func (m *mover) carry(t *trip, outbox state.Route, p *progress) error {
	if p.cancelled {
		return m.withdraw(t, outbox, p, false)
	}
	target, leg, err := m.steer(t, outbox, p)
	if errors.Is(err, ErrNoDestination) {
		return m.withdraw(t, outbox, p, true)
	} else if err != nil {
		return err
	}
	lane, err := t.lane(leg.Partition)
	if err != nil {
		return err
	}
	letters, err := m.leader.OutboxEntries(outbox, leg, p.moved, p.page)
	if err != nil {
		return err
	}
	pending, size := make([]route.Pending, len(letters)), 0
	for i, letter := range letters {
		send := state.Send{Destination: target.Name, Forward: letter.Forward}
		if target.Name != outbox.Destination {
			send.Forward.Alias = outbox.Destination.Name
		}
		pending[i] = lane.StartEncoded(lane.EncodeSend(nil, send, letter.Message(letter.Data, target.Name))...)
		size += len(letter.Data)
	}
	ctx, cancel := context.WithTimeout(t.ctx, errandTimeout+time.Duration(size/slowestRate)*time.Second)
	defer cancel()
	for i, answer := range pending {
		result, err := answer.Wait(ctx)
		if err != nil {
			return err
		}
		switch result.Status {
		case state.NoSubscription:
			return m.withdraw(t, outbox, p, true)
		case state.Full, state.NoSpace:
			m.leader.TargetFull(outbox, letters[i].Forward)
		}
		if result.Status != state.OK {
			p.sealed = result.Status == state.Stale
			return fmt.Errorf("it answered %s", result.Status)
		}
		p.moved = letters[i].Position
	}
	return nil
}

// steer finds a route's target, and returns a leg that leads there. If letters
// may have gone elsewhere before, it first learns which of them arrived.
func (m *mover) steer(t *trip, outbox state.Route, p *progress) (*meta.Destination, state.TargetEpoch, error) {
	ctx, cancel := context.WithTimeout(t.ctx, errandTimeout)
	defer cancel()
	// A setting may name a target that does not exist yet, which is then created as a client would create it.
	// But one that an operator chose, or that letters have been waiting for, is missing only if it was deleted.
	leg := m.leader.TargetEpoch(outbox)
	create := leg.Partition == 0 && !p.alive || outbox.Destination == settings.DeadMessageQueue
	target, err := m.router.Open(ctx, outbox.Destination, create)
	leg = m.leader.TargetEpoch(outbox)
	if err != nil || leg.Partition == target.Partition && !p.sealed {
		return target, leg, err
	}
	if err := m.seal(t, outbox, leg, p); err != nil {
		return nil, leg, err
	}
	err = m.leader.Retarget(ctx, state.Retarget{Route: outbox, Ends: leg.Number, Position: p.moved, Partition: target.Partition})
	return target, state.TargetEpoch{Number: leg.Number + 1, Partition: target.Partition}, err
}

// seal makes sure that no more letters arrive in a leg, and learns how many have.
func (m *mover) seal(t *trip, outbox state.Route, leg state.TargetEpoch, p *progress) error {
	if leg.Partition != 0 {
		result, err := t.call(leg.Partition, m.leader.Seal(outbox, leg))
		if err != nil {
			return err
		} else if result.Status != state.OK {
			return fmt.Errorf("partition %d, where it was, answered %s", leg.Partition, result.Status)
		}
		p.moved = max(p.moved, result.Position())
	}
	p.sealed = false
	return nil
}

// withdraw takes back the letters of cancelled jobs, or all if their target has gone.
func (m *mover) withdraw(t *trip, outbox state.Route, p *progress, targetGone bool) error {
	leg := m.leader.TargetEpoch(outbox)
	if err := m.seal(t, outbox, leg, p); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(t.ctx, errandTimeout)
	defer cancel()
	p.rest, p.until = 0, time.Time{}
	return m.leader.Withdraw(ctx, state.Withdraw{Route: outbox, Ends: leg.Number, Position: p.moved, TargetGone: targetGone})
}
