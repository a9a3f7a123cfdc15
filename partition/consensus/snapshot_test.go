package consensus

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestAbsentFollowerCatchesUpFromASnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _, c := startTrio(t, steady)
		c.kill()
		a.propose("1", "2", "3")
		must(t, a.Snapshot(t.Context(), 1))
		if first, _ := a.disk.FirstIndex(); first != a.Status().LastIndex {
			t.Fatalf("the log starts at %d", first)
		}
		a.propose("4")
		c.start().awaitItems("1", "2", "3", "4")
		wait.For(t, "c counts what it applied", func() bool { return c.Status().Applied == a.Status().Applied })
	})
}

func TestSnapshotOverAStaleTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.accept(appendOf(2, 1, 1, 2, "1", "x", "x", "x", "x", "x"))
		b.awaitItems("1")
		b.install(3, 4, "1", "2", "3")
		if last, _ := b.disk.LastIndex(); last != 0 {
			t.Fatalf("the stale tail still runs to %d", last)
		}
		b.accept(appendOf(3, 4, 3, 5, "4"))
		b.awaitItems("1", "2", "3", "4")
	})
}

func TestRepeatedSnapshotKeepsAcknowledgedEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.install(2, 4, "1")
		b.accept(appendOf(2, 4, 2, 0, "2", "3"))
		b.install(2, 4, "1")
		b.accept(appendOf(2, 6, 2, 6))
		b.awaitItems("1", "2", "3")
	})
}

func TestAppendMayStartInTheCompactedLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.install(2, 4, "1", "2", "3")
		b.accept(appendOf(2, 4, 2, 0, "4"))
		b.accept(appendOf(2, 4, 2, 0, "4")) // as after a lost reply
		b.accept(appendOf(2, 2, 2, 6, "2", "3", "4", "5"))
		b.awaitItems("1", "2", "3", "4", "5")
		if b.ask(appendOf(1, 2, 1, 0, "x")).ok || b.ask(appendOf(3, 9, 3, 0, "x")).ok {
			t.Fatal("an append from an old term, or past the end of the log, was accepted")
		}
	})
}

func TestCrashBetweenInstallAndWipe(t *testing.T) {
	for name, tail := range map[string][]string{"short log": {"x"}, "conflicting log": {"x", "x", "x", "x", "x"}} {
		runInFakeTime(t, name, func(t *testing.T) {
			b := startFollower(t)
			b.accept(appendOf(2, 1, 1, 0, tail...))
			b.kill()
			request, body := b.cluster.snapshotOf(3, 4, "1")
			sink, err := b.stores.Snapshots.Create(1, 4, 3, raft.DecodeConfiguration(request.detail), 1, &transport{})
			must(t, err)
			_, err = sink.Write(body)
			must(t, errors.Join(err, sink.Close()))

			b.start()
			if last, _ := b.disk.LastIndex(); last != 0 {
				t.Fatalf("the log still runs to %d", last)
			}
			b.accept(appendOf(3, 4, 3, 5, "2"))
			b.awaitItems("1", "2")
		})
	}
}

func TestFailedRestoreStopsTheGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		broken := errors.New("bad snapshot")
		b.machine.restores.fail(broken)
		request, body := b.cluster.snapshotOf(2, 4, "1")
		c := b.connect()
		must(t, c.send(request, timeout))
		_, err := c.socket.Write(body)
		must(t, err)
		wantError(t, result(t, background(func() error { <-b.Failed(); return b.Err() })), broken)
		b.kill()
		_, err = Open(b.config())
		wantError(t, err, broken)
	})
}

// startLoner starts a node with short time limits that has no configuration,
// and so never campaigns.
func startLoner(c *cluster, name string) *node { return c.add(name).start() }

func TestReceiverAbandonsASnapshotThatStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, minElectionTimeout, "a")
		b := startLoner(all, "b")
		request, body := all.snapshotOf(2, 4, "1")
		c := b.connect()
		must(t, c.send(request, timeout))
		_, err := c.socket.Write(body[:2])
		must(t, err)
		if _, err := c.receiveReply(timeout); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %v, want the receiver to give up", err)
		}
		b.install(2, 5, "1", "2")
		b.awaitItems("1", "2")
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestSenderAbandonsASnapshotThatStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, minElectionTimeout, "a")
		a := all.nodes["a"].start()
		a.propose("1", "2")
		all.add("b")
		all.script("b", func(*conn, *message) *message { <-t.Context().Done(); return nil })
		request, _ := all.snapshotOf(2, 4)
		transport := a.instance.Load().transport
		sent := background(func() error {
			return transport.InstallSnapshot("b", "b", &raft.InstallSnapshotRequest{Term: a.raftTerm.Load() + 1, Size: math.MaxInt64, Configuration: request.detail},
				&raft.InstallSnapshotResponse{}, zeros{})
		})

		sending := func() bool { return transport.peer("b").status(0).Installing }
		wait.For(t, "the snapshot is under way", sending)
		must(t, a.Snapshot(t.Context(), 0))
		if first, _ := a.disk.FirstIndex(); first != 1 && sending() {
			t.Error("the log was compacted under a follower that is catching up")
		}
		wantError(t, result(t, sent), os.ErrDeadlineExceeded)
	})
}

// bodiesFunc is an open snapshot whose bodies a function writes.
type bodiesFunc struct {
	io.ReadCloser
	write func(io.Writer) error
}

func (f bodiesFunc) WriteBodies(w io.Writer, _ uint64) error { return f.write(w) }

func TestDeposedLeaderStopsSendingBodies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, minElectionTimeout, "a")
		a := all.nodes["a"].start()
		a.propose("1")
		all.add("b")
		all.script("b", func(*conn, *message) *message { return &message{kind: kindReply} })
		term, sender := a.raftTerm.Load(), a.instance.Load()
		bodies := bodiesFunc{write: func(w io.Writer) error {
			_, err := w.Write([]byte{0})
			must(t, err)
			_, err = sender.deliver(t.Context(), &raft.AppendEntriesRequest{RPCHeader: (&message{from: "c"}).header(), Term: term + 1}, nil)
			must(t, err)
			_, err = w.Write([]byte{0})
			return err
		}}
		_, err := sender.transport.peer("b").sendSnapshot(&message{kind: kindSnapshot, from: "a", term: term}, &openSnapshot{ReadCloser: bodies})
		wantError(t, err, raft.ErrLeadershipLost)
	})
}

func TestSenderWaitsForASlowRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, minElectionTimeout, "a")
		sender, b := startLoner(all, "s"), startLoner(all, "b")
		b.machine.restores.hang()
		request, body := all.snapshotOf(2, 4, "1")
		sent := background(func() error {
			reply, err := sender.instance.Load().transport.peer("b").sendSnapshot(request, bytes.NewReader(body))
			if err == nil && !reply.ok {
				return io.ErrNoProgress
			}
			return err
		})
		wait.For(t, "the restore starts", b.machine.restores.reached)
		select {
		case err := <-sent:
			t.Fatalf("the sender gave up: %v", err)
		case <-time.After(sender.timers.bulk * 5 / 4):
		}
		b.machine.restores.clear()
		must(t, result(t, sent))
	})
}
