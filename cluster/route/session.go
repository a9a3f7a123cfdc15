package route

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// maxUnanswered bounds the numbered commands, as partition.Window bounds their bytes.
const maxUnanswered = 32768

// ErrClosed is why lanes are lost when the node shuts down.
var ErrClosed = errors.New("the node is shutting down")

// Config describes a node's link to one partition.
type Config struct {
	Partition uint32
	Node      string
	// Local returns this node's replica, or nil while it has none, and a channel
	// that closes when the answer may have changed. Local itself may be nil.
	Local func() (*partition.Partition, <-chan struct{})
	// Replicas returns the nodes that may lead.
	Replicas func() []string
	// Dial connects to another node, which hands its end to Serve.
	Dial   func(ctx context.Context, node string) (net.Conn, error)
	Logger hclog.Logger
}

// Session is a node's session with a partition. Its methods are safe for concurrent use.
type Session struct {
	config  Config
	stop    context.CancelFunc
	done    chan struct{}
	wake    chan struct{} // the sender has work
	noSpace atomic.Bool   // the leader last said that it refuses sends
	heard   atomic.Int64  // when the leader last spoke
	resets  atomic.Uint64
	// answered is the receiver's own room for the commands whose results it is handing out.
	answered []command

	mu      sync.Mutex
	leader  string // empty while not attached
	version format.Version
	changed chan struct{}
	closed  bool

	session    state.SessionID
	lastHandle uint64
	lanes      map[*Channel]struct{}
	waiting    fifo.Queue[*Channel] // those with commands that have no number yet, in turn

	// unanswered are the commands numbered from confirmed+1; the first sent have gone to this leader.
	unanswered fifo.Queue[command]
	confirmed  uint64
	sent       int
	bytes      int
	rally      rally

	taps     map[uint64]*tap
	restated []*tap // those whose credit the leader has not heard

	waits       map[uint64]capacityWait
	unsentWaits []partition.CapacityWait
}

// command is an encoded command and where its result goes.
type command struct {
	data    []byte
	parcel  *parcel // holds data, if that can be used again after the result
	urgency state.BatchHint
	done    func(state.Result)
}

// Open starts the link. It finds the leader in the background.
func Open(c Config) *Session {
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	if c.Local == nil {
		c.Local = func() (*partition.Partition, <-chan struct{}) { return nil, nil }
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Session{
		config: c, stop: stop, done: make(chan struct{}), wake: make(chan struct{}, 1), changed: make(chan struct{}),
		lanes: map[*Channel]struct{}{}, taps: map[uint64]*tap{}, waits: map[uint64]capacityWait{},
	}
	go func() {
		defer close(l.done)
		l.follow(ctx)
	}()
	return l
}

// Close stops the link. Its lanes are lost.
func (l *Session) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.stop()
	<-l.done
	l.reset(ErrClosed)
}

// Attached reports whether a leader with a quorum is taking commands. The channel closes at the next change.
func (l *Session) Attached() (attached bool, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leader != "", l.changed
}

// ReplicaCurrent reports whether this node's replica, if it has one, has applied
// all that was committed before the link's session began.
func (l *Session) ReplicaCurrent() bool {
	l.mu.Lock()
	session := l.session
	l.mu.Unlock()
	local, _ := l.config.Local()
	return local == nil || local.HasSession(session)
}

// Generation grows each time that the link loses its session.
func (l *Session) Generation() uint64 { return l.resets.Load() }

// Leader returns the node that the link is attached to, or "".
func (l *Session) Leader() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leader
}

func (l *Session) setLeader(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leader = node
	close(l.changed)
	l.changed = make(chan struct{})
}

// reset forgets the session and all that depended on it.
func (l *Session) reset(cause error) {
	l.resets.Add(1)
	l.mu.Lock()
	lanes := l.lanes
	for lane := range lanes {
		lane.over, lane.queue = true, fifo.Queue[command]{}
	}
	l.session, l.lanes, l.waiting = 0, map[*Channel]struct{}{}, fifo.Queue[*Channel]{}
	l.unanswered, l.confirmed, l.sent, l.bytes = fifo.Queue[command]{}, 0, 0, 0
	l.taps, l.restated = map[uint64]*tap{}, nil
	l.waits, l.unsentWaits = map[uint64]capacityWait{}, nil
	l.endRally()
	l.mu.Unlock()
	for lane := range lanes {
		lane.lost(cause)
	}
}

