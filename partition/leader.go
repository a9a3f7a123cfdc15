package partition

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

// leaseTicks is how many ticks of silence end a session. Counting ticks, which
// are not made up for, keeps a leader that was itself paused from blaming its nodes.
const leaseTicks = 10

// Leader is the work of one term. The partition's mutex guards its fields.
type Leader struct {
	p        *Partition
	term     *consensus.Term
	wake     chan struct{}
	errand   chan struct{}
	resigned bool
	refusing bool // sends, for want of disk space
	// version is that of its entries: the highest cluster version that the log or a node has shown to be committed.
	version format.Version

	streams   map[state.SessionID]*Stream
	silence   map[state.SessionID]int // ticks since each session's node was heard
	attaching []*attachRequest
	inbox     []run
	muster    muster
	stride    stride
	dispatcher
	capacityWaits capacityWaits

	// Waiting for the next round.
	lapsed      []state.SessionID
	sweepDue    bool
	transferred map[state.Route]uint64
	operations  []*operation

	proposed map[uint64]*operation // by token
	attempts map[state.TxID]int64  // to end a transaction, in this term
	noRoom   map[state.Route]refusedLetter

	sinceSweep time.Duration
}

func (p *Partition) lead(ctx context.Context, term *consensus.Term) {
	l := &Leader{
		p: p, term: term, wake: make(chan struct{}, 1), errand: make(chan struct{}, 1),
		streams: map[state.SessionID]*Stream{}, silence: map[state.SessionID]int{},
		transferred: map[state.Route]uint64{}, proposed: map[uint64]*operation{}, attempts: map[state.TxID]int64{},
		noRoom: map[state.Route]refusedLetter{}, capacityWaits: capacityWaits{},
		dispatcher: dispatcher{feeds: map[state.ConsumerKey]*feed{}, queues: map[state.QueueID]*queueFeeds{}},
	}
	p.mu.Lock()
	for _, id := range p.state.Clients.Sessions() {
		l.silence[id] = 0
	}
	l.version = max(p.state.Version(), format.V2)
	p.leader, l.refusing = l, p.disk.Room() != consensus.Ample
	p.state.Observe(observer{l})
	p.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	var duties sync.WaitGroup
	if p.config.WhileLeading != nil {
		duties.Go(func() { p.config.WhileLeading(ctx, l) })
	}
	l.run(ctx, term)
	p.mu.Lock()
	l.resign()
	p.mu.Unlock()
	cancel()
	duties.Wait()
}

// resign ends the streams, so that their nodes look for the next leader.
func (l *Leader) resign() {
	if l.resigned {
		return
	}
	l.resigned = true
	l.p.leader = nil
	l.p.state.Observe(nil)
	for _, s := range l.streams {
		s.end(ErrNotLeader)
	}
	for _, request := range l.attaching {
		request.answer <- attachAnswer{err: ErrNotLeader}
	}
	l.attaching = nil
	l.abandonOperations()
}

// run proposes rounds until the term ends.
func (l *Leader) run(ctx context.Context, term *consensus.Term) {
	interval := l.p.config.SessionLease / leaseTicks
	tick := clock.Next(interval)
	due := time.NewTimer(0)
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			tick = clock.Next(interval)
			l.tick(interval)
		case <-due.C:
		case <-l.wake:
		}
		began := time.Now()
		r := l.compose(began)
		if len(r.entries) > 0 {
			if err := term.Propose(ctx, r.entries...); err != nil {
				if errors.Is(err, consensus.ErrEntrySize) {
					// The term would go on with nobody proposing in it.
					l.p.stop(err)
				}
				l.p.config.Logger.Debug("stopped proposing", "error", err)
				return
			}
		}
		// Ticks look again, so a far-off time needs no timer, and cannot overflow one.
		if wait, ok := l.conclude(r, began, interval); ok {
			due.Reset(wait)
		}
	}
}

// tick ages the leases and the sweep.
func (l *Leader) tick(interval time.Duration) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	for id := range l.silence {
		if l.silence[id]++; l.silence[id] > leaseTicks {
			l.p.config.Logger.Info("a node's session lapsed; its consumers' messages return to their queues")
			l.lapsed = append(l.lapsed, id)
			delete(l.silence, id)
		}
	}
	l.capacityWaits.announce(l.p.state)
	if l.sinceSweep += interval; l.sinceSweep >= state.CleanupMillis*time.Millisecond {
		l.sinceSweep, l.sweepDue = 0, l.p.state.NeedsCleanup()
	}
}

// observer turns what entries did into events for the streams and work for the dispatcher.
type observer struct{ *Leader }

func (o observer) Applied(session state.SessionID, sequence uint64, _ state.Command, result state.Result) {
	if s := o.streams[session]; s != nil {
		s.pushResult(sequence, result)
	}
}

func (o observer) Operated(token uint64, result state.Result) {
	if op := o.proposed[token]; op != nil {
		delete(o.proposed, token)
		op.answer <- result
	}
}

func (o observer) Delivered(consumer state.ConsumerKey, h state.Unacked) {
	cold := false
	if f := o.feeds[consumer]; f != nil {
		cold = f.queue.cold
		f.delivered = h.Position
		o.markDirty(f.queue)
	}
	if s := o.streams[consumer.Session]; s != nil {
		s.pushDelivery(consumer.ID, h, cold)
	}
}

func (o observer) SessionEnded(session state.SessionID) {
	delete(o.silence, session)
	if s := o.streams[session]; s != nil {
		s.end(ErrSessionLost)
	}
}

func (o observer) ConsumerClosed(consumer state.ConsumerKey) { o.dropFeed(consumer) }

func (o observer) Deliverable(queue state.QueueID) { o.markDirty(o.queues[queue]) }

func (o observer) Requeued(queue state.QueueID, place state.SortKey) {
	if q := o.queues[queue]; q != nil {
		for _, f := range q.selective {
			f.search.revisit(place)
		}
	}
}

func (o observer) WorkPending() { signal(o.errand) }
