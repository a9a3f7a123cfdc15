package route

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// heartbeat is the longest time between an attached node's requests. The leader answers those.
	heartbeat = 500 * time.Millisecond
	// readTimeout is how long a connection may be silent. A node usually learns of a new leader much sooner, from
	// its own replica or from findLeader.
	readTimeout = 6 * heartbeat
	// attachTimeout covers a dial and one commit.
	attachTimeout = 5 * time.Second

	firstRetry, lastRetry = 2 * time.Millisecond, 200 * time.Millisecond
)

var errLeaderChanged = errors.New("another node leads now")

// stream is a partition.Stream, here or at the far end of a socket.
type stream interface {
	Session() state.SessionID
	Lease() time.Duration
	Submit(partition.Request) error
	Next(ctx context.Context, events []partition.Event) ([]partition.Event, error)
	Close()
}

// run keeps the session attached to whichever node leads.
func (s *Session) run(ctx context.Context) {
	retry, search := clock.Backoff(firstRetry, lastRetry), clock.Backoff(findTimeout, maxFindTimeout)
	for ctx.Err() == nil {
		node, elected, moved := s.localLeader()
		// The other replicas are asked even if there is one here: it may have been removed, or not be added yet.
		if node == "" {
			node = s.findLeaderUntil(ctx, search.NextBackOff(), elected, moved)
			// But a replica here will almost surely hear of the leader, so the others are dialled less and less
			// often. The TLS handshakes of all sessions could otherwise keep a busy host from electing one.
			if elected == nil {
				search.Reset()
			}
		}
		if node != "" {
			attached, err := s.runStream(ctx, node)
			s.config.Logger.Debug("not attached to a leader", "tried", node, "error", err)
			if errors.Is(err, partition.ErrSessionLost) {
				s.config.Logger.Warn("this node's session expired; its clients must reconnect")
				s.reset(err)
			}
			if attached {
				retry.Reset()
				search.Reset()
			}
		}
		select {
		case <-ctx.Done():
		case <-elected:
			retry.Reset()
		case <-moved:
			retry.Reset()
		case <-time.After(retry.NextBackOff()):
		}
	}
}

// findLeaderUntil is findLeader, but gives up as soon as one of localLeader's channels closes.
func (s *Session) findLeaderUntil(ctx context.Context, timeout time.Duration, elected, moved <-chan struct{}) string {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		select {
		case <-elected:
		case <-moved:
		case <-ctx.Done():
		}
		cancel()
	})
	return s.findLeader(ctx, "", timeout)
}

// localLeader returns the leader that this node's replica knows of, if there is
// one. The channels close when the leader changes, and when the replica does.
func (s *Session) localLeader() (node string, elected, moved <-chan struct{}) {
	local, moved := s.config.Local()
	if local != nil {
		node, elected = local.Group().Leader()
	}
	return meta.ParseReplicaID(node).Node, elected, moved
}

// runStream attaches to a node and exchanges commands and events until something fails.
func (s *Session) runStream(ctx context.Context, node string) (attached bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel(nil)
	workers.Go(func() { s.watchLeader(ctx, node, cancel) })
	workers.Go(func() { s.watchHeartbeats(ctx, node, cancel) })

	st, err := s.attach(ctx, node)
	if err != nil {
		return false, err
	}
	defer st.Close()
	defer context.AfterFunc(ctx, st.Close)()
	s.resume(st.Session())
	s.noSpace.Store(false)
	s.fetcher.Store(newFetcher(ctx, s.config, node, st.Session()))
	s.setLeader(node)
	defer s.setLeader("")

	workers.Go(func() { cancel(s.send(ctx, st)) })
	cancel(s.receive(ctx, st))
	return true, context.Cause(ctx)
}

// watchLeader ends the stream as soon as the local replica knows of another leader.
func (s *Session) watchLeader(ctx context.Context, node string, cancel context.CancelCauseFunc) {
	for {
		leader, elected, moved := s.localLeader()
		if leader != "" && leader != node {
			cancel(errLeaderChanged)
			return
		}
		select {
		case <-elected:
		case <-moved:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Session) attach(ctx context.Context, node string) (stream, error) {
	ctx, cancel := context.WithTimeout(ctx, attachTimeout)
	defer cancel()
	if local, _ := s.config.Local(); node == s.config.Node && local != nil {
		st, err := local.Attach(ctx, s.attachment())
		if err != nil {
			return nil, err
		}
		return st, nil
	}
	socket, err := s.config.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	return attachRemote(ctx, socket, s.attachment())
}

// send is the sender: it submits a request whenever there is something to say, and at least once per heartbeat.
func (s *Session) send(ctx context.Context, st stream) error {
	interval := min(heartbeat, st.Lease()/4)
	tick := clock.Next(interval)
	for due := true; ; {
		if request := s.nextRequest(); due || len(request.Commands)+len(request.Credits)+len(request.Waits) > 0 {
			if err := st.Submit(request); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.wake:
			if due = false; s.crowded() {
				// Other connections' commands are probably ready too, and should share the request.
				runtime.Gosched()
			}
		case <-tick:
			due, tick = true, clock.Next(interval)
		}
	}
}

// receive is the receiver: it hands out the stream's events.
func (s *Session) receive(ctx context.Context, st stream) error {
	var events []partition.Event
	for {
		var err error
		if events, err = st.Next(ctx, events); err != nil {
			return err
		}
		s.noteContact()
		for i := range events {
			switch e := &events[i]; e.Kind {
			case partition.ResultEvent:
				if err := s.answer(*e); err != nil {
					return err
				}
			case partition.NoSpaceEvent, partition.SpaceEvent:
				s.noSpace.Store(e.Kind == partition.NoSpaceEvent)
			case partition.CapacityEvent:
				s.announceCapacity(e.Sequence)
			default:
				s.deliver(*e)
			}
		}
		clear(events)
	}
}
