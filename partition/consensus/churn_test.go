package consensus

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// Leaders die, close and hand over under load, while logs are compacted to
// nothing, so that those who return need snapshots over their stale tails.
func TestConfirmedEntriesSurviveChurn(t *testing.T) {
	a, b, c := startTrio(t, 2*brisk)
	nodes := []*node{a, b, c}
	var confirmed []string
	for round := range 9 {
		leader, term := awaitLeader(nodes...)
		others := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n == leader })
		start := leader.Status().LastIndex
		load := background(func() error {
			for i := 0; ; i++ {
				command := fmt.Sprintf("%d.%d", round, i)
				if err := term.Propose(t.Context(), []byte(command)); err != nil {
					return err
				}
				confirmed = append(confirmed, command)
			}
		})
		wait.For(t, "entries flow", func() bool { return leader.Status().LastIndex > start+20 || term.ctx.Err() != nil })
		switch round % 3 {
		case 1:
			leader.Close()
		case 2:
			_ = leader.Transfer(t.Context(), others[0].name) // it dies either way
		}
		leader.kill()
		_ = result(t, load)

		successor, next := awaitLeader(others...)
		if next.Barrier(t.Context()) == nil {
			must(t, successor.Snapshot(t.Context(), 0))
		}
		leader.start()
		wait.For(t, "the old leader catches up", func() bool { return leader.Status().Applied >= successor.Status().LastIndex })
	}

	leader, _ := awaitLeader(nodes...)
	all := leader.machine.get()
	for _, n := range nodes {
		n.awaitItems(all...)
	}
	// Besides the confirmed ones, each round may have committed one in doubt.
	kept := slices.DeleteFunc(slices.Clone(all), func(command string) bool { return !slices.Contains(confirmed, command) })
	if len(confirmed) == 0 || !slices.Equal(kept, confirmed) {
		t.Fatalf("confirmed %q\nbut committed %q", confirmed, all)
	}
}
