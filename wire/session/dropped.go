package session

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// A refused send whose sender does not wait for the answer is a dropped message. Its partition
// counts it if that made the refusal. The node counts the rest, and tells the partitions.

const (
	// dropReportPause lets a flood of refusals share a command.
	dropReportPause = 50 * time.Millisecond
	// maxDropDestinations bounds the counts that wait. Further ones are added to the dead message queue's.
	maxDropDestinations = 4096
)

// dropCounts are the drops that no partition has counted yet. They outlive their connections.
type dropCounts struct {
	mu      sync.Mutex
	pending map[message.Destination]uint64
	// reporting has the destinations with a report under way, so that a partition that is down gets one at most.
	reporting map[message.Destination]bool
	wake      chan struct{}
}

func newDropCounts() *dropCounts {
	return &dropCounts{
		pending: map[message.Destination]uint64{}, reporting: map[message.Destination]bool{}, wake: make(chan struct{}, 1),
	}
}

// add counts messages for a destination. The dead message queue stands in for one that does not exist.
func (d *dropCounts) add(to message.Destination, messages uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending[to] == 0 && len(d.pending)+len(d.reporting) >= maxDropDestinations {
		to = deadMessageQueue
	}
	d.pending[to] += messages
	notify(d.wake)
}

// take returns the counts to report now. Each needs a call of reported.
func (d *dropCounts) take() map[message.Destination]uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	taken := map[message.Destination]uint64{}
	for to, messages := range d.pending {
		if !d.reporting[to] {
			d.reporting[to], taken[to] = true, messages
			delete(d.pending, to)
		}
	}
	return taken
}

func (d *dropCounts) reported(to message.Destination) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.reporting, to)
	notify(d.wake)
}

// reportDrops runs while the broker does.
func (b *Broker) reportDrops() {
	ctx, cancel := context.WithCancel(context.Background())
	var reports sync.WaitGroup
	defer reports.Wait()
	defer cancel()
	for {
		select {
		case <-b.drops.wake:
		case <-b.closing:
			return
		}
		for to, messages := range b.drops.take() {
			reports.Go(func() {
				defer b.drops.reported(to)
				if err := b.reportDrop(ctx, to, messages); err != nil {
					b.log.Warn("cannot count dropped messages", "destination", to.String(), "messages", messages, "error", err)
				}
			})
		}
		select {
		case <-time.After(dropReportPause):
		case <-b.closing:
			return
		}
	}
}

func (b *Broker) reportDrop(ctx context.Context, to message.Destination, messages uint64) error {
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	elsewhere := func(cause error) error {
		if to == deadMessageQueue {
			return cause
		}
		b.drops.add(deadMessageQueue, messages)
		return nil
	}
	var partition uint32
	name := to
	switch d := b.cluster.Catalog().Lookup(to); {
	case d != nil:
		name, partition = d.Name, d.Partition
	case to.Temporary():
		partition = b.cluster.Home(to.Name)
	case to == deadMessageQueue:
		var err error
		if partition, err = b.cluster.Locate(ctx, to, true); err != nil {
			return err
		}
	}
	l := b.cluster.Session(partition)
	if l == nil {
		return elsewhere(ErrUnavailable)
	}
	lane, err := l.Connect(state.Connect{Connection: uint64(NewConnectionID()), Epoch: 1}, lost)
	if err != nil {
		return err
	}
	defer lane.Close(true, func(error) {})
	r, err := lane.Start(&state.CountDropped{Destination: name, Messages: min(messages, math.MaxUint32)}).Wait(ctx)
	if err == nil && r.Status != state.OK {
		return elsewhere(refusal(r.Status))
	}
	return err
}

// unwatched marks a send whose sender does not wait for the outcome. The zero value is for any other.
type unwatched struct {
	target *target
	// resent says that the client sends it again if the connection ends first.
	resent bool
}

func (s *Send) unwatchedAt(t *target) unwatched {
	if !s.Unwatched {
		return unwatched{}
	}
	return unwatched{target: t, resent: s.Sequence != 0}
}

// countRefused is for a send that the node refuses itself.
func (c *Connection) countRefused(u unwatched) {
	if u.target != nil {
		c.broker.drops.add(u.target.name, 1)
	}
}

// countCutOff is for a send that is not stored because its connection has ended.
func (c *Connection) countCutOff(u unwatched) {
	if !u.resent {
		c.countRefused(u)
	}
}

// countAnswer counts the refusals that a partition leaves to the node.
func (c *Connection) countAnswer(u unwatched, status state.Status) {
	switch {
	case status == state.NoDestination:
		c.broker.drops.add(deadMessageQueue, 1)
	case status == state.Gone:
		c.countRefused(u)
	case status == state.Fenced || status == state.Blocked && c.over:
		c.countCutOff(u)
	}
}

// countLateReplies follows a transaction's sends to their partitions. Those for a temporary
// destination that has ended are dropped and do not fail the commit, so nobody hears of them.
func (c *Connection) countLateReplies(tx *transaction) {
	for name, l := range tx.loads {
		if !name.Temporary() {
			continue
		}
		c.submit(l.partition, &state.Probe{Target: state.Target{Destination: name}}, func(r state.Result) {
			if r.Status == state.NoDestination {
				c.broker.drops.add(deadMessageQueue, l.messages)
			}
		})
	}
}

// countUnsent is for a send that was refused before it had any target.
func (c *Connection) countUnsent(s Send) {
	if targets := c.targetsOf(s); len(targets) > 0 {
		c.countCopies(targets)
	} else {
		c.broker.drops.add(deadMessageQueue, 1)
	}
}

func (c *Connection) countCopies(targets []target) {
	for i := range targets {
		c.broker.drops.add(targets[i].name, 1)
	}
}