func (l *Session) attachment() partition.Attachment {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := partition.Attachment{Node: l.config.Node, Session: l.session, Confirmed: l.confirmed}
	for id, t := range l.taps {
		a.Received = append(a.Received, partition.ConsumerPosition{Consumer: id, Position: t.received})
	}
	return a
}

// resume makes the link say everything again to a leader that has just accepted it.
func (l *Session) resume(session state.SessionID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session, l.sent = session, 0
	// A result may now come of the first copy, while the leader has yet to read the second.
	unanswered := l.unanswered.Items()
	for i := range unanswered {
		if c := &unanswered[i]; c.parcel != nil {
			c.parcel.abandon()
			c.parcel = nil
		}
	}
	for _, t := range l.taps {
		l.restate(t)
	}
	l.unsentWaits = nil
	for _, id := range slices.Sorted(maps.Keys(l.waits)) {
		l.unsentWaits = append(l.unsentWaits, l.waits[id].CapacityWait)
	}
}

// nextRequest numbers what the window has room for and returns all that the leader has not been sent.
func (l *Session) nextRequest() partition.Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.waiting.Len() > 0 && l.bytes < partition.Window && l.unanswered.Len() < maxUnanswered {
		lane := l.waiting.Pop()
		next := lane.queue.Pop()
		l.unanswered.Push(next)
		if l.bytes += len(next.data); lane.queue.Len() > 0 {
			l.waiting.Push(lane)
		}
	}
	request := partition.Request{First: l.confirmed + uint64(l.sent) + 1, Confirmed: l.confirmed, Version: l.version}
	if unsent := l.unanswered.Items()[l.sent:]; len(unsent) > 0 {
		request.Commands = make([][]byte, len(unsent))
		for i, c := range unsent {
			request.Commands[i] = c.data
		}
	}
	l.sent = l.unanswered.Len()
	for _, t := range l.restated {
		t.restated = false
		request.Credits = append(request.Credits, partition.ConsumerPosition{Consumer: t.consumer, Position: t.limit})
	}
	l.restated = l.restated[:0]
	request.Waits, l.unsentWaits = l.unsentWaits, nil
	return request
}

// crowded reports whether several commands are under way.
func (l *Session) crowded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unanswered.Len() >= 4
}

// answer hands out the results of the commands up to e.Sequence.
func (l *Session) answer(e partition.Event) error {
	l.mu.Lock()
	if e.Sequence <= l.confirmed {
		l.mu.Unlock()
		return nil
	}
	if e.Sequence-l.confirmed > uint64(l.unanswered.Len()) {
		l.mu.Unlock()
		return errors.New("the leader answered a command that was never sent")
	}
	n := int(e.Sequence - l.confirmed)
	l.answered = append(l.answered[:0], l.unanswered.Items()[:n]...)
	answered := l.answered
	l.unanswered.Drop(n)
	l.confirmed, l.sent = e.Sequence, max(l.sent-n, 0)
	for _, c := range answered {
		if l.bytes -= len(c.data); c.parcel != nil {
			c.parcel.leave()
		}
	}
	if l.waiting.Len() > 0 {
		l.wakeSender()
	}
	l.beginRally(answered)
	l.mu.Unlock()

	for i, c := range answered {
		switch {
		case c.done == nil:
		case i == n-1:
			c.done(e.Result)
		default:
			c.done(state.Result{})
		}
	}
	clear(answered)
	return nil
}

func (l *Session) wakeSender() {
	if l.rally.awaited > 0 {
		return
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// SetClusterVersion passes the committed cluster version on to the leader, with the next request.
func (l *Session) SetClusterVersion(v format.Version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.version = v
}
