package suite

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/fault"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/report"
)

var planted = flag.Bool("planted", false, "build the planted bugs, and check that the suite catches each")

// plant is a bug that one edit brings about. The edit is an overlay for `go build`, so no bug
// lies in the sources. None of them does harm in a cluster that is left alone.
type plant struct {
	name, file, sound, broken string
	// kinds are the faults that can expose it, and signs the anomalies that count as catching it.
	kinds []fault.Kind
	signs []checker.Kind
	// reason, if set, must be in the text of the anomaly.
	reason string
	// faults, if set, is how many a run has.
	faults int
}

var plants = []plant{
	{
		name: "confirm-before-commit", file: "wire/session/sender.go",
		sound:  "Send(send Send, done Done) {\n",
		broken: "Send(send Send, done Done) {\nif tell := done; tell != nil && send.Transaction == nil {\ndone = func(error) {}\ndefer tell(nil)\n}\n",
		kinds:  []fault.Kind{fault.Kill, fault.KillLeader, fault.Isolate}, signs: []checker.Kind{checker.Lost},
	},
	{
		// With no sync at all, or after many cuts, the nodes would find their logs damaged and refuse to serve.
		name: "no-sync", file: "storage/append.go", faults: 1,
		sound:  "\tclear(l.batch.parts)\n",
		broken: "clear(l.batch.parts)\nif err == nil && logs[0].Index%64 != 1 {\nf.extend(l.batch.offsets, end)\nreturn nil\n}\n",
		kinds:  []fault.Kind{fault.PowerCutAll}, signs: []checker.Kind{checker.Lost, checker.Duplicated},
	},
	{
		name: "shared-blocks", file: "storage/datafile.go",
		sound: "return vfs.BlockEnd(offset)", broken: "return offset",
		kinds: []fault.Kind{fault.PowerCutAll}, signs: []checker.Kind{checker.Lost, checker.Duplicated, checker.Stuck},
	},
	{
		name: "no-retry-deduplication", file: "fsm/state/numbering.go",
		sound: "if n.Sequence <= w.last {", broken: "if false {",
		kinds: []fault.Kind{fault.CutClients, fault.Kill}, signs: []checker.Kind{checker.Duplicated, checker.Unflagged},
	},
	{
		// A client's old connection stays in force beside its new one.
		name: "no-fencing", file: "fsm/state/clients.go",
		sound: "Fenced}\n\tcase known.conn != nil:\n\t\ts.Clients.disconnect(known.conn)\n", broken: "Fenced}\n",
		kinds: []fault.Kind{fault.CutClients}, signs: []checker.Kind{checker.Phantom, checker.Duplicated, checker.Reordered},
	},
	{
		// A coordinator commits its own share, and forgets that the others must follow.
		name: "half-applied-transaction", file: "fsm/state/twophase.go",
		sound: "\ts.Transactions.decisions[id] = &decision{participants: c.Others", broken: "\t_ = &decision{participants: c.Others",
		kinds: []fault.Kind{fault.KillAll}, signs: []checker.Kind{checker.Torn, checker.Unbalanced},
	},
	{
		// A rollback keeps the capacity that its sends reserved. No snapshot holds that count, and no
		// queue of the suite has a limit, so only the auditor in the nodes can see it.
		name: "leaked-reservation", file: "fsm/state/transactions.go",
		sound: "\tfor _, m := range tx.sends {\n\t\tts.store.unreserve(m)\n", broken: "\tfor _, m := range tx.sends {\n",
		kinds: []fault.Kind{fault.CutClients, fault.Kill}, signs: []checker.Kind{checker.Crashed},
		reason: "broken invariant: only staged sends reserve capacity",
	},
}

func (p plant) overlay(t *testing.T) string {
	t.Helper()
	edits := []harness.Edit{{File: p.file, Old: p.sound, New: p.broken}}
	if !slices.Contains(p.signs, checker.Crashed) {
		// This bug tests the checkers. The auditor could stop the nodes before any client has seen the harm.
		edits = append(edits, harness.Edit{File: "partition/faults.go", Old: "state.Audit(m.state); err != nil", New: "state.Audit(m.state); false"})
	}
	return harness.Overlay(t, edits...)
}

func (p plant) build(t *testing.T) string {
	t.Helper()
	binary, err := harness.Build("quorate-"+p.name, "-tags", "faults", p.overlay(t))
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func (p plant) caughtBy(a report.Anomaly) bool {
	return slices.Contains(p.signs, a.Kind) && strings.Contains(a.Text, p.reason)
}

func TestPlantedBugsStillFitTheSources(t *testing.T) {
	for _, p := range plants {
		p.overlay(t)
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("make jepsen-planted runs this")
	}
	const tries = 10
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			spec := Spec{Binary: p.build(t), Faults: cmp.Or(p.faults, *faults), Kinds: p.kinds, Timeout: 30 * time.Second}
			for spec.Seed = 1; spec.Seed <= tries; spec.Seed++ {
				result, cluster := Run(t, spec)
				result.Command = "make jepsen-planted"
				if at := slices.IndexFunc(result.Anomalies, p.caughtBy); at >= 0 {
					t.Logf("caught in run %d, by %s: %v", spec.Seed, result.Anomalies[at].Where, result.Anomalies[at].Anomaly)
					if err := keep(fmt.Sprint("planted-", p.name), result, cluster); err != nil {
						t.Error(err)
					}
					return
				}
				t.Logf("run %d did not catch it; it found %v", spec.Seed, result.Examples())
			}
			t.Errorf("%d runs found none of %q", tries, p.signs)
		})
	}
}
