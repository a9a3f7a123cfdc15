package bodies

import (
	"context"

	"github.com/quoratemq/quorate/partition/memory"
)

// load brings a body into memory and tells its waiters, unless ctx ends because there are none left.
func (b *Body) load(ctx context.Context, l *loading) {
	defer l.cancel()
	c, content := b.cache, &Content{holder: b.cache.budget.Holder(memory.Deliveries)}
	err := b.acquire(ctx, l, content)
	if err == nil {
		data := make([]byte, b.ref.Size)
		if err = b.key.source.Fetch(ctx, b.ref, data); err == nil {
			content.fill(data, false)
			content.holder.Release(max(content.holder.Held()-len(content.Head)-len(content.Body), 0))
		}
	}
	c.mu.Lock()
	current := b.loading == l
	if err != nil || !current {
		content.free()
		content = nil
	}
	if current {
		b.loading, b.content = nil, content
	}
	c.mu.Unlock()
	if current {
		for w := range l.waiters {
			w.Loaded(b, content)
		}
	}
}

// acquire gets the memory for the stored form and the unpacked one.
func (b *Body) acquire(ctx context.Context, l *loading, content *Content) error {
	c, size := b.cache, int64(b.ref.Size)+int64(b.ref.Unpacked)
	defer b.setStarved(l, false)
	for _, class := range c.classes {
		if size <= class.above {
			continue
		}
		weight := min(size, class.limit)
		if !class.TryAcquire(weight) {
			b.setStarved(l, true)
			if err := class.Acquire(ctx, weight); err != nil {
				return err
			}
		}
		content.class, content.weight = class.Weighted, weight
		break
	}
	if content.holder.TryAcquire(int(size)) {
		return nil
	}
	b.setStarved(l, true)
	return content.holder.Acquire(ctx, int(size))
}

func (b *Body) setStarved(l *loading, starved bool) {
	c := b.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case starved == l.starved:
	case starved:
		c.starved.Add(1)
		c.trim()
		c.short.Notify()
	default:
		c.starved.Add(-1)
	}
	l.starved = starved
}
