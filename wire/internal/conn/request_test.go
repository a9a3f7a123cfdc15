package conn

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/session"
)

// largeRequest is the first byte of a request of largeSize more.
const largeRequest, largeSize = 'L', 12 << 20

func (fakeSession) Attach(session.Socket)       {}
func (fakeSession) Admit(context.Context) error { return nil }
func (s fakeSession) ReserveWanted() bool       { return s.wanted.Load() }

func (s fakeSession) Reserve(message.Destination, int) error {
	time.Sleep(time.Duration(s.reserveTakes.Load()))
	return nil
}

func (f *fixture) readLarge() error {
	if err := f.Reserve(message.Destination{}, largeSize); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, f, largeSize)
	return err
}

func TestAClientMustFillTheMemoryThatOthersWant(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond    int
		wanted, kept bool
	}{
		"stopped":                 {0, true, false},
		"trickling":               {1000, true, false},
		"slow and steady":         {200 << 10, true, true},
		"trickling, harming none": {1000, false, true},
	} {
		run(t, Options{}, "0", func(f *fixture) {
			f.wanted.Store(c.wanted)
			_, err := f.client.Write([]byte{largeRequest})
			for second := 0; second < 30 && err == nil; second++ {
				time.Sleep(time.Second)
				_, err = f.client.Write(make([]byte, c.perSecond))
			}
			synctest.Wait()
			if closed := strings.Contains(f.log.String(), "others wait for its memory"); closed == c.kept {
				t.Errorf("%s: the log has %q", name, f.log.String())
			}
		})
	}
}

// The client has promised a heartbeat in every second, and cannot send one while it is not read.
func TestAWaitForMemoryIsNotTheClientsSilence(t *testing.T) {
	run(t, Options{}, "1", func(f *fixture) {
		f.wanted.Store(true)
		f.reserveTakes.Store(int64(time.Hour))
		if _, err := f.client.Write(append([]byte{largeRequest}, make([]byte, largeSize)...)); err != nil {
			t.Fatal(err)
		}
		if synctest.Wait(); f.Context().Err() != nil {
			t.Fatal(context.Cause(f.Context()))
		}
	})
}

func TestUnwrittenRepliesAreBoundedByTheNodesMemory(t *testing.T) {
	budget := memory.New(memory.Config{})
	run(t, Options{Memory: budget}, "0", func(f *fixture) {
		f.options.MaxBacklog = 1 << 20
		f.Send(text(strings.Repeat("x", 2*shortBacklog)))
		if err := f.AwaitCapacity(t.Context()); err != nil || budget.Used(memory.Connections) == 0 {
			t.Fatalf("%v, and %d bytes are counted", err, budget.Used(memory.Connections))
		}
		others, size := budget.Holder(memory.Connections), int(budget.Free(memory.Connections))
		others.Force(size)
		defer others.Release(size)
		waited := make(chan error, 1)
		go func() { waited <- f.AwaitCapacity(f.Context()) }()
		if synctest.Wait(); len(waited) > 0 {
			t.Fatal("the reader goes on")
		}
		if _, err := io.CopyN(io.Discard, f.client, 2*shortBacklog); err != nil || <-waited != nil {
			t.Fatal("the reader did not go on")
		}
		f.Send(text(strings.Repeat("x", 2*shortBacklog)))
	})
	if left := budget.Used(memory.Connections); left != 0 {
		t.Fatalf("%d bytes are still counted", left)
	}
}

// exhaust takes all the memory that connections can have, that of small holders too.
func exhaust(budget *memory.Budget) (release func()) {
	var holders []*memory.Holder
	for budget.Free(memory.Connections) > 0 {
		holders = append(holders, budget.Holder(memory.Connections))
		holders[len(holders)-1].Force(memory.Small)
	}
	return func() {
		for _, h := range holders {
			h.Release(h.Held())
		}
	}
}

// The request stands for receipts that wait for a full queue, and so are never written.
func TestAReaderGoesOnWhenOthersReleaseMemory(t *testing.T) {
	budget := memory.New(memory.Config{})
	run(t, Options{Memory: budget}, "0", func(f *fixture) {
		f.options.MaxBacklog = 1 << 20
		f.Accept(2 * shortBacklog)
		release, waited := exhaust(budget), make(chan error, 1)
		go func() { waited <- f.AwaitCapacity(f.Context()) }()
		if synctest.Wait(); len(waited) > 0 {
			t.Error("the reader did not wait")
		}
		release()
		if synctest.Wait(); len(waited) == 0 {
			t.Error("the reader still waits")
		}
	})
}

func TestFewRequestsRunWithoutMemory(t *testing.T) {
	budget := memory.New(memory.Config{})
	run(t, Options{Memory: budget}, "0", func(f *fixture) {
		release, finish := exhaust(budget), make(chan struct{})
		defer close(finish)
		var started atomic.Int64
		go func() {
			for range 100 {
				f.GoRequest(func() { started.Add(1); <-finish })
			}
		}()
		expect := func(want int64) {
			if synctest.Wait(); started.Load() != want {
				t.Errorf("%d have started, want %d", started.Load(), want)
			}
		}
		expect(1)
		finish <- struct{}{}
		expect(3) // a holder may be a step ahead of the budget
		release()
		expect(100)
	})
}

func TestAStalledBrowserIsClosedOnlyIfOthersWait(t *testing.T) {
	for name, c := range map[string]struct{ reads, othersWait, closed bool }{
		"stalled": {false, true, true}, "stalled, harming none": {false, false, false}, "slow": {true, true, false},
	} {
		budget := memory.New(memory.Config{})
		run(t, Options{Memory: budget}, "0", func(f *fixture) {
			if c.othersWait {
				budget.Holder(memory.Queries).Force(int(budget.Cap(memory.Queries)))
				go func() { _ = budget.Holder(memory.Queries).Acquire(f.Context(), 1<<20) }()
			}
			f.SendBrowsed(text(strings.Repeat("x", 10*maxWriteSize)))
			go func() { _ = f.AwaitBrowsed(f.Context()) }()
			for range 5 {
				if time.Sleep(browseStallTimeout - time.Second); c.reads {
					_, _ = io.CopyN(io.Discard, f.client, maxWriteSize)
				}
			}
			if cause := context.Cause(f.Context()); errors.Is(cause, errBrowserStalled) != c.closed {
				t.Errorf("%s: the connection's end is %v", name, cause)
			}
		})
	}
}
