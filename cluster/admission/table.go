// Package admission bounds the connections that anyone can open without logging in, and the CPU of their handshakes.
//
// A [Table] takes every newcomer. When it is full, it makes room by evicting the oldest pending connection of the source
// that has the most. A source is an IPv4 address or an IPv6 /64. So one source may use all the room that no other
// wants, as the clients behind a load balancer do after a failover, and yet it cannot keep any other out.
//
// Invariants:
//
//   - A Table is within its limits whenever Admit or SetLimits returns.
//   - A client that has logged in is never evicted for a newcomer.
//   - Those who cannot log in can make Admit wait for only burstPause in every burstInterval.
package admission

import (
	"cmp"
	"container/list"
	"context"
	"math"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// A burst of newcomers waits in the kernel rather than evict those who are logging in: for burstPause, and
	// then for as long as its source has had a login within loginInterval.
	burstPause, burstInterval = 2 * time.Second, 20 * time.Second
	loginInterval             = time.Second
)

// Limits bound a Table. Zero means no limit.
type Limits struct {
	// Total bounds all connections. Clients bounds those that have logged in, and must leave room below it.
	Total, Clients int
	// Pending bounds those that are neither clients nor busy.
	Pending int
	// Grace is how long a burst may wait for one pending connection.
	Grace time.Duration
}

// Table has the connections of one port. Its methods are safe for concurrent use.
type Table struct {
	turns *semaphore.Weighted // of computing
	freed watch.Signal

	mu            sync.Mutex
	limits        Limits
	sources       map[netip.Prefix]*source
	ranks         []*list.List // ranks[i] has the sources with i+1 pending connections; the last is not empty
	pending       int
	clients, busy list.List // of *Ticket, the oldest first
	burstBegan    time.Time
	// The latest login is kept here too, since its source is forgotten when it has nothing pending.
	lastLogin     time.Time
	lastLoginFrom netip.Prefix
}

// source is where some of a Table's pending connections come from.
type source struct {
	pending   list.List // of *Ticket, the oldest first
	rank      *list.Element
	lastLogin time.Time
	turns     *semaphore.Weighted // its places in the queue for Table.turns, so that sources take turns
}

// processors is how many handshakes may compute at once. The other half stay free for messages.
func processors() int64 { return int64(max(runtime.GOMAXPROCS(0)/2, 1)) }

// NewTable returns an empty Table.
func NewTable(limits Limits) *Table {
	t := &Table{turns: semaphore.NewWeighted(processors()), sources: map[netip.Prefix]*source{}}
	t.SetLimits(limits)
	return t
}

// SourceOf returns the source that an address belongs to. One IPv6 host can have a whole /64.
func SourceOf(ip netip.Addr) netip.Prefix {
	ip = ip.Unmap()
	prefix, _ := ip.Prefix(min(ip.BitLen(), 64)) // the length is valid
	return prefix
}

// SetLimits changes the limits. It evicts what is beyond them, and of clients the newest.
func (t *Table) SetLimits(l Limits) {
	var victims []*Ticket
	t.mu.Lock()
	l.Total, l.Pending = cmp.Or(l.Total, math.MaxInt), cmp.Or(l.Pending, math.MaxInt)
	l.Clients = min(cmp.Or(l.Clients, math.MaxInt), l.Total-1)
	for t.limits = l; t.clients.Len() > l.Clients; {
		victims = append(victims, t.clients.Back().Value.(*Ticket))
		t.remove(victims[len(victims)-1])
	}
	victims = append(victims, t.makeRoom(0)...)
	t.mu.Unlock()
	for _, v := range victims {
		v.end()
	}
}

// Admit adds a connection, and reports whether another had to go. evict must close the connection without blocking.
// Admit may wait for room, until ctx ends. The caller must call Ticket.Leave.
func (t *Table) Admit(ctx context.Context, remote net.Addr, evict func()) (_ *Ticket, evicted bool) {
	k := &Ticket{table: t, evict: evict}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	if tcp, ok := remote.(*net.TCPAddr); ok {
		k.from = SourceOf(tcp.AddrPort().Addr())
	}
	t.mu.Lock()
	for v := t.victim(1); v != nil && ctx.Err() == nil; v = t.victim(1) {
		pause := t.pauseFor(v)
		if pause <= 0 {
			break
		}
		freed := t.freed.Next()
		t.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		case <-time.After(pause):
		}
		t.mu.Lock()
	}
	victims := t.makeRoom(1)
	t.addPending(k)
	k.turns = t.sources[k.from].turns
	t.mu.Unlock()
	for _, v := range victims {
		v.end()
	}
	return k, len(victims) > 0
}

// The methods below need the lock.

// makeRoom removes connections until so many more fit. The caller ends them.
func (t *Table) makeRoom(more int) (victims []*Ticket) {
	for v := t.victim(more); v != nil; v = t.victim(more) {
		victims = append(victims, v)
		t.remove(v)
	}
	return victims
}

// victim returns the connection that must go before so many more fit, or nil.
func (t *Table) victim(more int) *Ticket {
	l := t.limits
	switch {
	case t.pending+more > l.Pending:
	case t.pending+t.busy.Len()+t.clients.Len()+more <= l.Total:
		return nil
	case t.busy.Len() > 0 && t.pending <= (l.Total-l.Clients)/2: // newcomers need room in which to log in
		return t.busy.Back().Value.(*Ticket)
	case t.pending == 0:
		return t.clients.Back().Value.(*Ticket) // the clients were not kept within their limit
	}
	heaviest := t.ranks[len(t.ranks)-1].Front().Value.(*source)
	return heaviest.pending.Front().Value.(*Ticket)
}

// pauseFor returns how long a newcomer waits before it evicts v.
func (t *Table) pauseFor(v *Ticket) time.Duration {
	grace := t.limits.Grace - time.Since(v.since)
	if v.list == &t.busy || v.list == &t.clients || grace <= 0 {
		return 0
	}
	if time.Since(t.burstBegan) > burstInterval {
		t.burstBegan = time.Now()
	}
	return min(grace, max(burstPause-time.Since(t.burstBegan), loginInterval-time.Since(t.sources[v.from].lastLogin)))
}

func (t *Table) addPending(k *Ticket) {
	s := t.sources[k.from]
	if s == nil {
		s = &source{turns: semaphore.NewWeighted(processors())}
		if k.from == t.lastLoginFrom {
			s.lastLogin = t.lastLogin
		}
		t.sources[k.from] = s
	}
	k.since = time.Now()
	k.join(&s.pending)
	t.rerank(s, +1)
}

// remove takes k out of its list, if it is in one.
func (t *Table) remove(k *Ticket) {
	from := k.list
	if from == nil {
		return
	}
	from.Remove(k.place)
	if k.list = nil; from != &t.clients && from != &t.busy {
		if t.rerank(t.sources[k.from], -1); from.Len() == 0 {
			delete(t.sources, k.from)
		}
	}
	t.freed.Notify()
}

// rerank follows a change in the number of a source's pending connections.
func (t *Table) rerank(s *source, change int) {
	t.pending += change
	count := s.pending.Len()
	if before := count - change; before > 0 {
		t.ranks[before-1].Remove(s.rank)
	}
	if count > len(t.ranks) {
		t.ranks = append(t.ranks, list.New())
	}
	if count > 0 {
		s.rank = t.ranks[count-1].PushBack(s)
	}
	if last := len(t.ranks) - 1; t.ranks[last].Len() == 0 {
		t.ranks = t.ranks[:last]
	}
}
