package consensus

import "testing"

func TestConfirmNeedsAMajorityNowAndWritesNothing(t *testing.T) {
	runInFakeTime(t, "trio", func(t *testing.T) {
		a, _, _ := startTrio(t, steady)
		term, last := a.awaitTerm(), a.Status().LastIndex
		must(t, term.Confirm(t.Context()))
		a.cluster.isolate("b")
		must(t, term.Confirm(t.Context()))
		if now := a.Status().LastIndex; now != last {
			t.Errorf("the log has grown from %d to %d", last, now)
		}
		a.cluster.isolate("c") // a still has its lease
		wantError(t, term.Confirm(t.Context()), ErrNotLeader)
	})
}
