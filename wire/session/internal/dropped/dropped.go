// Package dropped collects the counts of messages that a node has dropped, until they are reported
// to their partitions. The counts outlive connections, and their memory is bounded.
package dropped

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// reportPause lets a flood of refusals share a report.
	reportPause = 50 * time.Millisecond
	// maxDestinations bounds the counts that wait. Further ones are added to the dead message queue's.
	maxDestinations = 4096
)

// Counter is safe for concurrent use.
type Counter struct {
	// Stuck counts the stuck consumers that the node has ended, and the messages that were dropped with them.
	Stuck struct{ Consumers, Messages atomic.Uint64 }

	changed watch.Signal

	mu      sync.Mutex
	pending map[message.Destination]uint64
	// reporting has the destinations with a report under way, so that a partition that is down gets one at most.
	reporting map[message.Destination]bool
}

// New returns an empty Counter.
func New() *Counter {
	return &Counter{pending: map[message.Destination]uint64{}, reporting: map[message.Destination]bool{}}
}

// Add counts messages for a destination.
func (c *Counter) Add(to message.Destination, messages uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending[to] == 0 && len(c.pending)+len(c.reporting) >= maxDestinations {
		to = settings.DeadMessageQueue
	}
	c.pending[to] += messages
	c.changed.Notify()
}

// Run passes counts to report, each in its own goroutine, until ctx ends and those have returned.
func (c *Counter) Run(ctx context.Context, report func(to message.Destination, messages uint64)) {
	var reports sync.WaitGroup
	defer reports.Wait()
	startReports := func() (started bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for to, messages := range c.pending {
			if !c.reporting[to] {
				c.reporting[to], started = true, true
				delete(c.pending, to)
				reports.Go(func() {
					report(to, messages)
					c.reported(to)
				})
			}
		}
		return started
	}
	for ctx.Err() == nil && c.changed.Await(ctx, startReports) == nil {
		clock.Sleep(ctx, reportPause)
	}
}

func (c *Counter) reported(to message.Destination) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reporting, to)
	c.changed.Notify()
}
