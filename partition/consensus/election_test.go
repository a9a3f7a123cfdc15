package consensus

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/watch"
)

// These tests run with timers that never fire, so only the mechanism under test
// can bring about an election.

func TestDeadLeaderIsReplacedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, never)
		a.propose("1")
		wait.For(t, "b has everything", func() bool { return b.Status().LastIndex == a.Status().LastIndex })
		before := a.Status().Term
		a.kill()
		leader, term := awaitLeader(b, c)
		if leader != b || term.number != before+1 {
			t.Fatalf("%s won term %d; want b to win the first round after term %d", leader.name, term.number, before)
		}
		b.awaitItems("1")
	})
}

func TestSurvivorWithTheLongerLogTakesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, never, "a", "b", "c")
		b, c := all.nodes["b"].start(), all.nodes["c"].start()
		toB, toC := b.connect(), c.connect()
		_, err := toB.exchange(appendOf(2, 1, 1, 0, "1"), timeout)
		must(t, err)
		_, err = toC.exchange(appendOf(2, 1, 1, 0, "1", "2"), timeout)
		must(t, err)

		all.unplug("a")
		toB.close()
		wait.For(t, "c has turned b down", func() bool { return c.Status().Term == 3 })
		toC.close()
		c.awaitTerm()
		c.awaitItems("1", "2")
	})
}

func TestResetAloneStartsNoElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		probed := make(chan error, 1)
		b.cluster.listen("a", func(socket net.Conn) {
			defer socket.Close()
			_, err := socket.Read(make([]byte, 1))
			watch.Offer(probed, err)
		})
		peerConn := b.connect()
		_, err := peerConn.exchange(appendOf(2, 1, 1, 0, "1"), timeout)
		must(t, err)
		peerConn.close()
		if result(t, probed) == nil {
			t.Fatal("b sent a request to its living leader")
		}
		b.accept(appendOf(2, 2, 2, 0, "2"))
	})
}

func TestCampaignCannotDeposeALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		var asked atomic.Int32
		for _, name := range []string{"a", "c"} {
			b.cluster.script(name, func(_ *conn, request *message) *message {
				if request.kind != kindPreVote {
					t.Errorf("got a request of kind %d, want a pre-vote", request.kind)
				}
				asked.Add(1)
				return &message{kind: kindReply, term: 1}
			})
		}
		b.Campaign()
		wait.For(t, "both were asked", func() bool { return asked.Load() == 2 })
		b.accept(&message{kind: kindHeartbeat, from: "a", term: 1})
		b.kill() // before the cleanup makes its leader look dead
	})
}

func TestClosingLeaderHandsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, never)
		a.propose("1")
		must(t, result(t, background(a.Close))) // its port still accepts, as when other groups live on
		leader, _ := awaitLeader(b, c)
		leader.awaitItems("1")
	})
}

func TestTransferLeavesNoProposalInDoubt(t *testing.T) {
	a, b, c := startTrio(t, never)
	term := a.awaitTerm()
	var confirmed atomic.Int32
	var callers []<-chan error
	for range 4 {
		callers = append(callers, background(func() error {
			for {
				if err := term.Propose(term.ctx, []byte("x")); err != nil {
					return err
				}
				confirmed.Add(1)
			}
		}))
	}
	wait.For(t, "proposals flow", func() bool { return confirmed.Load() > 20 })
	must(t, a.Transfer(term.ctx, "c"))
	for _, caller := range callers {
		wantError(t, result(t, caller), ErrNotLeader)
	}
	c.awaitTerm()
	if got := len(c.machine.get()); got != int(confirmed.Load()) {
		t.Fatalf("%d entries were committed, %d confirmed", got, confirmed.Load())
	}
	wantError(t, b.Transfer(t.Context(), "a"), ErrNotLeader)
	if c.Transfer(t.Context(), "stranger") == nil {
		t.Fatal("the lead went to a stranger")
	}
}

func TestTransfersToAHungPeerLeaveTheGroupWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _, c := startTrio(t, steady)
		term := a.awaitTerm()
		c.disk.appends.hang()
		a.propose("1")
		for range 2 {
			wantError(t, result(t, background(func() error { return a.Transfer(context.Background(), "c") })), ErrNotCaughtUp)
		}
		must(t, result(t, proposing(t, term, "2")))
	})
}

func TestLeadRunsAgainAfterAFailedTransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _, c := startTrio(t, steady)
		first := a.awaitTerm()
		c.disk.terms.hang() // c accepts TimeoutNow, but cannot start its election
		wantError(t, a.Transfer(t.Context(), "c"), ErrUnknown)
		wantError(t, first.Barrier(t.Context()), ErrNotLeader)
		if second := a.awaitTerm(); second == first || second.number != first.number {
			t.Fatalf("term %d was followed by term %d", first.number, second.number)
		}
		a.propose("1")
	})
}

func TestLateTimeoutNowIsDeclined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.accept(&message{kind: kindHeartbeat, from: "c", term: 3})
		if b.ask(&message{kind: kindTimeoutNow, from: "a", term: 2}).ok {
			t.Fatal("b campaigned on the word of a deposed leader")
		}
	})
}
