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
	// heartbeat is the longest that an attached node says nothing.
	heartbeat = 500 * time.Millisecond
	// silenceLimit is how long a remote leader may say nothing. A node hears
	// of a new leader much sooner, from Raft or from seekLeader.
	silenceLimit = 6 * heartbeat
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

// follow stays attached to whichever node leads.
func (l *Session) follow(ctx context.Context) {
	retry, patience := firstRetry, seekTimeout
	for ctx.Err() == nil {
		node, elected, moved := l.localLeader()
		// A replica that was removed, or is yet to be added, hears from no leader, so it cannot be waited for.
		if node == "" {
			node = l.seekUntil(ctx, patience, elected, moved)
			// A replica here is all but sure to hear of a leader. Were every link to dial
			// each second meanwhile, the handshakes could keep a busy host from electing one.
			if patience = min(2*patience, longestSeek); elected == nil {
				patience = seekTimeout
			}
		}
		if node != "" {
			attached, err := l.converse(ctx, node)
			l.config.Logger.Debug("not attached to a leader", "tried", node, "error", err)
			if errors.Is(err, partition.ErrSessionLost) {
				l.config.Logger.Warn("this node's session expired; its clients must reconnect")
				l.reset(err)
			}
			if attached {
				retry, patience = firstRetry, seekTimeout
			}
		}
		select {
		case <-ctx.Done():
		case <-elected:
			retry = firstRetry
		case <-moved:
			retry = firstRetry
		case <-time.After(retry):
			retry = min(2*retry, lastRetry)
		}
	}
}

// seekUntil asks the other replicas who leads, until this node's own has news.
func (l *Session) seekUntil(ctx context.Context, patience time.Duration, elected, moved <-chan struct{}) string {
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
	return l.seekLeader(ctx, "", patience)
}

// localLeader returns the leader that this node's replica knows of, if there is
// one. The channels close when the leader changes, and when the replica does.
func (l *Session) localLeader() (node string, elected, moved <-chan struct{}) {
	local, moved := l.config.Local()
	if local != nil {
		node, elected = local.Group().Leader()
	}
	return meta.ParseReplicaID(node).Node, elected, moved
}

// converse attaches to a node and exchanges commands and events until something fails.
func (l *Session) converse(ctx context.Context, node string) (attached bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel(nil)
	workers.Go(func() { l.watchLeader(ctx, node, cancel) })
	workers.Go(func() { l.watchSilence(ctx, node, cancel) })

	s, err := l.attach(ctx, node)
	if err != nil {
		return false, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	l.resume(s.Session())
	l.noSpace.Store(false)
	l.setLeader(node)
	defer l.setLeader("")

	workers.Go(func() { cancel(l.send(ctx, s)) })
	cancel(l.receive(ctx, s))
	return true, context.Cause(ctx)
}

// watchLeader ends a conversation as soon as the local replica knows of another leader.
func (l *Session) watchLeader(ctx context.Context, node string, cancel context.CancelCauseFunc) {
	for {
		leader, elected, moved := l.localLeader()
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

func (l *Session) attach(ctx context.Context, node string) (stream, error) {
	ctx, cancel := context.WithTimeout(ctx, attachTimeout)
	defer cancel()
	if local, _ := l.config.Local(); node == l.config.Node && local != nil {
		s, err := local.Attach(ctx, l.attachment())
		if err != nil {
			return nil, err
		}
		return s, nil
	}
	socket, err := l.config.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	return attachRemote(ctx, socket, l.attachment())
}

func (l *Session) send(ctx context.Context, s stream) error {
	interval := min(heartbeat, s.Lease()/4)
	tick := clock.Next(interval)
	for due := true; ; {
		if request := l.nextRequest(); due || len(request.Commands)+len(request.Credits)+len(request.Waits) > 0 {
			if err := s.Submit(request); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.wake:
			if due = false; l.crowded() {
				// Other connections' commands are probably ready too, and should share the request.
				runtime.Gosched()
			}
		case <-tick:
			due, tick = true, clock.Next(interval)
		}
	}
}

func (l *Session) receive(ctx context.Context, s stream) error {
	var events []partition.Event
	for {
		var err error
		if events, err = s.Next(ctx, events[:0]); err != nil {
			return err
		}
		l.hear()
		for i := range events {
			switch e := &events[i]; e.Kind {
			case partition.ResultEvent:
				if err := l.answer(*e); err != nil {
					return err
				}
			case partition.NoSpaceEvent, partition.SpaceEvent:
				l.noSpace.Store(e.Kind == partition.NoSpaceEvent)
			case partition.CapacityEvent:
				l.announceCapacity(e.Sequence)
			default:
				l.deliver(*e)
			}
		}
		clear(events)
	}
}

// Browse asks the leader for a page, and tries again through elections until ctx ends.
func (l *Session) Browse(ctx context.Context, q partition.Query) (partition.Page, error) {
	for {
		l.mu.Lock()
		node, changed := l.leader, l.changed
		l.mu.Unlock()
		if node != "" {
			if page, err := l.browseAt(ctx, node, q); err == nil {
				return page, nil
			}
		}
		select {
		case <-ctx.Done():
			return partition.Page{}, context.Cause(ctx)
		case <-changed:
		case <-time.After(lastRetry):
		}
	}
}

func (l *Session) browseAt(ctx context.Context, node string, q partition.Query) (partition.Page, error) {
	if local, _ := l.config.Local(); node == l.config.Node && local != nil {
		return local.Browse(q)
	}
	socket, err := l.config.Dial(ctx, node)
	if err != nil {
		return partition.Page{}, err
	}
	return browseRemote(ctx, socket, q)
}
