package session

import (
	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/session/internal/bodies"
)

// This file counts a connection's deliveries in the node's budget.

// SharedBody is the size from which a front end must write a body from where it is. Only a smaller one is counted as a copy.
const SharedBody = 32 << 10

// deliveryMemory is what a connection's deliveries hold, from their arrival until they are written.
type deliveryMemory struct {
	budget *memory.Budget
	// holder has all but the bodies that are shared with other consumers.
	holder *memory.Holder
	// refused says that it has been refused memory, and that the node is still short.
	refused bool

	// pinned is the size of the bodies that its receivers are about to write.
	pinned int
	// unwritten is the size of what the front end holds. handed is the sum of all Delivery.Size, and reported of Written.
	unwritten        int
	handed, reported uint64
	shared           fifo.Queue[sharedDelivery]

	// idle counts the intervals of short memory since the front end last wrote. converting says that it cannot write now.
	idle       int
	converting bool
}

// sharedDelivery keeps a body pinned, or its conversion, or both, until the front end has written it.
type sharedDelivery struct {
	body      *bodies.Body
	converted *bodies.Conversion
	// size is the part of the delivery that is not in the connection's holder, and end is handed after the delivery.
	size int
	end  uint64
}

func newDeliveryMemory(budget *memory.Budget) deliveryMemory {
	return deliveryMemory{budget: budget, holder: budget.Holder(memory.Deliveries)}
}

func (m *deliveryMemory) acquire(size int) bool {
	acquired := m.holder.TryAcquire(size)
	m.refused = m.refused || !acquired
	return acquired
}

// tight reports whether the connection should ask for less, so that it is not refused what it has asked for.
func (m *deliveryMemory) tight() bool {
	return m.refused || m.budget.Tight(memory.Deliveries) || int64(m.holder.Held()) > m.budget.Free(memory.Deliveries)/2
}

// handOver counts a delivery as the front end's, in place of what was acquired for it. It takes over the pin, if there is one.
func (m *deliveryMemory) handOver(acquired, size int, p pin) {
	if m.unwritten == 0 {
		m.idle = 0
	}
	m.unwritten, m.handed = m.unwritten+size, m.handed+uint64(size)
	if p != (pin{}) {
		d := sharedDelivery{body: p.body, end: m.handed}
		if p.conversion != nil {
			d.converted, d.size = p.conversion.done, len(p.conversion.done.Result)
			m.pinned -= d.size
		}
		if p.body != nil {
			m.pinned -= p.body.Size()
			d.size = size - p.copied()
		}
		m.shared.Push(d)
		size -= d.size
	}
	m.holder.Force(size - acquired)
}

// written releases the oldest deliveries. It calls feed before it unpins their bodies, which other receivers may need next.
func (m *deliveryMemory) written(size int, feed func()) {
	m.unwritten, m.reported, m.idle = m.unwritten-size, m.reported+uint64(size), 0
	done := 0
	for _, d := range m.shared.Items() {
		if d.end > m.reported {
			break
		}
		size, done = size-d.size, done+1
	}
	m.holder.Release(size)
	feed()
	m.unpinShared(done)
}

func (m *deliveryMemory) unpinShared(count int) {
	for range min(count, m.shared.Len()) {
		d := m.shared.Pop()
		if d.body != nil {
			d.body.Unpin(nil)
		}
		if d.converted != nil {
			d.converted.Release()
		}
	}
}

// end follows the emptying of all buffers.
func (m *deliveryMemory) end() {
	m.unpinShared(m.shared.Len())
	m.holder.Release(m.holder.Held())
}

// pin is the shared body that a receiver will write next. content is nil while it is on its way.
// Any body, shared or not, may also have a conversion.
type pin struct {
	receiver   *Receiver
	conversion *conversion
	body       *bodies.Body
	content    *bodies.Content
}

// copied returns how much of the message a front end copies for each consumer.
func (p *pin) copied() int {
	if len(p.content.Body) < SharedBody {
		return len(p.content.Head) + len(p.content.Body)
	}
	return len(p.content.Head)
}

func (p *pin) awaitsBody() bool {
	return p.body != nil && p.content == nil || p.converting()
}

// acquire reports whether the shared body of the first arrival can be written now. If need be it has the body fetched.
func (p *pin) acquire(a *arrival) bool {
	r := p.receiver
	m := &r.dispatcher.memory
	if p.body == nil {
		if m.pinned >= socketWindow && !a.body.Present() {
			return false
		}
		m.pinned += a.body.Size()
		*p = pin{receiver: r, body: a.body, content: a.body.Pin(bodyWaiter{r})}
	}
	if p.awaitsBody() || !m.acquire(p.copied()) {
		return false
	}
	a.cost += uint32(p.copied())
	return true
}

// release is for a receiver that will not write its first arrival soon.
func (p *pin) release() {
	r := p.receiver
	if p.conversion != nil {
		p.dropConversion()
	}
	if p.body == nil {
		return
	}
	dp := r.dispatcher
	dp.memory.pinned -= p.body.Size()
	p.body.Unpin(bodyWaiter{r})
	if *p = (pin{receiver: r}); dp.starved.Len() > 0 && !r.pipe.over {
		r.pipe.after(0, dp.feedStarved)
	}
}

type bodyWaiter struct{ receiver *Receiver }

// Loaded takes the lock.
func (w bodyWaiter) Loaded(b *bodies.Body, content *bodies.Content) {
	r := w.receiver
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	switch {
	case r.pinned.body != b:
	case content == nil: // its delivery has ended, and those behind it come again
		r.flush()
	default:
		r.pinned.content = content
		r.feed()
	}
}

// Convert is for a front end that writes a delivery's body in another form, which may be far larger. It waits until the
// node has the memory, and passes write what convert returned. All callers that give the same form for the same body
// share one conversion. Only a connection's writer may call it. It returns write's error, or why the connection has ended.
func (c *Connection) Convert(form string, body []byte, convert func(limit int) (result []byte, fits bool, err error), write func(result []byte, err error) error) error {
	if len(body) <= bodies.FreeConversion {
		if result, fits, err := convert(bodies.FreeConversion); fits {
			held := c.pipe.node.Memory.Holder(memory.Deliveries)
			held.Force(len(result))
			defer held.Release(len(result))
			return write(result, err)
		}
	}
	m := &c.dispatcher.memory
	c.pipe.locked(func() { m.converting = true })
	converted, err := c.pipe.node.deliveries.conversions.Get(c.pipe.alive, form, body, convert)
	if err != nil {
		return err
	}
	defer converted.Release()
	size := len(converted.Result)
	c.pipe.locked(func() { m.converting, m.idle, m.unwritten = false, 0, m.unwritten+size })
	defer c.Written(0)
	defer c.pipe.locked(func() { m.unwritten -= size })
	return write(converted.Result, converted.Err)
}
