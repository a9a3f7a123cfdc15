package route

import (
	"context"
	"sync"
	"time"

	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// suspectAfter is how long a leader may be silent before the node asks whether another leads.
	suspectAfter = heartbeat + heartbeat/5
	// findTimeout is how long it waits for an answer before it dials again.
	findTimeout = time.Second + heartbeat
	// maxFindTimeout is how long a replica keeps that question open.
	maxFindTimeout = 24 * time.Second
)

// findLeader asks all replicas but one to answer as soon as they lead, and returns the first that does, or "".
// It is a long poll. So a node without a replica learns the result of an election at once, and a dead replica delays nothing.
func (s *Session) findLeader(ctx context.Context, except string, timeout time.Duration) string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var (
		askers sync.WaitGroup
		first  sync.Once
		leader string
	)
	for _, node := range s.config.Replicas() {
		if node == except || node == s.config.Node {
			continue
		}
		askers.Go(func() {
			if s.awaitLeading(ctx, node) == nil {
				first.Do(func() { leader = node })
				cancel()
			}
		})
	}
	askers.Wait()
	return leader
}

// awaitLeading returns nil once a node says that it leads.
func (s *Session) awaitLeading(ctx context.Context, node string) error {
	socket, err := s.config.Dial(ctx, node)
	if err != nil {
		return err
	}
	f := newFramer(socket)
	defer f.Close()
	defer context.AfterFunc(ctx, f.Close)()
	_, err = f.ask(frameFindLeader, frameLeading, maxFindTimeout, noPayload)
	return err
}

func noPayload(dst []byte) []byte { return dst }

func serveFindLeader(p *partition.Partition, f *framer) error {
	// The other node sends nothing more, so this read ends only when it closes the connection or the time is up.
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _, _ = f.read(maxFindTimeout)
	}()
	defer func() {
		f.Close()
		<-gone
	}()
	for {
		_, changed := p.Group().Leader()
		if p.Group().Leading() != nil {
			return f.write(frameLeading, noPayload)
		}
		select {
		case <-changed:
		case <-gone:
			return nil
		}
	}
}

// watchHeartbeats ends the stream to a remote leader that has gone silent, once another node is found to lead.
func (s *Session) watchHeartbeats(ctx context.Context, node string, cancel context.CancelCauseFunc) {
	s.noteContact()
	for wait := suspectAfter; node != s.config.Node; {
		if !clock.Sleep(ctx, wait) {
			return
		}
		if wait = suspectAfter - s.sinceContact(); wait > 0 {
			continue
		}
		if s.findLeader(ctx, node, findTimeout) != "" {
			cancel(errLeaderChanged)
			return
		}
		wait = lastRetry
	}
}

// origin is where Session.lastContact counts from, so that it uses the monotonic clock.
var origin = time.Now()

func (s *Session) noteContact() { s.lastContact.Store(int64(time.Since(origin))) }

func (s *Session) sinceContact() time.Duration {
	return time.Since(origin) - time.Duration(s.lastContact.Load())
}
