package conn

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/session"
)

// fixture is one connection over a pipe. It is also that connection's Handler and Session.
// The handler treats each byte as a request, and leaves it to the test to reply.
type fixture struct {
	*Conn
	t      *testing.T
	server *Server[*fixture]
	client net.Conn
	log    transcript.Buffer
	ended  chan struct{}

	wanted       atomic.Bool  // the answer of Session.ReserveWanted
	reserveTakes atomic.Int64 // how long Session.Reserve waits

	mu       sync.Mutex
	writes   [][]byte
	reports  []int  // the arguments of Session.Written
	accepted int    // the deliveries that were acknowledged
	outcome  string // how the session was ended
}

// recorder notes each write, and can close half of a pipe.
type recorder struct {
	net.Conn
	f *fixture
}

func (r recorder) Write(data []byte) (int, error) {
	r.f.mu.Lock()
	r.f.writes = append(r.f.writes, data)
	r.f.mu.Unlock()
	return r.Conn.Write(data)
}

func (r recorder) CloseWrite() error {
	_, err := r.Conn.Write([]byte("|"))
	return err
}

type fakeSession struct{ *fixture }

func (s fakeSession) Written(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reports = append(s.reports, size)
}

func (s fakeSession) Settle(settlement session.Settlement, _ session.Done) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accepted += len(settlement.Tags)
}

func (s fakeSession) Evict()   { s.finish("evicted") }
func (s fakeSession) Abandon() { s.finish("abandoned") }

func (s fakeSession) finish(how string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outcome == "" {
		s.outcome = how
	}
}

// Serve takes the first byte as the login. A digit is the number of seconds for which the client may be silent.
func (f *fixture) Serve() error {
	request := make([]byte, 1)
	if _, err := f.Read(request); err != nil {
		return err
	}
	f.CountInLimit(false)
	f.LoggedIn(fakeSession{f}, time.Duration(request[0]-'0')*time.Second)
	for {
		if _, err := f.Read(request); err != nil {
			return err
		}
		if request[0] == largeRequest {
			if err := f.readLarge(); err != nil {
				return err
			}
		}
		if !f.Accept(0) {
			return ErrClosing
		}
		if err := f.FinishRequest(); err != nil {
			return err
		}
	}
}

// run runs a test in a bubble, whose clock moves only when every goroutine is blocked.
func run(t *testing.T, options Options, login string, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, ended: make(chan struct{})}
		options.Logger = hclog.New(&hclog.LoggerOptions{Output: &f.log})
		options.Limit, options.MaxBacklog, options.CloseTimeout = session.NewConnectionLimit(1, hclog.NewNullLogger()), 100, 2*time.Second
		f.server = NewServer(options, func(c *Conn) *fixture { f.Conn = c; return f })
		var theirs net.Conn
		f.client, theirs = net.Pipe()
		go func() {
			defer close(f.ended)
			f.server.Serve(recorder{theirs, f}, auth.Peer{})
		}()
		if login != "" {
			_, _ = f.client.Write([]byte(login))
		}
		synctest.Wait()
		test(f)
		f.client.Close()
		f.server.Close(func(f *fixture) { f.End(io.EOF) })
		if options.Limit.Full() {
			t.Error("the connection still counts in the limit")
		}
	})
}

func text(s string) Encoder { return func(b *Batch) { b.Data = append(b.Data, s...) } }

func (f *fixture) request(count int) {
	f.t.Helper()
	if _, err := f.client.Write(make([]byte, count)); err != nil {
		f.t.Fatal(err)
	}
	synctest.Wait()
}

// expect reads want, which must have arrived after exactly wait.
func (f *fixture) expect(want string, wait time.Duration) {
	f.t.Helper()
	got, start := make([]byte, len(want)), time.Now()
	if _, err := io.ReadFull(f.client, got); err != nil || string(got) != want || time.Since(start) != wait {
		f.t.Fatalf("read %.40q after %v (%v), want %.40q after %v", got, time.Since(start), err, want, wait)
	}
	synctest.Wait()
}

