package consensus

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

// trafficClass chooses one of two connections to a peer, so that heartbeats and votes never wait behind entries.
type trafficClass int

const (
	controlTraffic trafficClass = iota
	bulkTraffic
	confirmTraffic // would otherwise compete with raft's heartbeats for their connection
	trafficClasses
)

// peer holds our connections to another node and what we know of it.
type peer struct {
	instance  *instance
	node      string
	changed   watch.Signal // when match changes
	answered  watch.Signal // when a heartbeat is answered
	preVoting ctxMutex     // held while it is asked for a pre-vote
	clock     atomic.Int64 // as of its last reply; see clockAtEpoch

	confirming ctxMutex // held while it is asked for Term.Confirm

	sending          ctxMutex // held during an append; it guards earlyReply
	early            chan *message
	startEarlySender sync.Once
	earlyReply       earlyReply

	mu         sync.Mutex
	idle       [trafficClasses]*conn
	appending  *conn // the connection with an append in flight
	removed    bool
	installing int
	snapshot   uint64 // the index of the one that it is being sent
	disk       DiskState
	headroom   int64

	term  uint64 // ours, when match was learned
	match uint64

	quiescence quiescence
	leasedAt   time.Time // when it accepted the last heartbeat that raft has counted towards its lease

	reachable    bool
	missed       int // heartbeats in a row
	missingSince time.Time
	reported     bool // it has been logged as unreachable
}

func (p *peer) dial() (*conn, error) {
	in := p.instance
	ctx, cancel := context.WithTimeout(in.ctx, in.group.timers.control)
	defer cancel()
	if ctx.Err() != nil {
		return nil, ErrStopped
	}
	socket, err := in.group.config.Dial(ctx, p.node)
	if err != nil {
		return nil, err
	}
	return newConn(in.ctx, socket), nil
}

// call sends a request and returns the reply. Every request is safe to repeat.
func (p *peer) call(l trafficClass, request *message) (*message, error) {
	p.mu.Lock()
	c := p.idle[l]
	p.idle[l] = nil
	p.mu.Unlock()
	if c != nil {
		// The peer may have restarted while the connection lay idle.
		reply, err := p.exchange(l, c, request)
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
	c, err := p.dial()
	if err != nil {
		return nil, err
	}
	return p.exchange(l, c, request)
}

var errPreVotePending = errors.New("the peer has yet to answer an earlier pre-vote")

// askPreVote keeps one pre-vote in flight per peer. Raft begins new rounds even if the last is unanswered, and
// a new connection for each would keep a slow peer busy with TLS handshakes.
func (p *peer) askPreVote(request *message) (*message, error) {
	select {
	case p.preVoting <- struct{}{}:
		defer p.preVoting.unlock()
		return p.call(controlTraffic, request)
	case <-time.After(p.instance.group.timers.election):
		return nil, errPreVotePending
	case <-p.instance.ctx.Done():
		return nil, ErrStopped
	}
}

func (p *peer) exchange(l trafficClass, c *conn, request *message) (*message, error) {
	limit := p.instance.group.timers.control
	if l == bulkTraffic {
		limit = p.instance.group.timers.bulk
		p.mu.Lock()
		p.appending = c
		p.mu.Unlock()
	}
	reply, err := c.exchange(request, limit)
	if err == nil && reply.clock != 0 {
		p.clock.Store(clockAtEpoch(reply.clock, time.Now()))
	}

	p.mu.Lock()
	if p.appending == c {
		p.appending = nil
	}
	keep := err == nil && !p.removed && p.idle[l] == nil
	if keep {
		p.idle[l] = c
	}
	p.mu.Unlock()
	if !keep {
		c.close()
	}
	return reply, err
}

// setMember records that replication to the peer starts, or ends for good.
// It runs on raft's main loop.
func (p *peer) setMember(member bool) {
	p.mu.Lock()
	p.removed = !member
	p.match, p.reachable, p.missed = 0, false, 0
	p.mu.Unlock()
	if !member {
		p.instance.workers.Go(p.closeIdle)
	}
}

func (p *peer) closeIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = [trafficClasses]*conn{}
	p.mu.Unlock()
	for _, c := range idle {
		if c != nil {
			c.close()
		}
	}
}

func (p *peer) heartbeatAnswered(reply *message) {
	p.mu.Lock()
	p.disk, p.headroom = reply.disk, reply.headroom
	report := p.reported
	p.reachable, p.missed, p.reported = true, 0, false
	p.mu.Unlock()
	p.answered.Notify()
	if report {
		p.instance.group.config.Logger.Info("peer is reachable again", "peer", p.node)
	}
}

func (p *peer) heartbeatMissed(err error) {
	g := p.instance.group
	p.mu.Lock()
	if p.missed++; p.missed == 1 {
		p.missingSince = time.Now()
	}
	// A peer that we have not heard from yet is probably still starting.
	report := !p.reported && !p.removed && (p.reachable || time.Since(p.missingSince) > g.timers.bulk)
	p.reachable, p.reported = false, p.reported || report
	stuck := p.appending
	if p.missed < 2 {
		stuck = nil
	}
	p.mu.Unlock()
	if stuck != nil {
		// Abort the append in flight. TCP's retransmission back-off would keep it waiting long after the peer is back.
		stuck.close()
	}
	if report && p.instance.ctx.Err() == nil {
		g.config.Logger.Warn("peer is unreachable", "peer", p.node, "error", err)
	}
}

// awaitReturn waits until the peer answers a heartbeat. It reports false when
// there is no more reason to send to it in the given term.
func (p *peer) awaitReturn(term uint64) bool {
	in := p.instance
	answered := p.answered.Next()
	for {
		p.mu.Lock()
		removed := p.removed
		p.mu.Unlock()
		if removed || !in.group.leads(term) {
			return false
		}
		select {
		case <-answered:
			return true
		case <-in.ctx.Done():
			return false
		case <-time.After(in.group.timers.election):
		}
	}
}

func (p *peer) matched(term, index uint64) {
	p.mu.Lock()
	if term > p.term {
		p.term, p.match = term, 0
	}
	if term == p.term {
		p.match = max(p.match, index)
		p.reachable = p.reachable || p.missed == 0
	}
	p.mu.Unlock()
	p.changed.Notify()
}

func (p *peer) addInstalling(n int, snapshot uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.installing += n
	p.snapshot = snapshot
}

func (p *peer) status(term uint64) Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Peer{Node: p.node, Reachable: p.reachable, Installing: p.installing > 0, DiskState: p.disk, Headroom: p.headroom}
	if p.term == term {
		s.Match = p.match
	}
	return s
}
