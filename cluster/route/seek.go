package route

import (
	"context"
	"sync"
	"time"

	"github.com/quoratemq/quorate/partition"
)

const (
	// doubtAfter is how long a leader may say nothing before the node asks whether another leads.
	doubtAfter = heartbeat + heartbeat/5
	// seekTimeout is how long it waits for an answer before it dials again.
	seekTimeout = time.Second + heartbeat
	// longestSeek is how long a replica holds that question.
	longestSeek = 24 * time.Second
)

// seekLeader asks all replicas but one to speak up as soon as they lead, and
// returns the first that does, or "". A node without a replica thus hears of an
// election as it ends, and waits on no replica that is silent.
func (l *Session) seekLeader(ctx context.Context, except string, patience time.Duration) string {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var (
		askers sync.WaitGroup
		first  sync.Once
		leader string
	)
	for _, node := range l.config.Replicas() {
		if node == except || node == l.config.Node {
			continue
		}
		askers.Go(func() {
			if l.comesToLead(ctx, node) {
				first.Do(func() { leader = node })
				cancel()
			}
		})
	}
	askers.Wait()
	return leader
}

func (l *Session) comesToLead(ctx context.Context, node string) bool {
	socket, err := l.config.Dial(ctx, node)
	if err != nil {
		return false
	}
	s := &remoteStream{framer: newFramer(socket)}
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	if err = s.write(frameSeek, noPayload); err == nil {
		_, err = s.expect(frameLeading, longestSeek)
	}
	return err == nil
}

func noPayload(dst []byte) []byte { return dst }

func serveSeek(p *partition.Partition, f *framer) error {
	// The asker says nothing more, so a read ends only with its patience or the socket.
	over := make(chan struct{})
	go func() {
		defer close(over)
		_, _, _ = f.read(longestSeek)
	}()
	defer func() {
		_ = f.socket.Close()
		<-over
	}()
	for {
		_, changed := p.Group().Leader()
		if p.Group().Status().Leading {
			return f.write(frameLeading, noPayload)
		}
		select {
		case <-changed:
		case <-over:
			return nil
		}
	}
}

// watchSilence ends a conversation with a remote leader that has gone quiet, once another node leads.
func (l *Session) watchSilence(ctx context.Context, node string, cancel context.CancelCauseFunc) {
	l.hear()
	for wait := doubtAfter; node != l.config.Node; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if wait = doubtAfter - l.silence(); wait > 0 {
			continue
		}
		if l.seekLeader(ctx, node, seekTimeout) != "" {
			cancel(errLeaderChanged)
			return
		}
		wait = lastRetry
	}
}

// origin anchors Link.heard to the monotonic clock.
var origin = time.Now()

func (l *Session) hear() { l.heard.Store(int64(time.Since(origin))) }

func (l *Session) silence() time.Duration { return time.Since(origin) - time.Duration(l.heard.Load()) }
