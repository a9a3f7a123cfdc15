package consensus

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldKeepsProposalsWaitingUntilReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, _ := startTrio(t, steady)
		_, err := b.Hold(t.Context(), timeout)
		wantError(t, err, ErrNotLeader)

		a.propose("before")
		hold, err := a.Hold(t.Context(), timeout)
		must(t, err)
		waiting := proposing(t, a.awaitTerm(), "during")
		synctest.Wait()
		_, err = a.Hold(t.Context(), 50*time.Millisecond)
		wantError(t, err, ErrNotLeader)
		if got := a.machine.get(); !slices.Equal(got, []string{"before"}) {
			t.Fatalf("applied %q during the hold", got)
		}
		must(t, hold.Release(t.Context()))
		must(t, result(t, waiting))
	})
}

func TestForgottenHoldLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCluster(t, never, "a").nodes["a"].start()
		a.awaitTerm()
		hold, err := a.Hold(t.Context(), 100*time.Millisecond)
		must(t, err)
		a.propose("after")
		wantError(t, hold.Release(t.Context()), ErrHoldLapsed)
	})
}

func TestHoldOfADeposedLeaderProvesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		hold, err := a.Hold(t.Context(), timeout)
		must(t, err)
		a.cluster.isolate("a")
		b.Campaign()
		successor, _ := awaitLeader(b, c)
		successor.propose("elsewhere")
		a.cluster.heal("a")
		if hold.Release(t.Context()) == nil {
			t.Fatal("the hold was confirmed although another leader committed meanwhile")
		}
	})
}
