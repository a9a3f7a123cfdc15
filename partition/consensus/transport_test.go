package consensus

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestOnlyTheMainLoopChangesTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		term := a.awaitTerm()
		a.disk.appends.hang()
		call := proposing(t, term, "1")
		wait.For(t, "the main loop is busy", a.disk.appends.reached)

		c := a.connect()
		_, err := c.exchange(&message{kind: kindHeartbeat, from: "b", term: term.number + 1}, brisk)
		if got := a.Status().Term; got != term.number || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the term became %d in the middle of a write for term %d (%v)", got, term.number, err)
		}
		a.disk.appends.clear()
		reply, err := c.receiveReply(timeout)
		if err != nil || reply.term != term.number+1 {
			t.Fatalf("got %+v, %v", reply, err)
		}
		if err := result(t, call); err != nil {
			wantError(t, err, ErrUnknown)
		}
	})
}

func TestSlowFollowerStillAnswersHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.disk.appends.hang()
		must(t, b.connect().send(appendOf(2, 1, 1, 0, "1"), timeout))
		wait.For(t, "the main loop is busy", b.disk.appends.reached)
		for range 5 {
			b.accept(&message{kind: kindHeartbeat, from: "a", term: 2})
		}
	})
}

func TestAnsweredHeartbeatsReachRaft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.accept(&message{kind: kindHeartbeat, from: "a", term: 1})
		wait.For(t, "b knows its leader", func() bool { return b.Status().Leader == "a" })
	})
}

// sendToB makes a request of the node's transport, as raft would.
func (n *node) sendToB(m *message) (*raft.AppendEntriesRequest, error) {
	req := m.command().(*raft.AppendEntriesRequest)
	return req, n.instance.Load().transport.AppendEntries("b", "b", req, &raft.AppendEntriesResponse{})
}

func TestTrimmedAppendCommitsOnlyWhatItCarries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.accept(appendOf(2, 1, 1, 0, "1", "stale", "stale"))
		sender := startLoner(b.cluster, "a")

		large := strings.Repeat("x", MaxEntrySize)
		m := appendOf(3, 1, 1, 4, "1", large, "3")
		m.entries[0].Term = 2
		req, err := sender.sendToB(m)
		must(t, err)
		if len(req.Entries) != 1 || b.instance.Load().raft.CommitIndex() != 2 {
			t.Fatalf("raft was told that %d entries arrived, and b committed up to %d", len(req.Entries), b.instance.Load().raft.CommitIndex())
		}
	})
}

func TestStalePooledConnectionIsRedialled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		sender := startLoner(b.cluster, "a")
		for range 2 {
			_, err := sender.sendToB(&message{kind: kindHeartbeat, term: 1})
			must(t, err)
			b.kill()
			b.start()
		}
	})
}

func TestAppendIsHeldUntilThePeerReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, brisk, "a").nodes["a"].start()
		a.cluster.add("b")
		must(t, a.change(AddNonvoter, "b"))
		term := a.awaitTerm().number
		send := func() error { _, err := a.sendToB(appendOf(term, 1, 1, 1, "1")); return err }
		held := func(call <-chan error) {
			t.Helper()
			select {
			case err := <-call:
				t.Fatalf("raft was given a reason to back off: %v", err)
			case <-time.After(2 * brisk):
			}
		}

		call := background(send)
		held(call)
		a.cluster.script("b", agree)
		must(t, result(t, call))

		a.cluster.unplug("b")
		call = background(send)
		held(call)
		must(t, a.change(Remove, "b"))
		if result(t, call) == nil {
			t.Fatal("an append to a removed peer succeeded")
		}
	})
}

func TestHeartbeatsPassAStuckAppend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, steady, "a").nodes["a"].start()
		var stuck atomic.Bool
		var passed atomic.Int32
		a.cluster.add("b")
		a.cluster.script("b", func(c *conn, request *message) *message {
			if request.kind == kindAppend {
				if stuck.Swap(true) {
					t.Error("a second append was sent before the first was answered")
				}
				return nil
			}
			if stuck.Load() {
				passed.Add(1)
			}
			return agree(c, request)
		})
		must(t, a.change(AddNonvoter, "b"))
		a.propose("1")
		wait.For(t, "heartbeats have passed", func() bool { return passed.Load() >= 3 })
	})
}

func TestMalformedRequestIsAnsweredWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		c := b.connect()
		_, err := c.socket.Write([]byte{wireVersion + 1, 1, 0, 0})
		must(t, err)
		if _, err := c.receiveReply(timeout); err == nil || !strings.Contains(err.Error(), "version 2") {
			t.Fatalf("got %v", err)
		}
		b.accept(appendOf(2, 1, 1, 0, "1"))
	})
}

func TestRepeatedEmptyAppendIsSkippedOnlyWhileHeartbeatsAreAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, never, "a")
		sender := startLoner(all, "s")
		var appends atomic.Int32
		var deposed atomic.Bool
		all.add("b")
		all.script("b", func(_ *conn, request *message) *message {
			if request.kind == kindAppend {
				appends.Add(1)
			}
			return &message{kind: kindReply, term: request.term, ok: !deposed.Load()}
		})
		// arrives reports whether an empty append that follows a heartbeat reaches the peer.
		arrives := func(commit uint64) bool {
			before := appends.Load()
			for _, m := range []*message{{kind: kindHeartbeat, term: 1}, appendOf(1, 5, 1, commit)} {
				_, err := sender.sendToB(m)
				must(t, err)
			}
			return appends.Load() > before
		}
		if !arrives(4) || !arrives(5) {
			t.Fatal("a new commit index was kept from the peer")
		}
		wait.For(t, "a repeat is skipped", func() bool { return !arrives(5) })
		if deposed.Store(true); !arrives(5) {
			t.Fatal("the leader was not allowed to learn that it is deposed")
		}
	})
}
