package partition

import (
	"context"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxRanges keeps a selection well within what a call between nodes carries. A queue that needs more gets several.
const maxRanges = 40_000

// Selection is the messages of one queue that a sweep may take.
type Selection struct {
	state.Selection
	// Incarnation tells a partition in memory from its earlier lives, whose logs had other messages.
	Incarnation uint64
}

// Counted is what a sweep would take at one moment.
type Counted struct {
	Selections []Selection
	// Messages counts those that match the selector.
	Messages int
	// Origins counts them, for a redrive, by where they died. The zero Address has those with nowhere to return to.
	Origins map[state.Address]int
}

// Count fixes which messages a sweep may take, and counts those that it would. It
// reads them without holding up the partition, and fails as Sweep does.
func (p *Partition) Count(ctx context.Context, s JobStep) (c Counted, _ error) {
	compiled, err := s.compile()
	if err != nil {
		return c, err
	}
	var ids []state.QueueID
	var inventory *state.Inventory
	err = p.leading(func(*Leader) {
		ids = p.state.Queues.At(s.Address)
		inventory = p.state.Inventory(ids)
	})
	if err != nil {
		return c, err
	} else if len(ids) == 0 && s.Address.Subscription != "" {
		return c, ErrNoSubscription
	}
	for _, selection := range inventory.Selections() {
		for selection.Bodies = range slices.Chunk(selection.Bodies, maxRanges) {
			c.Selections = append(c.Selections, Selection{Selection: selection, Incarnation: p.config.Incarnation})
		}
	}
	c.Origins = map[state.Address]int{}
	var m message.Message
	for _, r := range inventory.Waiting() {
		if compiled != nil || s.Action == Redrive {
			if err := ctx.Err(); err != nil {
				return c, err
			}
			if present, err := p.readHead(body{first: r.Body}, &m); err != nil {
				return c, err
			} else if !present || !compiled.Matches(&m) {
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

// Unsubscribed returns those of some subscriptions that do not exist here, or fails with ErrNotLeader.
func (p *Partition) Unsubscribed(subscriptions []state.Address) (gone []state.Address, err error) {
	err = p.leading(func(*Leader) {
		for _, a := range subscriptions {
			if !p.state.Queues.Subscribed(a) {
				gone = append(gone, a)
			}
		}
	})
	return gone, err
}

// JobProgress is what a job has done in this partition.
type JobProgress struct {
	state.JobProgress
	// Flowing says that some of its waiting messages may yet arrive or return soon. The others wait for room.
	Flowing bool
}

// Job describes a job, or fails with ErrNotLeader.
func (p *Partition) Job(id state.JobID) (progress JobProgress, err error) {
	err = p.leading(func(l *Leader) {
		progress.JobProgress = p.state.Outboxes.Job(id)
		for _, route := range progress.Routes {
			progress.Flowing = progress.Flowing || progress.Cancelled || !l.awaitsRoom(route)
		}
		progress.Routes = nil
	})
	return progress, err
}

// CancelJob stops a job. What it has left in outboxes returns afterwards.
func (p *Partition) CancelJob(ctx context.Context, id state.JobID) error {
	return p.perform(ctx, &state.CancelJob{Job: id}, ErrInUse)
}

// Transits accounts for the messages in outboxes, or fails with ErrNotLeader.
func (p *Partition) Transits() (all []state.OutboxCount, err error) {
	err = p.leading(func(*Leader) { all = p.state.Outboxes.Counts() })
	return all, err
}
