package partition

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/groupcommit"
	"github.com/quoratemq/quorate/partition/watch"
)

// A session expires after leaseTicks ticks without a request. The leader counts ticks, not time: missed ticks
// are not made up for, so a leader that was itself paused does not expire healthy nodes.
const leaseTicks = 10

// Leader proposes a partition's entries during one term. The machine's mutex guards its fields.
type Leader struct {
	config *Config
	term   *consensus.Term
	mu     *sync.Mutex // the machine's
	state  *state.State
	bodies bodyStore

	wake        chan struct{} // there may be something to propose
	workPending watch.Signal  // see Changed
	steppedDown bool
	refusing    bool // all sends, because a disk is low
	// version is the format of new entries: the highest cluster version known to be committed.
	version format.Version

	streams       map[state.SessionID]*Stream
	silentTicks   map[state.SessionID]int // ticks since each session's last request
	attaching     []*attachRequest
	inbox         []commandRun
	linger        groupcommit.Linger
	sizer         groupcommit.Sizer
	pacer         pacer
	dispatcher    dispatcher
	capacityWaits capacityWaits

	// Waiting for the next round.
	expired    []state.SessionID
	cleanupDue bool
	forwarded  map[state.Route]uint64
	operations []*operation

	proposed map[uint64]*operation // by token
	attempts map[state.TxID]int64  // failed attempts to end each transaction, in this term
	refused  map[state.Route]refusedEntry

	refusal  *operation // the latest state.Refuse
	progress map[state.QueueID]progress
	headroom int64 // see logMustShrink

	began        time.Time
	ticks        int64
	sinceCleanup time.Duration
}

// newLeader must be called with mu held.
func newLeader(c *Config, term *consensus.Term, mu *sync.Mutex, s *state.State, bodies bodyStore) *Leader {
	l := &Leader{
		config: c, term: term, mu: mu, state: s, bodies: bodies, wake: make(chan struct{}, 1), version: max(s.Version(), format.V2),
		streams: map[state.SessionID]*Stream{}, silentTicks: map[state.SessionID]int{},
		forwarded: map[state.Route]uint64{}, proposed: map[uint64]*operation{}, attempts: map[state.TxID]int64{},
		refused: map[state.Route]refusedEntry{}, capacityWaits: capacityWaits{}, began: time.Now(), headroom: math.MaxInt64, pacer: newPacer(s),
		dispatcher: dispatcher{
			state: s, bodies: bodies, logger: c.Logger,
			receivers: map[state.ConsumerKey]*receiver{}, queues: map[state.QueueID]*queueReceivers{},
		},
	}
	for _, id := range s.Clients.Sessions() {
		l.silentTicks[id] = 0
	}
	s.Observe(observer{l})
	return l
}

// stepDown ends the streams, so that their nodes look for the next leader, and fails all that waits.
func (l *Leader) stepDown() {
	l.steppedDown = true
	l.state.Observe(nil)
	for _, s := range l.streams {
		s.end(ErrNotLeader)
	}
	for _, request := range l.attaching {
		request.answer <- attachAnswer{err: ErrNotLeader}
	}
	for _, op := range slices.AppendSeq(l.operations, maps.Values(l.proposed)) {
		close(op.answer)
	}
	l.attaching, l.operations, l.proposed = nil, nil, nil
}

// run proposes rounds until the term ends.
func (l *Leader) run(ctx context.Context) error {
	interval := l.config.SessionLease / leaseTicks
	tick := clock.Next(interval)
	due := time.NewTimer(0)
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			tick = clock.Next(interval)
			l.tick(interval)
		case <-due.C:
		case <-l.wake:
		}
		began := time.Now()
		r := l.buildRound(began)
		if err := l.commit(ctx, r); err != nil {
			l.config.Logger.Debug("stopped proposing", "error", err)
			return err
		}
		// Each tick computes the wait again, so it is capped at one interval. That also keeps a far-off time from overflowing.
		if wait, ok := l.finishRound(r, began, interval); ok {
			due.Reset(wait)
		}
	}
}

// tick expires sessions and schedules the periodic cleanup.
func (l *Leader) tick(interval time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ticks++
	for id := range l.silentTicks {
		if l.silentTicks[id]++; l.silentTicks[id] > leaseTicks {
			l.config.Logger.Info("a node's session expired; its consumers' messages return to their queues")
			l.expired = append(l.expired, id)
			delete(l.silentTicks, id)
		}
	}
	l.capacityWaits.announce(l.state)
	l.pacer.forget(time.Now())
	if l.sinceCleanup += interval; l.sinceCleanup >= state.CleanupMillis*time.Millisecond {
		l.sinceCleanup, l.cleanupDue = 0, l.state.NeedsCleanup()
	}
}

// observer turns what entries did into events for the streams and work for the dispatcher.
type observer struct{ *Leader }

func (o observer) Applied(session state.SessionID, sequence uint64, command state.Command, result state.Result) {
	if s := o.streams[session]; s != nil {
		s.pushResult(sequence, result)
	}
	if settle, ok := command.(*state.Settle); ok && settle.Disposition == state.NotHere {
		o.dispatcher.followExclusions(state.ConsumerKey{Session: session, ID: settle.Consumer})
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
	if f := o.dispatcher.receivers[consumer]; f != nil {
		cold = f.queue.cold
		f.delivered = h.Position
		o.dispatcher.markDirty(f.queue)
	}
	if s := o.streams[consumer.Session]; s != nil {
		s.pushDelivery(consumer.ID, h, cold)
	}
}

func (o observer) SessionEnded(session state.SessionID) {
	delete(o.silentTicks, session)
	if s := o.streams[session]; s != nil {
		s.end(ErrSessionLost)
	}
}

func (o observer) ConsumerClosed(consumer state.ConsumerKey) {
	o.dispatcher.finishDrain(o.dispatcher.receivers[consumer])
	o.dispatcher.dropReceiver(consumer)
}

func (o observer) Deliverable(queue state.QueueID) {
	o.dispatcher.markDirty(o.dispatcher.queues[queue])
}

func (o observer) Requeued(queue state.QueueID, key state.SortKey) {
	if q := o.dispatcher.queues[queue]; q != nil {
		q.requeue(key)
	}
}

func (o observer) WorkPending() { o.workPending.Notify() }
