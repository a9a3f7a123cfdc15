package consensus

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/watch"
)

// moveOnWithout has a, b and c become a, c and d while c hears nothing after the given number of the three changes.
func moveOnWithout(t *testing.T, heard int) (a, c, d *node) {
	a, b, c := startTrio(t, steady)
	d = a.cluster.add("d").start()
	for step, change := range []func() error{
		func() error { return a.change(AddNonvoter, "d") },
		func() error {
			wait.For(t, "d has caught up", func() bool { return d.Status().LastIndex == a.Status().LastIndex })
			return a.change(Promote, "d")
		},
		func() error { return a.change(Remove, "b") },
	} {
		if step == heard {
			wait.For(t, "c has caught up", func() bool { return c.Status().LastIndex == a.Status().LastIndex })
			a.cluster.isolate("c")
		}
		must(t, change())
	}
	b.kill()
	return a, c, d
}

func TestVoterThatMissedChangesOfMembersStillVotes(t *testing.T) {
	for heard, name := range []string{"the candidate is a stranger", "the candidate has no vote", "one member too many"} {
		runInFakeTime(t, name, func(t *testing.T) {
			a, c, d := moveOnWithout(t, heard)
			a.propose("1")
			a.kill()
			c.cluster.heal("c")
			d.propose("2")
			c.awaitItems("1", "2")
			if voters := c.Status().Voters; !slices.Equal(voters, []string{"a", "c", "d"}) {
				t.Fatalf("c knows the voters %q", voters)
			}
		})
	}
}

func TestStrangerWithoutANewerLogChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		// Its vote for c leaves b without a leader, and so without leader stickiness.
		b.accept(appendOf(2, 1, 1, 0, "1", "2"))
		b.accept(&message{kind: kindVote, from: "c", term: 3, index: 3, logTerm: 2, urgent: true})
		for _, request := range []message{
			{kind: kindPreVote, index: 2, logTerm: 2},
			{kind: kindVote, index: 2, logTerm: 2},
			{kind: kindVote, index: 9, logTerm: 1, urgent: true},
		} {
			request.from, request.term = "removed", 7
			if reply := b.ask(&request); reply.ok || b.Status().Term != 3 {
				t.Errorf("%+v got %+v, and b is in term %d", request, reply, b.Status().Term)
			}
		}
	})
}

func TestCandidateCannotDeposeALivingLeader(t *testing.T) {
	for name, from := range map[string]string{"a voter": "c", "a stranger": "d"} {
		runInFakeTime(t, name, func(t *testing.T) {
			b := startFollower(t)
			b.accept(appendOf(2, 1, 1, 0, "1"))
			for _, k := range []kind{kindPreVote, kindVote} {
				if reply := b.ask(&message{kind: k, from: from, term: 7, index: 9, logTerm: 6}); reply.ok || b.Status().Term != 2 {
					t.Errorf("kind %d got %+v, and b is in term %d", k, reply, b.Status().Term)
				}
			}
		})
	}
}

func TestLeaderMayDieWhileItRemovesAVoter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		d := a.cluster.add("d").start()
		must(t, a.change(AddNonvoter, "d"))
		a.propose("1")
		d.awaitItems("1")
		must(t, a.change(Promote, "d"))
		last := a.Status().LastIndex
		wait.For(t, "all have caught up", func() bool {
			return b.Status().LastIndex == last && c.Status().LastIndex == last && d.Status().LastIndex == last
		})

		// Only d can hear of its removal, and the two others need its vote.
		a.cluster.isolate("b")
		a.cluster.isolate("c")
		if a.change(Remove, "d") == nil {
			t.Fatal("a removed d without a majority")
		}
		a.kill()
		a.cluster.heal("b")
		a.cluster.heal("c")
		leader, _ := awaitLeader(b, c, d)
		leader.propose("2")
		b.awaitItems("1", "2")
	})
}

func TestNonvoterDoesNotGetAheadInANewTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, never)
		old := a.Status().Term
		first := make(chan *message, 1)
		a.cluster.script("d", func(peerConn *conn, request *message) *message {
			if request.term > old && len(request.entries) > 0 {
				watch.Offer(first, request)
			}
			return agree(peerConn, request)
		})
		defer a.cluster.unplug("d")
		must(t, a.change(AddNonvoter, "d"))
		last := a.Status().LastIndex
		wait.For(t, "all have caught up", func() bool { return b.Status().LastIndex == last && c.Status().LastIndex == last })

		c.disk.appends.hang()
		a.kill()
		wait.For(t, "b's term has reached c's disk", c.disk.appends.reached)
		c.disk.appends.clear()
		b.propose("1")
		wait.For(t, "d is sent the new term's entries", func() bool { return len(first) > 0 })
		if request := <-first; request.commit <= last {
			t.Fatalf("d was sent entry %d when %d was the last committed", request.entries[0].Index, request.commit)
		}
	})
}
