package session

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// A partition knows a resend only if it took the first copy itself. By the time of the resend the queue
// may have moved, or its name may lead to another. So a connection that has been resumed asks every
// partition what it stored under a name, before its first numbered send to that name.

// recallPatience bounds the wait, since a partition that is down most likely never had the queue.
const recallPatience = 5 * time.Second

// earlierSends is what one partition stored for the connection's earlier epochs.
type earlierSends struct {
	state.SendHistory
	partition uint32
}

// recollection is what a connection has learnt of its earlier epochs' sends.
type recollection struct {
	byName map[message.Destination][]earlierSends
	// silent are the partitions that have outlasted recallPatience, and not answered since.
	silent map[uint32]bool
}

// storedElsewhere reports whether a send repeats one that was stored where
// its producer no longer sends. It may let go of the lock.
func (c *Connection) storedElsewhere(p *producer, sequence uint64) bool {
	t := &p.targets[0]
	// A plain destination has never moved, and has had no alias and no namesake.
	if t.record == nil || t.record.Plain {
		return false
	}
	if _, asked := c.recalled.byName[p.destination]; !asked {
		c.recallSends(p.destination)
	}
	for _, earlier := range c.recalled.byName[p.destination] {
		if (earlier.partition != t.partition || earlier.Destination != t.name) && earlier.Stored(sequence) {
			return true
		}
	}
	return false
}

func (c *Connection) recallSends(name message.Destination) {
	r := &c.recalled
	if r.byName == nil {
		r.byName, r.silent = map[message.Destination][]earlierSends{}, map[uint32]bool{}
	}
	r.byName[name] = nil
	awaited, answered := map[uint32]bool{}, make(chan struct{}, 1)
	for _, partition := range c.broker.cluster.Partitions() {
		if !r.silent[partition] {
			awaited[partition] = true
		}
		c.submit(partition, &state.Recall{Target: state.Target{Destination: name}}, func(result state.Result) {
			for _, history := range result.Histories() {
				r.byName[name] = append(r.byName[name], earlierSends{history, partition})
			}
			delete(r.silent, partition)
			delete(awaited, partition)
			notify(answered)
		})
	}
	ctx, cancel := context.WithTimeout(c.alive, recallPatience)
	defer cancel()
	for len(awaited) > 0 && ctx.Err() == nil {
		c.waitUnlocked(ctx, answered)
	}
	for partition := range awaited {
		r.silent[partition] = true
	}
}
