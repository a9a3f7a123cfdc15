package courier

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/link"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// mover carries a partition's outboxes to their targets, a page of each in turn.
type mover struct {
	leader *partition.Leader
	router Router
	log    hclog.Logger
	routes map[state.Route]*progress
}

// progress is how one outbox fares.
type progress struct {
	moved uint64 // the last position that the target has committed
	// After a failure the route rests until a time, and then tries a single letter.
	rest  time.Duration
	until time.Time
}

// move returns no error: one route's trouble must not make the others wait for a retry.
func (m *mover) move(t *trip) (done bool, err error) {
	for busy := true; busy && t.ctx.Err() == nil; {
		busy, done = false, true
		routes := map[state.Route]*progress{}
		for _, backlog := range m.leader.Backlogs() {
			p := m.routes[backlog.Route]
			if p == nil {
				p = new(progress)
			}
			routes[backlog.Route] = p
			busy = m.attend(t, backlog.Route, p) || busy
			done = done && p.rest == 0
		}
		m.routes = routes
	}
	return done && t.ctx.Err() == nil, nil
}

// attend carries a page unless the route rests, and reports whether there may be more to carry at once.
func (m *mover) attend(t *trip, route state.Route, p *progress) bool {
	if time.Now().Before(p.until) {
		return false
	}
	limit := partition.MaxPageItems
	if p.rest > 0 {
		// A target logs even what it refuses.
		limit = 1
	}
	before := p.moved
	letters, err := m.leader.Letters(route, p.moved, limit)
	if len(letters) > 0 {
		err = m.carry(t, route, letters, p)
	}
	if p.moved > before {
		p.rest = 0
		m.leader.Transferred(route, p.moved)
	}
	if err != nil {
		m.log.Debug("messages wait for their target", "target", route.Destination.String(), "error", err)
		p.rest = min(max(2*p.rest, firstRetry/2), lastRetry/2)
		p.until = time.Now().Add(p.rest)
	}
	return err == nil && len(letters) > 0
}

func (m *mover) carry(t *trip, route state.Route, letters []partition.Letter, p *progress) error {
	ctx, cancel := context.WithTimeout(t.ctx, errandTimeout)
	defer cancel()
	target, err := m.router.Locate(ctx, route.Destination, true)
	if err != nil {
		return err
	}
	lane, err := t.lane(target)
	if err != nil {
		return err
	}
	pending := make([]link.Pending, len(letters))
	for i, letter := range letters {
		send := state.Send{Destination: route.Destination, Transfer: letter.Transfer}
		pending[i] = lane.StartEncoded(lane.EncodeSend(nil, send, letter.Message(letter.Data, route.Destination))...)
	}
	for i, answer := range pending {
		result, err := answer.Wait(ctx)
		if err != nil {
			return err
		}
		if result.Status != state.OK {
			return fmt.Errorf("it answered %s", result.Status)
		}
		p.moved = letters[i].Position
	}
	return nil
}
