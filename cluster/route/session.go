package route

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/groupcommit"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// maxUnanswered bounds the numbered commands, as partition.Window bounds their bytes.
const maxUnanswered = 32768

// ErrClosed is why channels are lost when the node shuts down.
var ErrClosed = errors.New("the node is shutting down")

// Config describes a node's session with one partition.
type Config struct {
	Node string
	// Local returns this node's replica, or nil while it has none, and a channel
	// that closes when the answer may have changed. Local itself may be nil.
	Local func() (*partition.Partition, <-chan struct{})
	// Replicas returns the nodes that may lead.
	Replicas func() []string
	// Dial connects to another node, which hands its end to Serve.
	Dial func(ctx context.Context, node string) (net.Conn, error)
	// Memory is the node's budget. Nil means one of the default size.
	Memory *memory.Budget
	Logger hclog.Logger
}

// Session is a node's session with a partition. Its methods are safe for concurrent use.
type Session struct {
	config      Config
	stop        context.CancelFunc
	running     sync.WaitGroup
	wake        chan struct{} // the sender has work
	noSpace     atomic.Bool   // the leader last said that a disk is low
	lastContact atomic.Int64  // when the leader last sent anything; see origin
	resets      atomic.Uint64
	fetcher     atomic.Pointer[fetcher] // of the latest attachment
	// answered is the receiver's buffer for the commands whose results it is handing out.
	answered []command

	mu      sync.Mutex
	leader  string // empty while not attached
	version format.Version
	changed watch.Signal // when leader changes
	closed  bool

	session    state.SessionID
	lastHandle uint64
	channels   map[*Channel]struct{}
	waiting    fifo.Queue[*Channel] // those with commands that have no sequence number yet, in turn

	// unanswered are the commands numbered from confirmed+1. The first sent of them have gone to the present leader.
	unanswered fifo.Queue[command]
	confirmed  uint64
	sent       int
	bytes      int

	linger      groupcommit.RequestLinger
	lingerTimer *time.Timer

	listeners    map[uint64]*listener
	creditUnsent []*listener // those whose credit has changed since the last request

	waits       map[uint64]capacityWait
	unsentWaits []partition.CapacityWait
}

// command is an encoded command and where its result goes.
type command struct {
	data    []byte
	slab    *sendSlab // holds data, if it is to be reused after the result
	channel *Channel
	done    func(state.Result)
	hint    state.BatchHint
	// These matter while its channel is paced.
	precedence state.Precedence
	released   bool
}

// Open starts the session. It finds the leader in the background.
func Open(c Config) *Session {
	c.Memory = c.Memory.OrDefault()
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	if c.Local == nil {
		c.Local = func() (*partition.Partition, <-chan struct{}) { return nil, nil }
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Session{
		config: c, stop: stop, wake: make(chan struct{}, 1),
		channels: map[*Channel]struct{}{}, listeners: map[uint64]*listener{}, waits: map[uint64]capacityWait{},
	}
	s.running.Go(func() { s.run(ctx) })
	return s
}

// Close stops the session. Its channels are lost.
func (s *Session) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.stop()
	s.running.Wait()
	s.reset(ErrClosed)
}

// Attached reports whether a leader with a quorum is taking commands. The channel closes at the next change.
func (s *Session) Attached() (attached bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader != "", s.changed.Next()
}

// ReplicaCurrent reports whether this node's replica, if it has one, has applied all that was committed before
// the session began.
func (s *Session) ReplicaCurrent() bool {
	s.mu.Lock()
	session := s.session
	s.mu.Unlock()
	local, _ := s.config.Local()
	return local == nil || local.HasSession(session)
}

// Generation grows each time that the session expires and starts anew.
func (s *Session) Generation() uint64 { return s.resets.Load() }

// Leader returns the node that the session is attached to, or "".
func (s *Session) Leader() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader
}

func (s *Session) setLeader(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader = node
	s.changed.Notify()
}

// reset forgets the session and all that depended on it.
func (s *Session) reset(cause error) {
	s.resets.Add(1)
	s.mu.Lock()
	channels := s.channels
	for ch := range channels {
		ch.closed, ch.queue, ch.pacing = true, fifo.Queue[command]{}, nil
	}
	s.session, s.channels, s.waiting = 0, map[*Channel]struct{}{}, fifo.Queue[*Channel]{}
	s.unanswered, s.confirmed, s.sent, s.bytes = fifo.Queue[command]{}, 0, 0, 0
	s.listeners, s.creditUnsent = map[uint64]*listener{}, nil
	s.waits, s.unsentWaits = map[uint64]capacityWait{}, nil
	s.endLinger()
	s.mu.Unlock()
	for ch := range channels {
		ch.lost(cause)
	}
}

