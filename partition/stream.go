package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// MaxCommandSize bounds one encoded command.
	MaxCommandSize = 1 << 20
	// Window is how many bytes of commands a node may have unanswered, give or take one command.
	Window = 4 << 20
)

var (
	errReplaced     = errors.New("the node attached again")
	errStreamClosed = errors.New("the stream was closed")
)

// Request is what a node sends on its stream. An empty one just renews its lease.
type Request struct {
	// Commands are encoded, and numbered from First. The leader keeps the slices. It does not
	// read one after it has reported its result, unless that command has been submitted more than once.
	First    uint64
	Commands [][]byte
	// Confirmed is the last command whose result the node has.
	Confirmed uint64
	// Credits say, in absolute terms, up to where each consumer wants deliveries.
	Credits []ConsumerPosition
	// Waits are the waits for capacity that have begun or been cancelled since the last request.
	Waits []CapacityWait
	// Version is the committed cluster version, as far as the node knows. Its commands need none higher.
	Version format.Version
}

// EventKind tells events apart.
type EventKind uint8

// The kinds of event.
const (
	// ResultEvent gives the result of the command Sequence. All commands since the last ResultEvent had an empty OK result.
	ResultEvent EventKind = iota + 1
	// DeliveryEvent gives a message that Consumer now holds.
	DeliveryEvent
	// PositionEvent says that Consumer's deliveries up to Position have all been reported, or have ended.
	PositionEvent
	// NoSpaceEvent says that sends are being refused for want of disk space, and SpaceEvent that this is over.
	NoSpaceEvent
	SpaceEvent
	// CapacityEvent answers the CapacityWait whose ID is Sequence.
	CapacityEvent
	// StuckEvent asks the node to end Consumer, unless that has accepted a message in the last Sequence milliseconds.
	StuckEvent
	// DrainedEvent answers Consumer's drain number Sequence: it has been sent all that was available, and has no credit now.
	DrainedEvent
)

// Event is something that the log did to a node's session.
type Event struct {
	Kind     EventKind
	Sequence uint64
	Result   state.Result

	Consumer uint64
	Position state.Position
	// Deliveries is 1 for a message that no application can have seen.
	Deliveries uint32
	Suspicion  state.Suspicion
	Body       BodyRef
	// Data is the stored message, or nil if the node must fetch it. It is read-only and never reused.
	Data []byte
	// Repeats, if not zero, says how many events earlier in this batch the same Body and Data are.
	Repeats int
}

// Stream connects one node session to the leader, for as long as both last.
// Submit and Next may run at the same time, each from one goroutine.
type Stream struct {
	leader  *Leader
	session state.SessionID
	ready   chan struct{}
	decoder state.Decoder // Submit's own

	// Guarded by the partition's mutex.
	pending []Event // all but deliveries, so the node's window bounds them
	unsent  unsentDeliveries
	unread  int // see AddUnread
	queued  int // bytes of commands in the leader's inbox
	err     error

	batch deliveryBatch // Next's own
}

// Session returns the session's ID, for the next Attachment.
func (s *Stream) Session() state.SessionID { return s.session }

// Lease returns how long the session survives without a Submit.
func (s *Stream) Lease() time.Duration { return s.leader.config.SessionLease }

// sanitize replaces each command that the replicas could not decode with a rejection, and returns the size of all.
func (s *Stream) sanitize(request *Request) (size int, err error) {
	config := s.leader.config
	if request.Version = max(request.Version, format.V2); request.Version > format.Latest {
		return 0, fmt.Errorf("the cluster has version %d, and this release supports only up to %d", request.Version, format.Latest)
	}
	for i, command := range request.Commands {
		if len(command) > MaxCommandSize {
			return 0, fmt.Errorf("refused a command of %d bytes; the limit is %d", len(command), MaxCommandSize)
		}
		if request.Commands[i], err = s.decoder.Sanitize(command, request.Version); err != nil {
			config.Logger.Error("rejected a node's command, and ended the connection that it came from", "error", err)
		}
		size += len(request.Commands[i])
	}
	return size, nil
}

