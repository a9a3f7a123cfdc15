package conn

import (
	"context"
	"io"
	"strings"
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
