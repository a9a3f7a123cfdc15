package consensus

import (
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestHoldKeepsProposalsWaitingUntilReleased(t *testing.T) {
	a, b, _ := startTrio(t, steady)
	_, err := b.Hold(t.Context(), patience)
	wantError(t, err, ErrNotLeader)

	a.propose("before")
	hold, err := a.Hold(t.Context(), patience)
	must(t, err)
	waiting := proposing(t, a.awaitTerm(), "during")
	// A second hold waits in the same line as the proposal, so by now that has had its chance.
	_, err = a.Hold(t.Context(), 50*time.Millisecond)
	wantError(t, err, ErrNotLeader)
	if got := a.machine.get(); !slices.Equal(got, []string{"before"}) {
		t.Fatalf("applied %q during the hold", got)
	}
	must(t, hold.Release(t.Context()))
	must(t, result(t, waiting))
}

func TestForgottenHoldLapses(t *testing.T) {
	a := newCluster(t, never, "a").nodes["a"].start()
	var hold *Hold
	wait.For(t, "a hold is granted within its limit", func() bool {
		hold, _ = a.Hold(t.Context(), 100*time.Millisecond)
		return hold != nil
	})
	a.propose("after")
	wantError(t, hold.Release(t.Context()), ErrHoldLapsed)
}

func TestHoldOfADeposedLeaderProvesNothing(t *testing.T) {
	a, b, c := startTrio(t, steady)
	hold, err := a.Hold(t.Context(), patience)
	must(t, err)
	a.cluster.isolate("a")
	b.Campaign()
	successor, _ := awaitLeader(b, c)
	successor.propose("elsewhere")
	a.cluster.heal("a")
	if hold.Release(t.Context()) == nil {
		t.Fatal("the hold was confirmed although another leader committed meanwhile")
	}
}
