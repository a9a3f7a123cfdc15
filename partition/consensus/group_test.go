package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestEveryReplicaAppliesTheSameCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		var want []string
		for i := range 3 * batchEntries {
			want = append(want, strings.Repeat(fmt.Sprint(i%10), 1+i*i*200))
		}
		want = append(want, strings.Repeat("x", MaxEntrySize))
		a.propose(want...)
		if !slices.Equal(a.machine.get(), want) {
			t.Fatal("Propose returned before the Machine had applied everything")
		}
		b.awaitItems(want...)
		c.awaitItems(want...)
		if s := b.Status(); s.Leader != "a" || s.Leading || s.Peers != nil || !slices.Equal(s.Voters, []string{"a", "b", "c"}) {
			t.Fatalf("a follower's status is %+v", s)
		}
	})
}

func TestConcurrentProposalsDoNotInterleave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		const callers, length = 8, 2 * batchEntries
		var calls []<-chan error
		for i := range callers {
			calls = append(calls, proposing(t, a.awaitTerm(), slices.Repeat([]string{fmt.Sprint(i)}, length)...))
		}
		for _, call := range calls {
			must(t, result(t, call))
		}
		if got := a.machine.get(); len(got) != callers*length || len(slices.Compact(got)) != callers {
			t.Fatalf("applied %v", got)
		}
	})
}

func TestLeadWaitsForTheReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		a.propose("1", "2")
		a.kill()
		a.machine.applies.hang()
		a.start()
		wait.For(t, "the replay starts", a.machine.applies.reached)
		if s := a.Status(); s.Leader != "a" || s.Leading || a.lead.Load() != nil {
			t.Fatalf("leading before the replay is done: %+v", s)
		}
		a.machine.applies.clear()
		a.awaitTerm()
		if got := a.machine.get(); !slices.Equal(got, []string{"1", "2"}) {
			t.Fatalf("Lead began with %q", got)
		}
	})
}

func TestBadInputIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		term := a.awaitTerm()
		wantError(t, term.Propose(t.Context(), []byte("1"), nil), ErrEntrySize)
		wantError(t, term.Propose(t.Context(), make([]byte, MaxEntrySize+1)), ErrEntrySize)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		wantError(t, term.Propose(cancelled, []byte("2")), ErrNotLeader)
		a.propose("3")
		a.awaitItems("3")

		wantError(t, Bootstrap(a.stores, "a", []string{"a"}), ErrBootstrapped)
		if Bootstrap(a.cluster.add("b").stores, "b", []string{"a"}) == nil {
			t.Error("a node bootstrapped a group that it is not in")
		}
		if _, err := Open(Config{Self: "a"}); err == nil {
			t.Error("a group opened without stores")
		}
	})
}

func TestBootstrapCutShortStillForms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never).add("a")
		a.disk.terms.fail(errors.New("power cut"))
		if Bootstrap(a.stores, "a", []string{"a"}) == nil {
			t.Fatal("Bootstrap hid a failed write")
		}
		a.disk.terms.clear()
		a.start().propose("1")
	})
}

func TestMinorityConfirmsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		term := a.awaitTerm()
		_, changed := a.Leader()
		a.cluster.isolate("a")
		wantError(t, result(t, proposing(t, term, "lost")), ErrUnknown)
		wantError(t, result(t, proposing(t, term, "late")), ErrNotLeader)
		<-changed

		// On its return the old leader rejects appends until its tail is replaced.
		leader, _ := awaitLeader(b, c)
		leader.propose("kept")
		a.cluster.heal("a")
		a.awaitItems("kept")
	})
}

func TestEntryThatOutlastsItsTermIsVoid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		term := a.awaitTerm()
		a.disk.appends.hang()
		logged := proposing(t, term, "logged")
		wait.For(t, "the write starts", a.disk.appends.reached)
		queued := proposing(t, term, "queued")
		wait.For(t, "the second entry is queued", func() bool { return len(term.queued) == 1 })

		term.end()
		wantError(t, result(t, logged), ErrUnknown)
		wantError(t, result(t, queued), ErrNotLeader)
		a.disk.appends.clear()
		a.propose("next")
		a.awaitItems("logged", "next")
	})
}

func TestProposeHonoursItsContextBehindAHungDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		term := a.awaitTerm()
		a.disk.appends.hang()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		call := background(func() error { return term.Propose(ctx, slices.Repeat([][]byte{{1}}, 5*batchEntries)...) })
		wait.For(t, "the queue is full", func() bool { return a.disk.appends.reached() && len(term.queued) == batchEntries })
		cancel()
		err := result(t, call)
		wantError(t, err, ErrUnknown)
		wantError(t, err, context.Canceled)
		a.disk.appends.clear()
		a.propose("next")
	})
}

