package session

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/session/internal/bodies"
)

// This file takes the memory of deliveries back from clients that have stopped reading, while the node is short of it.

const (
	// reliefInterval separates the walks of all connections while memory is short.
	reliefInterval = 100 * time.Millisecond
	// A connection that writes nothing for so many of reliefInterval has its buffered messages returned, and later is closed.
	idleBeforeReturn = 10
	idleBeforeClose  = 50
	// harmlessBytes is what a connection may keep all the same, unless the memory is used up.
	harmlessBytes = 128 << 10
)

// sharedDeliveries is what the deliveries of all connections share.
type sharedDeliveries struct {
	cache *bodies.Cache
	// encodings has the bodies that were converted before their delivery, and conversions those that a front end converts
	// while it writes. They are apart because the second kind must not wait for the first to be written.
	encodings, conversions *bodies.Conversions
	converting             *sync.WaitGroup
	requests               *requests
}

func newSharedDeliveries(budget *memory.Budget) sharedDeliveries {
	return sharedDeliveries{
		cache: bodies.NewCache(budget), encodings: bodies.NewConversions(budget), conversions: bodies.NewConversions(budget),
		converting: new(sync.WaitGroup), requests: newRequests(),
	}
}

// wait returns when nothing is being fetched or converted, which is soon after the last connection has ended.
func (all *sharedDeliveries) wait() {
	all.cache.Wait()
	all.converting.Wait()
}

// relieveMemory sleeps unless memory is short.
func (b *Broker) relieveMemory() {
	for running := true; running; running = clock.Sleep(b.running, reliefInterval) {
		short, starved := b.node.Memory.Short(memory.Deliveries), b.node.deliveries.cache.Short()
		if b.relieveOnce() {
			continue
		}
		select {
		case <-short:
		case <-starved:
		case <-b.running.Done():
		}
	}
}

// relieveOnce visits the connections, those that hold the most first. It reports whether more is to be done.
func (b *Broker) relieveOnce() (busy bool) {
	budget, all := b.node.Memory, b.node.deliveries
	isShort := func() bool {
		return budget.Tight(memory.Deliveries) || all.cache.Starved() || all.encodings.Starved() || all.conversions.Starved()
	}
	if isShort() {
		all.cache.Trim()
	}
	connections, held := b.snapshot(), map[*Connection]int{}
	for _, c := range connections {
		c.pipe.locked(func() { held[c] = c.dispatcher.memory.held() })
	}
	slices.SortFunc(connections, func(x, y *Connection) int { return cmp.Compare(held[y], held[x]) })
	for _, c := range connections {
		c.pipe.locked(func() { busy = c.dispatcher.relieve(isShort()) || busy })
	}
	return busy || isShort()
}

// held returns about how much memory the connection keeps from others.
func (m *deliveryMemory) held() int { return max(m.holder.Held(), m.unwritten) + m.pinned }

// relieve takes memory back from a connection that makes no progress, and lets
// the receivers that wait for memory go on. It reports whether any still waits.
func (dp *dispatcher) relieve(short bool) (waiting bool) {
	m, harmless := &dp.memory, harmlessBytes
	if m.budget.Free(memory.Deliveries) < memory.Small {
		harmless = memory.Step
	}
	stalling := short && m.held() > harmless
	if stalling {
		m.idle++
	}
	if stalling && m.idle > idleBeforeClose && m.unwritten > harmless && !m.converting {
		dp.pipe.fail(fmt.Errorf("%w: it has stopped reading, and the node is short of memory for deliveries (client_memory)", ErrEvicted))
	}
	m.refused = m.refused && short
	for r := range dp.receivers {
		switch {
		case r.closed:
			continue
		case stalling && m.idle > idleBeforeReturn && r.worthReturning():
			r.awaitMemory(int(r.buffer[0].cost))
		case r.needsMemory > 0 && !dp.congested() && m.acquire(r.needsMemory):
			m.holder.Release(r.needsMemory)
			r.needsMemory = 0
			r.feed()
		}
		waiting = waiting || r.needsMemory > 0
	}
	dp.feedStarved()
	return waiting || m.refused
}

// worthReturning reports whether anyone gains if an idle connection's receiver returns its buffer.
// One that only waits for the node keeps its place in the line, unless it has much behind that message.
func (r *Receiver) worthReturning() bool {
	if len(r.buffer) == 0 || r.pinned.converting() || r.pinned.awaitsBody() && r.pinned.body.Fetching() {
		return false
	}
	own := 0
	for i := range r.buffer {
		own += int(r.buffer[i].cost)
	}
	return r.dispatcher.congested() || r.pinned.content != nil || r.buffer[0].body == nil || own > memory.Small
}
