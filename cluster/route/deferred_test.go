package route

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

func TestDeferredCommandGoesAheadOfTheNextOrAlone(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout})
	s := r.open("outsider")
	c, other := connect(t, s, 1), connect(t, s, 2)
	c.call(&state.Claim{Name: "name"})
	claim := func(by *client, want state.Status) {
		t.Helper()
		if got := must(by.ch.Start(&state.Claim{Name: "name"}).Wait(t.Context())); got.Status != want {
			t.Fatalf("the claim gave %v, want %v", got.Status, want)
		}
	}

	c.ch.SubmitLater(&state.Release{Name: "name"}, time.Hour, nil)
	claim(other, state.InUse)
	claim(c, state.OK)

	released := make(Pending, 1)
	c.ch.SubmitLater(&state.Release{Name: "name"}, time.Millisecond, func(r state.Result) { released <- r })
	wait.For(t, "the release", func() bool { return len(released) > 0 })
	claim(other, state.OK)
}