func (s *Session) attachment() partition.Attachment {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := partition.Attachment{Node: s.config.Node, Session: s.session, Confirmed: s.confirmed}
	for id, l := range s.listeners {
		a.Received = append(a.Received, partition.ConsumerPosition{Consumer: id, Position: l.received})
	}
	return a
}

// resume prepares to repeat all unanswered commands, credit and capacity waits to a leader that has just
// accepted the session.
func (s *Session) resume(session state.SessionID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session, s.sent = session, 0
	// The slabs of repeated commands are never reused, and are left to the garbage collector. The result may come
	// from the first copy of a command while the leader has yet to read the second.
	unanswered := s.unanswered.Items()
	for i := range unanswered {
		if c := &unanswered[i]; c.slab != nil {
			detachSlab(c.slab)
			c.slab = nil
		}
	}
	for _, l := range s.listeners {
		s.queueCredit(l)
	}
	s.unsentWaits = nil
	for _, id := range slices.Sorted(maps.Keys(s.waits)) {
		s.unsentWaits = append(s.unsentWaits, s.waits[id].CapacityWait)
	}
}

// nextRequest numbers as many commands as fit in the window, and returns all that the leader has not been sent.
func (s *Session) nextRequest() partition.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.waiting.Len() > 0 && s.bytes < partition.Window && s.unanswered.Len() < maxUnanswered {
		ch := s.waiting.Pop()
		next := ch.queue.Pop()
		s.unanswered.Push(next)
		if s.bytes += len(next.data); ch.queue.Len() > 0 {
			s.waiting.Push(ch)
		}
	}
	request := partition.Request{First: s.confirmed + uint64(s.sent) + 1, Confirmed: s.confirmed, Version: s.version}
	if unsent := s.unanswered.Items()[s.sent:]; len(unsent) > 0 {
		request.Commands = make([][]byte, len(unsent))
		for i, c := range unsent {
			request.Commands[i] = c.data
		}
	}
	s.sent = s.unanswered.Len()
	for _, l := range s.creditUnsent {
		l.creditUnsent = false
		request.Credits = append(request.Credits, partition.ConsumerPosition{Consumer: l.consumer, Position: l.limit, Drain: l.drain})
	}
	s.creditUnsent = s.creditUnsent[:0]
	request.Waits, s.unsentWaits = s.unsentWaits, nil
	return request
}

// crowded reports whether several commands are under way.
func (s *Session) crowded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unanswered.Len() >= 4
}

// answer hands out the results of the commands up to e.Sequence.
func (s *Session) answer(e partition.Event) error {
	s.mu.Lock()
	if e.Sequence <= s.confirmed {
		s.mu.Unlock()
		return nil
	}
	if e.Sequence-s.confirmed > uint64(s.unanswered.Len()) {
		s.mu.Unlock()
		return errors.New("the leader answered a command that was never sent")
	}
	n := int(e.Sequence - s.confirmed)
	s.answered = append(s.answered[:0], s.unanswered.Items()[:n]...)
	answered := s.answered
	s.unanswered.Drop(n)
	s.confirmed, s.sent = e.Sequence, max(s.sent-n, 0)
	var batch groupcommit.Batch
	for i := range answered {
		c := &answered[i]
		var result state.Result
		if i == n-1 {
			result = e.Result
		}
		batch.Add(c.hint, len(c.data))
		s.bytes -= len(c.data)
		c.channel.unanswered--
		if (c.channel.pacing != nil || result.Status == state.Postponed) && c.channel.takeBack(*c, result) {
			c.done = nil
		} else if c.slab != nil {
			releaseSlab(c.slab)
		}
	}
	if s.waiting.Len() > 0 {
		s.wakeSender()
	}
	s.startLinger(batch)
	s.mu.Unlock()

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

func (s *Session) wakeSender() {
	if !s.linger.Active() {
		watch.Wake(s.wake)
	}
}

// SetClusterVersion passes the committed cluster version on to the leader, with the next request.
func (s *Session) SetClusterVersion(v format.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = v
}