// Submit queues commands for the next round, updates credit and renews the lease. It never waits for the log.
func (s *Stream) Submit(request Request) error {
	size, err := s.sanitize(&request)
	if err != nil {
		return err
	}
	l := s.leader
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	// The limit is twice the window: after an election a node resends commands whose results it may get meanwhile.
	if s.queued += size; s.queued > 2*(Window+MaxCommandSize) {
		return errors.New("the node sent more than its window")
	}
	l.version = max(l.version, request.Version)
	l.silentTicks[s.session] = 0
	l.sizer.Add(size)
	if len(request.Commands) > 0 {
		l.inbox = append(l.inbox, commandRun{stream: s, first: request.First, confirmed: request.Confirmed, commands: request.Commands})
	}
	for _, command := range request.Commands {
		l.linger.Add(command)
	}
	for _, credit := range request.Credits {
		consumer := state.ConsumerKey{Session: s.session, ID: credit.Consumer}
		l.dispatcher.setCredit(consumer, credit.Position)
		l.dispatcher.setDrain(consumer, credit.Drain)
	}
	for _, w := range request.Waits {
		l.capacityWaits.update(s, w)
	}
	if len(request.Waits) > 0 {
		l.capacityWaits.announce(l.state)
	}
	if (len(l.inbox) > 0 || l.dispatcher.hasWork()) && l.linger.Ready() {
		watch.Wake(l.wake)
	}
	return nil
}

// Next waits for events, and replaces the contents of events with a batch of them: all results that are due, and
// then a bounded number of deliveries. After an error the node must attach again.
func (s *Stream) Next(ctx context.Context, events []Event) ([]Event, error) {
	s.batch.count(0)
	for events = events[:0]; ; {
		var err error
		if events, err = s.take(events); err != nil {
			return nil, err
		} else if len(events) > 0 {
			return events, s.readBodies(events)
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// take appends the next batch, without its bodies. It reports the stream's end only once no result is left.
func (s *Stream) take(events []Event) ([]Event, error) {
	s.leader.mu.Lock()
	defer s.leader.mu.Unlock()
	events = append(events, s.pending...)
	clear(s.pending)
	s.pending = s.pending[:0]
	if s.err != nil && len(events) == 0 {
		return nil, s.err
	} else if s.err == nil && s.unread < maxUnread {
		events = s.takeDeliveries(events)
	}
	return events, nil
}

// AddUnread counts the deliveries that are on their way to the node, in units of BatchBytes. While there are too
// many, Next returns no more, because results would have to wait behind them in the network's buffers.
func (s *Stream) AddUnread(units int) {
	s.leader.mu.Lock()
	defer s.leader.mu.Unlock()
	if s.unread += units; units < 0 {
		watch.Wake(s.ready)
	}
}

// Close stops deliveries to the node. Its session lives on until its lease expires.
func (s *Stream) Close() {
	s.leader.mu.Lock()
	defer s.leader.mu.Unlock()
	s.end(errStreamClosed)
	s.batch.close()
}

func (s *Stream) end(cause error) {
	if s.err != nil {
		return
	}
	s.err = cause
	delete(s.leader.streams, s.session)
	s.leader.capacityWaits.removeStream(s)
	for consumer := range s.leader.dispatcher.receivers {
		if consumer.Session == s.session {
			s.leader.dispatcher.dropReceiver(consumer)
		}
	}
	watch.Wake(s.ready)
}

func (s *Stream) push(e Event) {
	if s.pending = append(s.pending, e); len(s.pending) == 1 {
		watch.Wake(s.ready)
	}
}

func (s *Stream) pushResult(sequence uint64, result state.Result) {
	if n := len(s.pending); n > 0 && s.pending[n-1].Kind == ResultEvent && s.pending[n-1].Result.Plain() {
		s.pending[n-1].Sequence, s.pending[n-1].Result = sequence, result
		return
	}
	s.push(Event{Kind: ResultEvent, Sequence: sequence, Result: result})
}

// pushDelivery notes that a consumer has a new delivery.
func (s *Stream) pushDelivery(consumer uint64, h state.Unacked, cold bool) {
	if s.unsent.add(consumer, cursor{sent: h.Number - 1, cold: cold}) {
		watch.Wake(s.ready)
	}
}
