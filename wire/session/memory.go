package session

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/settings"
)

const (
	// DefaultClientMemory is the default of Config.ClientMemory.
	DefaultClientMemory = 512 << 20

	// A connection that holds less than reserve may take a message of that size, whatever the others do.
	reserve = 128 << 10
	// tightWindow replaces consumerWindow and socketWindow while memory is short.
	tightWindow = 32 << 10
	// chargeStep keeps small changes off the counter that all connections share.
	chargeStep = 16 << 10

	reliefInterval = 100 * time.Millisecond
	// A connection that writes nothing for so many intervals, while memory is short,
	// has its buffered messages returned, and later is closed.
	idleBeforeReturn = 10
	idleBeforeClose  = 50
)

// memory bounds what a node holds for clients that are slow or gone.
type memory struct {
	limit int64
	// delivering is the bytes of deliveries that have yet to leave for their sockets.
	delivering atomic.Int64
	// short wakes the goroutine that brings delivering down.
	short chan struct{}
	// expanded is the part of delivering that came from Expand, and expanding has a token for each call under way.
	expanded  atomic.Int64
	expanding chan struct{}

	// orphaned is the bytes of ended connections' unanswered commands.
	orphaned    atomic.Int64
	mu          sync.Mutex
	byPartition map[uint32]int
}

// tight says that memory is short, which only slows deliveries. Once it is over, they are turned back.
func (m *memory) tight() bool { return m.delivering.Load() > m.limit-m.limit/4 }
func (m *memory) over() bool  { return m.delivering.Load() > m.limit }

func (m *memory) orphan(partition uint32, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.orphaned.Add(int64(size))
	m.byPartition[partition] += size
}

// admit refuses a send to a partition that is not keeping up with what ended connections left for it.
func (m *memory) admit(partition uint32) error {
	if m.orphaned.Load() <= m.limit/2 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byPartition[partition] < int(m.limit/2)/len(m.byPartition) {
		return nil
	}
	return fmt.Errorf("%w: %s of closed connections' sends still wait for partition %d",
		ErrUnavailable, settings.FormatSize(int64(m.byPartition[partition])), partition)
}

// share is one connection's part of the memory for deliveries.
type share struct {
	buffered  int // bytes in its consumers' buffers
	unwritten int // bytes that its front end holds
	charged   int // their sum, as the node last heard it
	idle      int // intervals of short memory since it last wrote
}

func (s *share) holds() int { return s.buffered + s.unwritten }

// account brings the node's count up to date.
func (c *Connection) account() {
	holds := c.holds()
	if c.over {
		holds = 0
	}
	change := holds - c.charged
	if change == 0 || max(change, -change) < chargeStep && holds > 0 || change > 0 && holds < chargeStep {
		return
	}
	c.charged = holds
	m := &c.broker.memory
	if m.delivering.Add(int64(change)); change > 0 && m.tight() {
		notify(m.short)
	}
}

func notify(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// canHold reports whether the node has the memory for one more delivery to this connection.
func (c *Connection) canHold(size int) bool {
	return c.holds() < reserve && size <= reserve || !c.broker.memory.over()
}

// park returns a consumer's waiting messages unseen, and asks for no more
// until the connection can hold one of the given size.
func (c *Connection) park(con *consumer, size int) {
	con.parkedFor = max(size, 1)
	c.flush(con)
	notify(c.broker.memory.short)
}

// relieve runs while the broker does, and sleeps unless memory is short.
func (b *Broker) relieve() {
	for {
		select {
		case <-b.memory.short:
		case <-b.closing:
			return
		}
		for busy := true; busy; busy = b.relieveOnce() {
			select {
			case <-time.After(reliefInterval):
			case <-b.closing:
				return
			}
		}
	}
}

// relieveOnce visits the connections, those that hold the most first. It reports whether more is to be done.
func (b *Broker) relieveOnce() (busy bool) {
	connections, holds := b.snapshot(), map[*Connection]int{}
	for _, c := range connections {
		c.mu.Lock()
		holds[c] = c.holds()
		c.mu.Unlock()
	}
	slices.SortFunc(connections, func(x, y *Connection) int { return cmp.Compare(holds[y], holds[x]) })
	for _, c := range connections {
		busy = c.relieve() || busy
	}
	return busy || b.memory.tight()
}

// relieve takes memory back from a connection that makes no progress, and lets
// parked consumers go on. It reports whether any is still parked.
func (c *Connection) relieve() (parked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hoarding := c.holds() > reserve && c.broker.memory.tight()
	if hoarding {
		c.idle++
	}
	if hoarding && c.idle > idleBeforeClose && c.unwritten > reserve {
		c.dropLocked(fmt.Errorf("%w: it has stopped reading, and the node is short of client_memory", ErrEvicted))
	}
	for _, con := range c.consumers {
		switch {
		case con.closed:
			continue
		case hoarding && c.idle > idleBeforeReturn && len(con.buffer) > 0:
			c.park(con, len(con.buffer[0].data))
		case con.parkedFor > 0 && !c.congested() && c.canHold(con.parkedFor):
			con.parkedFor = 0
			c.feed(con)
		}
		parked = parked || con.parkedFor > 0
	}
	return parked
}
