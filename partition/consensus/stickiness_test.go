package consensus

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/watch"
)

// startFollowerWithoutTimer starts a follower of a in term 5, with entries up to 3, and with
// a raft that does not look at its leader's silence by itself.
func startFollowerWithoutTimer(t *testing.T, name string) *node {
	n := newCluster(t, brisk, "a", "b", "c").nodes[name].start()
	must(t, n.instance.Load().reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = never, never }))
	n.cluster.script("a", func(*conn, *message) *message { return nil }) // frozen, not dead
	n.accept(appendOf(5, 1, 1, 0, "1", "2"))
	return n
}

func TestLeaderStickinessEndsAfterAnElectionTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollowerWithoutTimer(t, "b")
		candidate := func(k kind, index uint64) *message {
			return &message{kind: k, from: "c", term: 6, index: index, logTerm: 5}
		}
		began := time.Now()
		b.accept(appendOf(5, 3, 5, 0))
		wait.For(t, "b grants a pre-vote", func() bool { return b.ask(candidate(kindPreVote, 3)).ok })
		if waited := time.Since(began); waited < brisk {
			t.Errorf("b gave up its leader after %v", waited)
		}
		if b.ask(candidate(kindPreVote, 2)).ok {
			t.Error("b granted a pre-vote to a shorter log")
		}
		if s := b.Status(); s.Leader != "a" || s.Term != 5 {
			t.Errorf("pre-votes left b with the leader %q in term %d", s.Leader, s.Term)
		}
		b.accept(candidate(kindVote, 3))
		if b.ask(&message{kind: kindVote, from: "a", term: 6, index: 3, logTerm: 5}).ok {
			t.Error("b voted twice in one term")
		}
	})
}

func TestFollowersCampaignInTurnWhenTheLeaderIsOverdue(t *testing.T) {
	timers := timersFor(brisk)
	for turn, names := range [][2]string{{"b", "c"}, {"c", "b"}} {
		runInFakeTime(t, names[0], func(t *testing.T) {
			n := startFollowerWithoutTimer(t, names[0])
			asked := make(chan time.Time, 1)
			n.cluster.script(names[1], func(_ *conn, request *message) *message {
				if request.kind == kindPreVote && request.term == 6 {
					watch.Offer(asked, time.Now())
				}
				return &message{kind: kindReply, term: 5}
			})
			began := time.Now()
			n.accept(&message{kind: kindHeartbeat, from: "a", term: 5})
			wait.For(t, "the other is asked", func() bool { return len(asked) > 0 })
			if waited := (<-asked).Sub(began); waited < timers.overdue+time.Duration(turn)*timers.stagger {
				t.Errorf("it campaigned after %v", waited)
			}
			if term := n.Status().Term; term != 5 {
				t.Errorf("a refused pre-vote took it to term %d", term)
			}
		})
	}
}

func TestAppendsAfterTheLastHeartbeatOnlyPutOffThePreVote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollowerWithoutTimer(t, "b")
		began := time.Now()
		b.accept(&message{kind: kindHeartbeat, from: "a", term: 5})
		wait.For(t, "the heartbeat is long overdue", func() bool {
			b.accept(appendOf(5, 3, 5, 0))
			return time.Since(began) > 2*timersFor(brisk).overdue
		})
		wait.For(t, "b gives up its leader", func() bool { return b.Status().Leader == "" })
	})
}

func TestSlowDiskIsNotTakenForASilentLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollowerWithoutTimer(t, "b")
		in := b.instance.Load()
		b.disk.appends.hang()
		peerConn := b.connect()
		stored := background(func() error {
			_, err := peerConn.exchange(appendOf(5, 3, 5, 0, "3"), timeout)
			return err
		})
		wait.For(t, "raft waits for the disk", b.disk.appends.reached)
		wait.For(t, "the leader seems silent", func() bool { _, silent := in.silentLeader(); return silent })

		began := time.Now()
		b.accept(&message{kind: kindHeartbeat, from: "a", term: 5})
		if silence := in.sinceLeaderContact(); silence > time.Since(began) {
			t.Errorf("b counts %v of silence just after a heartbeat", silence)
		}
		b.disk.appends.clear()
		must(t, result(t, stored))
	})
}