func TestCloseAnswersEveryProposal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		term := a.awaitTerm()
		a.machine.applies.hang()
		var calls []<-chan error
		for range 40 {
			last := a.Status().LastIndex
			calls = append(calls, proposing(t, term, "x"))
			wait.For(t, "the entry is in the log", func() bool { return a.Status().LastIndex > last })
		}
		closed := background(a.Close)
		for _, call := range calls {
			wantError(t, result(t, call), ErrUnknown)
		}
		a.machine.applies.clear()
		must(t, result(t, closed))
		if n := len(a.machine.get()); n > 1 {
			t.Fatalf("%d entries were applied, though the group stopped during the first", n)
		}
	})
}

func TestStoreFailureStopsOnlyTheGroup(t *testing.T) {
	broken := errors.New("input/output error")
	for name, provoke := range map[string]func(*node) *message{
		"append": func(n *node) *message {
			n.disk.appends.fail(broken)
			return appendOf(2, 2, 2, 3, "2")
		},
		"term": func(n *node) *message {
			n.disk.terms.fail(broken)
			return &message{kind: kindHeartbeat, from: "c", term: 3}
		},
		"read": func(n *node) *message {
			n.disk.reads.fail(broken)
			return appendOf(2, 2, 2, 2)
		},
	} {
		runInFakeTime(t, name, func(t *testing.T) {
			b := startFollower(t)
			b.accept(appendOf(2, 1, 1, 0, "1"))
			if reply, err := b.connect().exchange(provoke(b), timeout); err == nil {
				t.Fatalf("answered %+v after the failure", reply)
			}
			wantError(t, result(t, background(func() error { <-b.Failed(); return b.Err() })), broken)
			wantError(t, b.Snapshot(t.Context(), 0), ErrStopped)
			b.Close()
			if leader, _ := b.Leader(); leader != "" || len(b.machine.get()) > 0 {
				t.Fatalf("the stopped group names leader %q and applied %q", leader, b.machine.get())
			}
		})
	}
}

func TestOpenReportsADamagedLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.accept(appendOf(2, 1, 1, 0, "1", "2"))
		b.kill()
		broken := errors.New("checksum mismatch")
		b.disk.reads.fail(broken)
		_, err := Open(b.config())
		wantError(t, err, broken)

		b.disk.reads.clear()
		must(t, b.disk.DeleteRange(2, 2))
		if _, err := Open(b.config()); err == nil {
			t.Fatal("a log with a hole was opened")
		}
	})
}

func TestLeaderWithAHungDiskGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, 2*brisk)
		term := a.awaitTerm()
		a.disk.appends.hang()
		wantError(t, result(t, proposing(t, term, "stuck")), ErrUnknown)
		leader, _ := awaitLeader(b, c)
		leader.propose("1")
		a.disk.appends.clear()
		a.awaitItems(leader.machine.get()...) // with "stuck", if that reached the followers
	})
}

func TestAbsentPeerCostsTwoLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, 2*steady)
		for _, n := range []*node{a, b, c} {
			if lines := n.logs.lines(); len(lines) > 0 {
				t.Fatalf("%s logged at start-up: %q", n.name, lines)
			}
		}
		c.kill()
		peer := a.instance.Load().transport.peer("c")
		wait.For(t, "several heartbeats are missed", func() bool {
			a.propose("x")
			peer.mu.Lock()
			defer peer.mu.Unlock()
			return peer.missed >= 3
		})
		if p := a.Status().Peers; !p[0].Reachable || p[1].Reachable || p[1].Match >= p[0].Match {
			t.Fatalf("peers are %+v", p)
		}
		c.start().awaitItems(a.machine.get()...)
		wait.For(t, "the return is logged", func() bool { return len(a.logs.lines()) >= 2 })
		lines := a.logs.lines()
		if len(lines) != 2 || !strings.Contains(lines[0], "unreachable") || !strings.Contains(lines[1], "reachable again") {
			t.Fatalf("the leader logged %q", lines)
		}
	})
}

// discard is a Machine that costs nothing.
type discard struct{ list }

func (*discard) Apply(uint64, []byte) {}

func BenchmarkPropose(b *testing.B) {
	for _, size := range []int{100, 512 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCluster(b, 2*steady, "a", "b", "c")
			for _, n := range c.nodes {
				config := n.config()
				config.Machine = &discard{}
				g, err := Open(config)
				must(b, err)
				n.Group = g
				c.listen(n.name, g.Serve)
			}
			c.nodes["a"].Campaign()
			term, entry := c.nodes["a"].awaitTerm(), make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				must(b, term.Propose(b.Context(), entry))
				if i%(32<<20/size) == 0 { // keeps the logs in memory small
					for _, n := range c.nodes {
						must(b, n.Snapshot(b.Context(), 32))
					}
				}
			}
		})
	}
}
