package session

import (
	"context"
	"fmt"
)

// Cause says why a connection is being slowed.
type Cause string

// The causes, in the order in which they are looked for.
const (
	DestinationFull Cause = "destination_full"
	PartitionSlow   Cause = "partition"
	Paced           Cause = "paced"
	MemoryShort     Cause = "memory"
	NotReading      Cause = "not_reading"
)

// Socket is what a connection may ask of whatever carries it. Its functions are called as those of a Client are.
type Socket struct {
	// Context ends when the client has gone. That ends a wait for memory.
	Context context.Context
	// Stalled, if not nil, reports whether the client has stopped reading.
	Stalled func() bool
}

// Attach must come before the connection's first send. The runtime of the front ends calls it.
func (c *Connection) Attach(s Socket) {
	c.pipe.locked(func() { c.pipe.intake.ctx, c.stalled = s.Context, s.Stalled })
}

// slowed returns why the connection is being slowed, and the same in a sentence. Both are empty if it is not.
func (c *Connection) slowed() (Cause, string) {
	const full, silent = "%s is full", "partition %d has not answered"
	p, wanted := c.pipe, c.pipe.intake.waitingFor
	detached := func(partition uint32) bool {
		s := p.node.Cluster.Session(partition)
		return s != nil && s.Leader() == ""
	}
	for name, q := range c.sends.blocked.queues {
		if q.waitingFor != nil {
			return DestinationFull, fmt.Sprintf(full, name)
		}
	}
	if s := wanted.share; s != nil && s.full.Load() > 0 {
		return DestinationFull, fmt.Sprintf(full, s.destination)
	} else if s != nil && s.partition != 0 && detached(s.partition) {
		return PartitionSlow, fmt.Sprintf(silent, s.partition)
	}
	var busiest uint32
	for partition, ch := range p.channels {
		switch {
		case ch.unanswered > 0 && detached(partition):
			return PartitionSlow, fmt.Sprintf(silent, partition)
		case ch.Paced():
			return Paced, "it publishes to a topic with very many subscriptions, or with slow selectors"
		case busiest == 0 || ch.unanswered > p.channels[busiest].unanswered:
			busiest = partition
		}
	}
	switch {
	case wanted.size > 0:
		return MemoryShort, "the node is short of memory for its sends"
	case p.backlog.paused && busiest != 0:
		return PartitionSlow, fmt.Sprintf(silent, busiest)
	case c.stalled != nil && c.stalled():
		return NotReading, "it does not read from its socket"
	}
	for r := range c.dispatcher.receivers {
		if r.unsettled.count > 0 && !p.footprint.canRecord() {
			return MemoryShort, "the node is short of memory for its unacknowledged messages"
		}
	}
	return "", ""
}
