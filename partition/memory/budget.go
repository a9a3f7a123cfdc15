// Package memory is the one account of what clients can make a node hold. A node has one [Budget]. Whoever keeps
// bytes for a client has a [Holder], acquires them from it before allocating, and releases them afterwards.
//
// Invariants:
//
//   - Each [Purpose] has a minimum that no other can take. It borrows the rest from a common pool, up to its cap.
//   - A holder gets more only while it leaves a part of the free memory, so a newcomer finds some.
//   - Small requests do not wait behind large ones, and the oldest large one is not passed for ever.
//   - A holder's first request is granted, whatever its size, if the purpose is below its minimum or a quarter is free.
//   - Holders that may never release their memory leave a part to the others, however many they are.
//   - A holder may be up to [Step] ahead of the budget. So small changes take no lock, and seldom wait.
//
// A caller must not wait for memory while it holds a lock, or memory, that others need in order to release theirs.
package memory

import (
	"cmp"
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// MaxDefault is the largest budget that a node has without a setting.
	MaxDefault = 1 << 30
	// MinTotal is the smallest budget with which a node can work.
	MinTotal = 128 << 20
	// Step is how far a holder may be ahead of the budget, or behind it.
	Step = 16 << 10
	// Small is what a holder can get while large requests wait, or have taken all that is free.
	Small = 256 << 10
)

// Purpose is what memory is used for.
type Purpose uint8

// The purposes.
const (
	Sends        Purpose = iota // what clients have sent, until it is answered
	Transactions                // the messages of open transactions
	Deliveries                  // messages on their way to consumers
	Queries                     // browsers and HTTP requests
	Proposals                   // commands and entries at leaders, until they are committed
	Replication                 // entries and snapshots that followers are receiving
	InMemory                    // the log of in_memory queues
	Cache                       // recent log entries
	Connections                 // connections, and the sessions, producers and consumers in them
	Transfers                   // messages that arrive in parts, until they are complete
	// Purposes is their number, for a range loop.
	Purposes
)

// policies has each purpose's minimum and default cap, in 32nds of the limit. A holder
// may hold weight times what it leaves free. One transaction may be most of all transactions.
var policies = [Purposes]struct {
	name                 string
	minimum, cap, weight int64
}{
	Sends:        {"sends", 4, 16, 1},
	Transactions: {"transactions", 1, 19, 8},
	Deliveries:   {"deliveries", 2, 16, 1},
	Queries:      {"queries", 1, 8, 1},
	Proposals:    {"proposals", 1, 12, 1},
	Replication:  {"replication", 2, 16, 1},
	InMemory:     {"in_memory", 0, 14, 1},
	Cache:        {"cache", 1, 8, 1},
	Connections:  {"connections", 1, 19, 1},
	Transfers:    {"transfers", 1, 8, 1},
}

func (p Purpose) String() string { return policies[p].name }

// Config describes a Budget.
type Config struct {
	// Total is what the process may take, with the garbage collector's headroom. Zero means MaxDefault.
	Total int64
	// Caps replace the default caps, where they are not zero.
	Caps [Purposes]int64
}

// Budget is the memory of one node. Its methods are safe for concurrent use.
type Budget struct {
	total, limit int64
	freed        watch.Signal

	mu sync.Mutex
	// common is what is left of the pool. Like each account's used, it changes under mu and may be read without.
	common   atomic.Int64
	accounts [Purposes]account
	round    uint64 // counts the calls of grant
}

// account is one purpose's part of a Budget.
type account struct {
	minimum, cap, weight int64
	used                 atomic.Int64
	short                watch.Signal
	// light is the part of used that belongs to holders with no more than Small.
	light int64
	// lasting is the part that belongs to holders from LastingHolder.
	lasting int64
	waiters list.List // of *waiter, the oldest first
}

// New returns a Budget of which nothing is used.
func New(c Config) *Budget {
	b := &Budget{total: cmp.Or(c.Total, MaxDefault)}
	b.limit = b.total / 16 * 9 // the rest is for garbage and for the program itself
	b.common.Store(b.limit)
	for p := range Purposes {
		a, policy := &b.accounts[p], policies[p]
		a.cap, a.weight = cmp.Or(c.Caps[p], b.limit/32*policy.cap), policy.weight
		a.minimum = min(b.limit/32*policy.minimum, a.cap)
		b.common.Add(-a.minimum)
	}
	return b
}

// OrDefault returns b, or a new Budget of the default size if b is nil, as in a test of one part of a node.
func (b *Budget) OrDefault() *Budget {
	if b == nil {
		return New(Config{})
	}
	return b
}

// Total returns what the process may take.
func (b *Budget) Total() int64 { return b.total }

// Limit returns the part of Total that the purposes share.
func (b *Budget) Limit() int64 { return b.limit }

// Cap returns the most that a purpose can have.
func (b *Budget) Cap(p Purpose) int64 { return b.accounts[p].cap }

// Used returns what a purpose's holders have, to within a Step for each.
func (b *Budget) Used(p Purpose) int64 { return b.accounts[p].used.Load() }

// Free returns what a purpose could still get. It is negative when the purpose has too much.
func (b *Budget) Free(p Purpose) int64 {
	a := &b.accounts[p]
	used, common := a.used.Load(), b.common.Load()
	if used < a.minimum {
		return min(a.cap-used, a.minimum-used+max(common, 0))
	}
	return min(a.cap-used, max(common, a.minimum-used))
}

// Tight reports whether a purpose has used three quarters of what it can get.
func (b *Budget) Tight(p Purpose) bool { return 3*b.Free(p) < b.Used(p) }

// Over reports whether a purpose has more than it should, through Force or a large first request.
func (b *Budget) Over(p Purpose) bool { return b.Free(p) < 0 }

// Short returns a channel that closes when a purpose next grows while it is Tight, or is refused memory.
func (b *Budget) Short(p Purpose) <-chan struct{} { return b.accounts[p].short.Next() }

// Freed returns a channel that closes when any purpose next shrinks. Take it before a TryAcquire that may fail.
func (b *Budget) Freed() <-chan struct{} { return b.freed.Next() }

// Waiting returns how many requests wait for a purpose's memory.
func (b *Budget) Waiting(p Purpose) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accounts[p].waiters.Len()
}

// add changes what a purpose uses. It needs the lock.
func (b *Budget) add(p Purpose, change int64) {
	a := &b.accounts[p]
	used := a.used.Add(change)
	b.common.Add(max(used-change, a.minimum) - max(used, a.minimum))
	if change > 0 && b.Tight(p) {
		a.short.Notify()
	}
}
