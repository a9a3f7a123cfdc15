package consensus

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// proposeOnAHungLeader returns once both followers have stored an entry that the leader is still writing.
func proposeOnAHungLeader(t *testing.T) (leader *node, followers []*node, call <-chan error) {
	t.Helper()
	a, b, c := startTrio(t, steady)
	a.propose("1")
	term, last := a.awaitTerm(), a.instance.Load().raft.LastIndex()
	followers = []*node{b, c}
	for _, follower := range followers {
		p := a.instance.Load().transport.peer(follower.name)
		wait.For(t, "a follower has the whole log", func() bool { return p.status(term.number).Match == last })
	}
	a.disk.appends.hang()
	call = proposing(t, term, "2")
	for _, follower := range followers {
		wait.For(t, "a follower has stored the entry", func() bool { return follower.instance.Load().raft.LastIndex() == last+1 })
	}
	return a, followers, call
}

func TestFollowersSyncWhileTheLeaderDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, followers, call := proposeOnAHungLeader(t)
		select {
		case err := <-call:
			t.Fatalf("the proposal ended before the leader's own sync: %v", err)
		default:
		}
		// Were the entry sent again, raft could not commit it now.
		for _, follower := range followers {
			p := leader.instance.Load().transport.peer(follower.name)
			wait.For(t, "the answer is in", func() bool { return len(p.sending) == 0 })
		}
		leader.cluster.isolate(leader.name)
		leader.disk.appends.clear()
		must(t, result(t, call))
		leader.awaitItems("1", "2")
	})
}

func TestEntryThatOnlyFollowersStoredIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, followers, call := proposeOnAHungLeader(t)
		leader.disk.appends.endWith(errors.New("bad disk"))
		wantError(t, result(t, call), ErrUnknown)
		leader.kill()
		leader.disk.appends.clear()

		successor, _ := awaitLeader(followers...)
		successor.propose("3")
		leader.start()
		leader.awaitItems("1", "2", "3")
	})
}
