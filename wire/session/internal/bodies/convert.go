package bodies

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// FreeConversion is the size to which a body may be converted without Conversions.
	FreeConversion = 128 << 10
	// The size of a conversion is known only afterwards. So each attempt has limitGrowth times the limit of the last.
	limitGrowth = 8
	// workingSpace is how many times its limit an attempt may allocate.
	workingSpace = 2
	// maxConverting bounds the attempts that run at once.
	maxConverting = 2
	// comparedBytes is the size below which bodies are told apart by their bytes. A larger one has one copy on a node.
	comparedBytes = 32 << 10
)

// Converter converts a body. It reports false if the result would have more than limit bytes.
type Converter func(limit int) (result []byte, fits bool, err error)

// Conversions has the converted bodies that a node's front ends are writing. It is safe for concurrent use.
type Conversions struct {
	budget    *memory.Budget
	running   *semaphore.Weighted
	changed   watch.Signal // when holding falls
	acquiring atomic.Int32

	mu      sync.Mutex
	current map[conversionKey]*Conversion
	holding int // the conversions that have memory
}

type conversionKey struct {
	form, small string
	large       *byte
	size        int
}

// Conversion is one body in one form. Its exported fields are read-only.
type Conversion struct {
	Result []byte
	Err    error

	all    *Conversions
	key    conversionKey
	holder *memory.Holder
	// turn is held by the user that converts, and guards done and the exported fields until done is set.
	turn *semaphore.Weighted
	done bool
	// Guarded by the mutex of all.
	users int
	holds bool
}

// NewConversions returns an empty set.
func NewConversions(budget *memory.Budget) *Conversions {
	return &Conversions{budget: budget, running: semaphore.NewWeighted(maxConverting), current: map[conversionKey]*Conversion{}}
}

// Starved reports whether a conversion waits for memory.
func (all *Conversions) Starved() bool { return all.acquiring.Load() > 0 }

// Get converts a body, or shares the conversion of another caller that gave the same form. The result must be released.
// It fails only if ctx ends.
func (all *Conversions) Get(ctx context.Context, form string, body []byte, convert Converter) (*Conversion, error) {
	k := conversionKey{form: form, size: len(body)}
	if len(body) < comparedBytes {
		k.small = string(body)
	} else {
		k.large = &body[0]
	}
	all.mu.Lock()
	c := all.current[k]
	if c == nil {
		c = &Conversion{all: all, key: k, holder: all.budget.Holder(memory.Deliveries), turn: semaphore.NewWeighted(1)}
		all.current[k] = c
	}
	c.users++
	all.mu.Unlock()

	err := c.turn.Acquire(ctx, 1)
	if err == nil {
		for limit := FreeConversion; err == nil && !c.done; {
			limit = min(max(limit*limitGrowth, len(body)), message.MaxBodySize)
			err = c.attempt(ctx, limit, convert)
		}
		c.turn.Release(1)
	}
	if err != nil {
		c.Release()
		return nil, context.Cause(ctx)
	}
	return c, nil
}

func (c *Conversion) attempt(ctx context.Context, limit int, convert Converter) error {
	if err := c.acquire(ctx, workingSpace*limit); err != nil {
		return err
	}
	err := c.all.running.Acquire(ctx, 1)
	if err == nil {
		c.Result, c.done, c.Err = convert(limit)
		c.all.running.Release(1)
		c.done = c.done || limit == message.MaxBodySize
	}
	if c.done && c.Err == nil {
		c.holder.Release(c.holder.Held() - cap(c.Result))
		return nil
	}
	c.Result = nil
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.free()
	return err
}

func (c *Conversion) acquire(ctx context.Context, size int) error {
	c.all.acquiring.Add(1)
	defer c.all.acquiring.Add(-1)
	for {
		freed, changed := c.all.budget.Freed(), c.all.changed.Next()
		if c.tryAcquire(size) {
			return nil
		}
		select {
		case <-freed:
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryAcquire refuses only while another conversion has memory. That one is soon written, or its clients are closed.
// But the rest of the memory may be held by the very bodies that wait here.
func (c *Conversion) tryAcquire(size int) bool {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if !c.holder.TryAcquire(size) {
		if c.all.holding > 0 {
			return false
		}
		c.holder.Force(size)
	}
	c.holds = true
	c.all.holding++
	return true
}

// Release is for a caller of Get that has written the result.
func (c *Conversion) Release() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.users--; c.users == 0 {
		delete(c.all.current, c.key)
		c.free()
	}
}

func (c *Conversion) free() {
	if c.holds {
		c.holds = false
		c.all.holding--
		c.holder.Release(c.holder.Held())
		c.all.changed.Notify()
	}
}