func (f *fixture) endsAfter(wait time.Duration, outcome, logged string) {
	f.t.Helper()
	start := time.Now()
	if <-f.ended; time.Since(start) != wait || f.outcome != outcome {
		f.t.Errorf("the session was %q after %v, want %q after %v", f.outcome, time.Since(start), outcome, wait)
	}
	if log := f.log.String(); !strings.Contains(log, logged) || logged == "" && log != "" {
		f.t.Errorf("logged %q, want %q", log, logged)
	}
}

func TestSmallFramesShareAWriteAndLargeBodiesAreNotCopied(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		f.Send(text("first"))
		synctest.Wait() // the writer is now blocked, so the rest gathers in one batch
		small, large := []byte("small"), bytes.Repeat([]byte("L"), LargeBody)
		for _, body := range [][]byte{small, small, large, small} {
			f.Deliver(10, func(b *Batch) { b.AppendBody(body) })
		}
		f.Deliver(2, func(b *Batch) {
			b.Defer(func(t Transport) error { return t.WriteFrame([]byte("<"), []byte("late"), []byte(">")) })
		})
		f.expect("firstsmallsmall"+string(large)+"small<late>", 0)
		if len(f.writes) != 7 || &f.writes[2][0] != &large[0] || !slices.Equal(f.reports, []int{42}) {
			f.t.Errorf("%d writes, and the session was told %v", len(f.writes), f.reports)
		}
	})
}

func TestAutoAckWaitsForTheWrite(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		f.Deliver(1, func(b *Batch) {
			b.Data, b.AutoAck = append(b.Data, "message"...), append(b.AutoAck, session.Tag{Number: 1})
		})
		if f.expect("mess", 0); f.accepted != 0 {
			f.t.Error("a message was acknowledged when half of it had been written")
		}
		if f.expect("age", 0); f.accepted != 1 {
			f.t.Errorf("%d messages were acknowledged, want 1", f.accepted)
		}
	})
}

func TestQueueingAllocatesNothing(t *testing.T) {
	q := Queue{memory: memory.New(memory.Config{}).Holder(memory.Connections), options: &Options{MaxBacklog: 100}, next: &Batch{Data: make([]byte, 0, 1<<10)}}
	body := []byte("x")
	if allocations := testing.AllocsPerRun(100, func() {
		q.Accept(0)
		q.Reply(0, func(b *Batch) { b.AppendBody(body) })
		q.Deliver(1, func(b *Batch) { b.AppendBody(body) })
		q.replies.Store(0)
		_ = q.AwaitCapacity(t.Context())
	}); allocations > 0 {
		t.Errorf("%v allocations for each request", allocations)
	}
}

func TestPendingRepliesComeBeforeTheClosingFrame(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		f.request(1)
		f.Dismiss(text("bye"), time.Minute)
		f.Close(text("not the first"), time.Hour)
		if f.request(1); f.Pending() != 1 {
			f.t.Errorf("%d requests are pending, though only one came before Close", f.Pending())
		}
		f.Reply(0, text("reply,"))
		f.Send(text("too late"))
		f.expect("reply,bye|", 0)
		f.endsAfter(2*time.Second, "evicted", "")
	})
}

func TestEarliestEndOfGraceCounts(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		f.request(1)
		f.Close(text("bye"), time.Minute)
		f.Close(nil, 5*time.Second)
		f.expect("bye|", 5*time.Second)
		f.client.Close()
		f.endsAfter(0, "abandoned", "")
	})
}

func TestCloseNowReplacesTheClosingFrame(t *testing.T) {
	run(t, Options{EndSessionFirst: true}, "0", func(f *fixture) {
		f.request(1)
		f.Close(text("bye"), time.Minute)
		f.CloseNow(text("error"))
		if synctest.Wait(); f.outcome == "" {
			f.t.Error("the closing frame is being written while the session lasts")
		}
		f.expect("error|", 0)
	})
}

func TestAddUnusedGrace(t *testing.T) {
	run(t, Options{AddUnusedGrace: true}, "0", func(f *fixture) {
		f.Dismiss(text("never read"), time.Second)
		f.endsAfter(3*time.Second, "evicted", "")
	})
}

func TestLoginHasADeadline(t *testing.T) {
	run(t, Options{}, "", func(f *fixture) { f.endsAfter(10*time.Second, "", "no login within 10s") })
}

