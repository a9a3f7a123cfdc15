package backup

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage"
)

func TestBackupHoldsWhatIsLasting(t *testing.T) {
	if got := fmt.Sprintf("%q", unpacked(t, smallBackup(t))); got != `[["order 0" "order 1"] ["headline"]]` {
		t.Errorf("got %s", got)
	}
}

func TestBodiesOutlastTheirMessagesUntilTheBackupEnds(t *testing.T) {
	r := newRig(t, 1)
	g := r.groups[1]
	subscribe := func(consumer uint64) {
		r.run(1, &state.Subscribe{Consumer: consumer, Subscription: state.Subscription{Topic: news.Name, Key: "k", Durable: true}})
		r.run(1, &state.CloseConsumer{Consumer: consumer})
	}
	subscribe(1)
	var want []string
	for i := range 20 {
		want = append(want, strings.Repeat(fmt.Sprint(i), 500))
		r.send(1, news, want[i])
	}
	cut := r.capture()
	last := cut.Contents.Partitions[0].Index
	peek, err := g.partition.Capture(last)
	must(t, err)
	peek.Bodies.Close()
	oldest := storage.Ref(peek.State.DistinctRefs()[0])

	r.run(1, &state.Unsubscribe{Key: "k"})
	subscribe(2)
	wait.For(t, "the log has moved past the cut", func() bool {
		r.send(1, news, strings.Repeat("later", 500))
		first, _ := g.store.Log.FirstIndex()
		return first > last+20
	})
	must(t, g.store.Reclaim())
	if got := unpacked(t, written(t, cut)); !slices.Equal(got[0], want) {
		t.Errorf("the backup has %d messages, or other ones; want the first %d", len(got[0]), len(want))
	}
	wait.For(t, "the bodies are freed", func() bool {
		_, err := g.store.ReadBody(oldest)
		return errors.Is(err, storage.ErrBodyGone)
	})
}

func TestBackupThatDiesLeavesNothingHeld(t *testing.T) {
	r := newRig(t, 1)
	for _, silently := range []bool{false, true} {
		l := &leader{group: 1}
		wait.For(t, "the partition is held", func() bool {
			must(t, l.connect(t.Context(), r))
			err := l.call(askReady, timeout)
			if err == nil {
				err = l.call(askHold, timeout)
			}
			return err == nil
		})
		if !silently {
			l.conn.Close()
		}
		r.send(1, orders, "goes through")
		if err := l.call(askRelease, timeout); err == nil {
			t.Error("the hold was confirmed although a send went through")
		}
	}
}

// lateRelease lets a send through before it passes on the request to release.
type lateRelease struct {
	net.Conn
	send func()
}

func (c lateRelease) Write(p []byte) (int, error) {
	if bytes.HasSuffix(p, []byte(askRelease)) {
		c.send()
	}
	return c.Conn.Write(p)
}

func TestCaptureStartsOverIfAHoldLapses(t *testing.T) {
	r := newRig(t, 2)
	var delayed atomic.Bool
	r.meddle = func(group uint32, conn net.Conn) net.Conn {
		return lateRelease{conn, func() {
			if group == 2 && !delayed.Swap(true) {
				r.send(2, orders, "after the lapse")
			}
		}}
	}
	if got := unpacked(t, written(t, r.capture())); len(got[1]) != 1 {
		t.Errorf("got %q, which is the cut that lapsed", got)
	}
}

func TestLeaderThatStopsEndsTheStreamWithTheReason(t *testing.T) {
	r := newRig(t, 2)
	r.send(2, orders, "unreachable")
	var second net.Conn
	r.meddle = func(group uint32, conn net.Conn) net.Conn {
		if group == 2 {
			second = conn
		}
		return conn
	}
	cut := r.capture()
	second.Close()
	var out bytes.Buffer
	if cut.Write(t.Context(), &out) == nil {
		t.Fatal("the backup succeeded")
	}
	if _, err := Scan(&out, nil); err == nil || !strings.Contains(err.Error(), "given up: partition 2") {
		t.Errorf("its reader is told: %v", err)
	}
}
