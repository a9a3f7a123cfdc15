package consensus

import (
	"slices"
	"testing"
	"testing/synctest"
)

func (n *node) change(change Change, node string) error {
	return n.awaitTerm().ChangeMembers(n.cluster.t.Context(), n.Status().ConfigurationIndex, change, node)
}

func TestReplicaIsMovedStepByStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _, c := startTrio(t, steady)
		a.propose("1")
		must(t, a.change(AddNonvoter, "d"))
		wantError(t, a.change(Promote, "d"), ErrNotCaughtUp)

		d := a.cluster.add("d").start()
		d.awaitItems("1")
		must(t, a.change(Promote, "d"))
		c.kill()
		must(t, a.change(Remove, "c"))
		if a.change(Remove, "a") == nil {
			t.Fatal("the leader removed itself")
		}
		must(t, a.Transfer(t.Context(), "d"))
		d.propose("2")
		if s := d.Status(); !slices.Equal(s.Voters, []string{"a", "b", "d"}) || s.Nonvoters != nil {
			t.Fatalf("status is %+v", s)
		}
	})
}

func TestChangeOnAnOldConfigurationIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		term := a.awaitTerm()
		old := a.Status().ConfigurationIndex
		must(t, a.change(AddNonvoter, "b"))
		for _, basis := range []uint64{0, old} {
			wantError(t, term.ChangeMembers(t.Context(), basis, AddNonvoter, "c"), ErrMembersChanged)
		}

		current := a.Status().ConfigurationIndex
		must(t, a.Snapshot(t.Context(), 0))
		a.kill()
		if got := a.start().Status().ConfigurationIndex; got != current || current <= old || old != 1 {
			t.Fatalf("the index went from %d to %d, and was restored as %d", old, current, got)
		}
	})
}

func TestBarrierDoesNotCountNonvoters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		a.cluster.add("d").start()
		must(t, a.change(AddNonvoter, "d"))
		term := a.awaitTerm()
		b.kill()
		c.kill()
		if term.Barrier(t.Context()) == nil {
			t.Fatal("a leader and a non-voter passed for a majority")
		}
	})
}

func TestRemovalDuringAPartitionLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		a.propose("before")
		term, basis := a.awaitTerm(), a.Status().ConfigurationIndex
		a.cluster.isolate("a")

		// The minority cannot shrink the group until it is a majority itself.
		for _, node := range []string{"b", "c"} {
			if term.ChangeMembers(t.Context(), basis, Remove, node) == nil {
				t.Fatalf("a removed %s on its own", node)
			}
		}
		if result(t, proposing(t, term, "lost")) == nil {
			t.Fatal("a confirmed an entry on its own")
		}

		leader, _ := awaitLeader(b, c)
		must(t, leader.change(Remove, "a"))
		leader.propose("during")
		a.cluster.heal("a")
		leader, _ = awaitLeader(b, c)
		leader.propose("after")
		b.awaitItems("before", "during", "after")
		c.awaitItems("before", "during", "after")
	})
}