func TestHeartbeats(t *testing.T) {
	run(t, Options{}, "3", func(f *fixture) {
		f.SendHeartbeats(2*time.Second, "beat")
		for range 10 { // which outlasts the login deadline
			f.expect("beat", 2*time.Second)
			f.request(1)
		}
		f.endsAfter(3*time.Second, "abandoned", "no heart-beat for 3s")
	})
}

func TestStalledClientIsClosedAndSlowOneIsNot(t *testing.T) {
	run(t, Options{StallTimeout: 32 * time.Second}, "0", func(f *fixture) {
		f.Deliver(1, func(b *Batch) { b.AppendBody(make([]byte, 4*maxWriteSize)) })
		for range 3 {
			time.Sleep(31 * time.Second)
			f.expect(string(make([]byte, maxWriteSize)), 0)
		}
		f.endsAfter(33*time.Second, "abandoned", "stopped reading for 32s")
		if !slices.Equal(f.reports, []int{0, 0, 0}) {
			f.t.Errorf("the session was told %v, want three reports of progress", f.reports)
		}
	})
}

func TestUnwrittenRepliesStopTheReaderAndBrowsedMessagesDoNot(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		long := strings.Repeat("x", 101)
		f.SendBrowsed(text(long))
		browser := make(chan error, 1)
		go func() { browser <- f.AwaitBrowseCapacity(f.Context()) }()
		f.request(2)
		f.Reply(0, text(long))
		go func() { _, _ = f.client.Write(make([]byte, 3)) }()
		if synctest.Wait(); f.Pending() != 2 || len(browser) > 0 {
			f.t.Fatalf("%d requests are pending, want 2, and a browser that waits", f.Pending())
		}
		if f.expect(long+long, 0); f.Pending() != 4 || <-browser != nil {
			f.t.Errorf("%d requests are pending once all is written, want 4", f.Pending())
		}
	})
}

func TestWaitsEndWithTheirConditionOrTheConnection(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		results := make(chan error, 1)
		check := func(wait func() error, release func(), want error) {
			f.t.Helper()
			go func() { results <- wait() }()
			if synctest.Wait(); len(results) > 0 {
				f.t.Fatal("it did not wait")
			}
			release()
			if err := <-results; !errors.Is(err, want) {
				f.t.Errorf("got %v, want %v", err, want)
			}
		}
		f.request(2)
		check(func() error { return f.AwaitOthersAnswered(f.Context()) }, func() { f.Reply(0, text("a")) }, nil)
		check(func() error { return f.AwaitWritten(f.Context()) }, func() { f.expect("a", 0) }, nil)
		f.Accept(101)
		check(func() error { return f.AwaitCapacity(f.Context()) }, func() { f.Reply(101, nil) }, nil)
		f.Send(text("b"))
		check(func() error { return f.AwaitWritten(f.Context()) }, func() { f.End(errors.New("a fault")) }, ErrClosing)
		f.endsAfter(0, "abandoned", "a fault")
	})
}

func TestServerCloseDrainsAndRefusesNewConnections(t *testing.T) {
	run(t, Options{}, "0", func(f *fixture) {
		var checks []bool
		changed := make(chan struct{}, 1)
		changed <- struct{}{}
		f.server.Watch(func(periodic bool) <-chan struct{} { checks = append(checks, periodic); return changed })
		f.Go(func() { <-f.Context().Done() })
		f.request(1)
		time.Sleep(4 * time.Second)
		synctest.Wait()

		start := time.Now()
		f.server.Close(func(f *fixture) { f.Dismiss(text("never read"), DrainTimeout) })
		if took := time.Since(start); took != DrainTimeout+2*time.Second || len(f.server.All()) > 0 {
			f.t.Errorf("Close took %v, and left %d connections", took, len(f.server.All()))
		}
		if len(checks) < 3 || !slices.Equal(checks[:3], []bool{false, false, true}) {
			f.t.Errorf("the checks were periodic: %v", checks)
		}
		ours, theirs := net.Pipe()
		f.server.Serve(theirs, auth.Peer{})
		if _, err := ours.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			f.t.Errorf("a connection after Close got %v", err)
		}
	})
}
