// Package memory counts what a node holds for clients that are slow or gone, against client_memory.
// It only counts: its caller slows deliveries down, or returns them, when memory is short.
package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// Reserve is what any connection may hold, and the size of message that it may take, whatever the others do.
	Reserve = 128 << 10
	// chargeStep keeps small changes off the counter that all connections share.
	chargeStep = 16 << 10
	// maxExpanding bounds the bodies that are being converted, whose size is not yet known.
	maxExpanding = 2
	// expandPause separates the attempts of a caller of Expand.
	expandPause = 20 * time.Millisecond
)

// Budget is the memory of one node. Its methods are safe for concurrent use.
type Budget struct {
	limit int64
	short chan struct{}
	// used is the bytes of deliveries that have not yet left for their sockets.
	used atomic.Int64
	// expanded is the part of used that came from Expand. expanding has a token for each conversion under way.
	expanded  atomic.Int64
	expanding chan struct{}

	// orphaned is the bytes of ended connections' unanswered commands.
	orphaned    atomic.Int64
	mu          sync.Mutex
	byPartition map[uint32]int
}

// New returns a budget of limit bytes for deliveries, and half as much for orphaned commands.
func New(limit int64) *Budget {
	return &Budget{limit: limit, short: make(chan struct{}, 1), expanding: make(chan struct{}, maxExpanding), byPartition: map[uint32]int{}}
}

// Used returns the bytes that deliveries hold.
func (b *Budget) Used() int64 { return b.used.Load() }

// Tight reports whether three quarters are used, when deliveries should slow down.
func (b *Budget) Tight() bool { return b.Used() > b.limit-b.limit/4 }

// Over reports whether the limit is passed, when new deliveries should go back to their queues.
func (b *Budget) Over() bool { return b.Used() > b.limit }

// Short receives when the budget has become tight, or NoteShort was called.
func (b *Budget) Short() <-chan struct{} { return b.short }

// NoteShort wakes the reader of Short.
func (b *Budget) NoteShort() { watch.Wake(b.short) }

// Orphan counts commands that an ended connection has left unanswered. size is negative once they are answered.
func (b *Budget) Orphan(partition uint32, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.orphaned.Add(int64(size))
	b.byPartition[partition] += size
}

// TooManyOrphans reports whether orphaned commands are over their limit and a partition has its share of them or more.
func (b *Budget) TooManyOrphans(partition uint32) (size int, tooMany bool) {
	if b.orphaned.Load() <= b.limit/2 {
		return 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byPartition[partition], b.byPartition[partition] >= int(b.limit/2)/len(b.byPartition)
}

// Expand calls convert once a body may grow, and calls waiting now and then until that. The size that convert
// returns holds other callers back until it is passed to Shrink. Nothing else does: expanded bodies are soon
// written, or their clients closed, but the rest of the memory may belong to the callers that wait here.
func (b *Budget) Expand(ctx context.Context, waiting func(), convert func() (size int)) error {
	for ; ; waiting() {
		select {
		case b.expanding <- struct{}{}:
			if !b.Over() || b.expanded.Load() == 0 {
				defer func() { <-b.expanding }()
				b.expanded.Add(int64(convert()))
				return nil
			}
			<-b.expanding
			time.Sleep(expandPause)
		case <-time.After(expandPause):
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// Shrink is for an expanded body that has been written.
func (b *Budget) Shrink(size int) { b.expanded.Add(-int64(size)) }

// Account is one connection's part of a Budget. It is not safe for concurrent use.
type Account struct {
	*Budget
	Buffered  int // bytes that wait for credit or for the socket
	Unwritten int // bytes that the front end holds
	charged   int // what the budget last heard of their sum
}

// Held returns the bytes of the connection's deliveries.
func (a *Account) Held() int { return a.Buffered + a.Unwritten }

// CanHold reports whether there is memory for one more delivery.
func (a *Account) CanHold(size int) bool { return a.Held() < Reserve && size <= Reserve || !a.Over() }

// Charge tells the budget that the connection holds so many bytes, unless that is almost what it last heard.
func (a *Account) Charge(held int) {
	change := held - a.charged
	if change == 0 || max(change, -change) < chargeStep && held > 0 || change > 0 && held < chargeStep {
		return
	}
	a.charged = held
	if a.used.Add(int64(change)); change > 0 && a.Tight() {
		a.NoteShort()
	}
}
