package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// A partition knows a resend only if it took the first copy itself. By the time of the resend the queue
// may have moved, or its name may lead to another. So if the destination has changed since the first
// copy was sent, the connection asks every partition what it stored under that name.

const (
	// recallPatience bounds the wait for those answers, since the connection's other requests wait behind it.
	recallPatience = 5 * time.Second
	// shortRecallPatience is for further names, once a partition has failed to answer in time.
	shortRecallPatience = 250 * time.Millisecond
)

// earlierSends is what one partition stored for the connection's earlier epochs.
type earlierSends struct {
	state.SendHistory
	partition uint32
}

// nameHistory is what the partitions have said of one name.
type nameHistory struct {
	found    []earlierSends
	awaited  []uint32
	deadline time.Time
}

// recollection is what a connection has learnt of its earlier epochs' sends.
type recollection struct {
	byName   map[message.Destination]*nameHistory
	answered chan struct{}
	// timedOut says that a partition has outlasted recallPatience.
	timedOut bool
}

// storedElsewhere reports whether a resend was stored where its producer no longer sends.
// An error means that a partition which may know has not answered. It may let go of the lock.
func (c *Connection) storedElsewhere(p *producer, s Send) (bool, error) {
	// A wildcard's sends are numbered where the pattern hashes to, and a temporary destination cannot move.
	if p.destination.Wildcard() || p.destination.Temporary() {
		return false, nil
	}
	t := p.targets[0]
	if c.catalog.Revision() >= s.ResentSince && !t.record.ChangedSince(s.ResentSince) {
		return false, nil
	}
	history := c.recallSends(p.destination)
	stored := func(e earlierSends) bool {
		return (e.partition != t.partition || e.Destination != t.name) && e.Stored(s.Sequence)
	}
	ctx, cancel := context.WithDeadline(c.alive, history.deadline)
	defer cancel()
	for !slices.ContainsFunc(history.found, stored) {
		switch {
		case len(history.awaited) == 0:
			return false, nil
		case ctx.Err() != nil:
			c.recalled.timedOut = true
			return false, fmt.Errorf("%w: %q has changed since this message was first sent, and partition %d does not say whether it stored it",
				ErrUnavailable, p.destination, history.awaited[0])
		}
		c.waitUnlocked(ctx, c.recalled.answered)
	}
	return true, nil
}

// recallSends asks the partitions about a name, unless it has done so before.
func (c *Connection) recallSends(name message.Destination) *nameHistory {
	r := &c.recalled
	if history := r.byName[name]; history != nil {
		return history
	}
	if r.byName == nil {
		r.byName, r.answered = map[message.Destination]*nameHistory{}, make(chan struct{}, 1)
	}
	patience := recallPatience
	if r.timedOut {
		patience = shortRecallPatience
	}
	partitions := c.broker.cluster.Partitions()
	history := &nameHistory{awaited: slices.Clone(partitions), deadline: time.Now().Add(patience)}
	r.byName[name] = history
	for _, partition := range partitions {
		c.submit(partition, &state.LookUpSends{Target: state.Target{Destination: name}}, func(result state.Result) {
			for _, sends := range result.Histories() {
				history.found = append(history.found, earlierSends{sends, partition})
			}
			history.awaited = slices.DeleteFunc(history.awaited, func(other uint32) bool { return other == partition })
			notify(r.answered)
		})
	}
	return history
}
