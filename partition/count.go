package partition

import (
	"context"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxRanges keeps a selection well within what a call between nodes carries. A queue that needs more gets several.
const maxRanges = 40_000

// Selection is the messages of one queue that a job (a purge, move or redrive) may take.
type Selection struct {
	state.Selection
	// Incarnation is Config.Incarnation. A selection names log positions, which mean other messages in another incarnation.
	Incarnation uint64
}

// Counted is what a job would take at one moment.
type Counted struct {
	Selections []Selection
	// Messages counts those that match the selector.
	Messages int
	// Origins counts them, for a redrive, by where they died. The zero Address has those with nowhere to return to.
	Origins map[state.Address]int
}

// Count fixes which messages a job may take, and counts those that it would. It reads them without the mutex,
// and fails as Operator.RunJobStep does.
func (qs Queries) Count(ctx context.Context, s JobStep) (c Counted, _ error) {
	compiled, err := s.compile()
	if err != nil {
		return c, err
	}
	var ids []state.QueueID
	var inventory *state.Inventory
	err = qs.m.leading(func(l *Leader) {
		ids = l.state.Queues.At(s.Address)
		inventory = l.state.Inventory(ids)
	})
	if err != nil {
		return c, err
	} else if len(ids) == 0 && s.Address.Subscription != "" {
		return c, ErrNoSubscription
	}
	for _, selection := range inventory.Selections() {
		for selection.Bodies = range slices.Chunk(selection.Bodies, maxRanges) {
			c.Selections = append(c.Selections, Selection{Selection: selection, Incarnation: qs.m.config.Incarnation})
		}
	}
	c.Origins = map[state.Address]int{}
	var m message.Message
	for _, r := range inventory.Waiting() {
		if compiled != nil || s.Action == Redrive {
			if err := ctx.Err(); err != nil {
				return c, err
			}
			if matched, err := qs.m.bodies.matches(r.Body, compiled, &m); err != nil {
				return c, err
			} else if !matched {
				continue
			}
		}
		if c.Messages++; s.Action == Redrive {
			c.Origins[originOf(&m)]++
		}
	}
	return c, nil
}

// originOf returns where to redrive a message, or the zero Address.
func originOf(m *message.Message) state.Address {
	if origin, known := state.Origin(m); known {
		return origin
	}
	return state.Address{}
}

// JobProgress is what a job has done in this partition.
type JobProgress struct {
	state.JobProgress
	// Flowing says that some of its messages in outboxes will soon arrive or return. If not, they all wait for a full target.
	Flowing bool
}

// Job describes a job.
func (qs Queries) Job(id state.JobID) (progress JobProgress, err error) {
	err = qs.m.leading(func(l *Leader) {
		progress.JobProgress = l.state.Outboxes.Job(id)
		for _, route := range progress.Routes {
			progress.Flowing = progress.Flowing || progress.Cancelled || !l.awaitsCapacity(route)
		}
		progress.Routes = nil
	})
	return progress, err
}
