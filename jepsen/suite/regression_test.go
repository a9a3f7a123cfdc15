package suite

import (
	"flag"
	"testing"

	"github.com/quoratemq/quorate/jepsen/fault"
)

var replay = flag.Bool("regressions", false, "replay the runs that once failed")

// regressions are runs that found a fault. A seed does not replay the timing inside
// the nodes, so each fault also has a test of its own, next to its fix.
var regressions = []Spec{
	// Two consumers with one selector were each offered a message of one group, and the later overtook.
	{Seed: 2, Faults: 11, Kinds: fault.Kinds()},
	// One leader's clock jumped ahead, and delayed messages came early.
	{Seed: 4, Faults: 11, Kinds: fault.Kinds()},
	// A replica with a full disk missed a move, and then refused its vote to the only other voter that lived.
	{Seed: 42, Faults: 11, Kinds: fault.Kinds()},
	// A disk filled up just as its node was starting, and the suite took the refusal to start for a crash.
	{Seed: 44, Faults: 11, Kinds: fault.Kinds()},
}

func TestRegressions(t *testing.T) {
	if !*replay {
		t.Skip("make jepsen-regressions runs this")
	}
	campaign(t, regressions)
}
