package suite

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/fault"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/jepsen/report"
)

var (
	runs      = flag.Int("runs", 0, "how many runs TestCampaign makes; 0 skips it")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first run; 0 picks one")
	faults    = flag.Int("faults", 11, "the faults in each run")
	only      = flag.String("kinds", "", "the kinds of fault to use, parted by commas; all if empty")
	ready     = flag.String("binary", "", "a binary built with the tag faults, in place of building one")
	reports   = flag.String("reports", "", "the directory that keeps the reports; none are kept if empty")
)

func TestMain(m *testing.M) {
	// All traffic between nodes passes through this process, and waits while a busy machine keeps it collecting.
	debug.SetGCPercent(800)
	harness.Main(m)
}

var faultyBinary = sync.OnceValues(func() (string, error) {
	if *ready != "" {
		return filepath.Abs(*ready)
	}
	return harness.Build("quorate-faults", "-tags", "faults")
})

func TestCampaign(t *testing.T) {
	if *runs == 0 {
		t.Skip("make jepsen runs this")
	}
	kinds := fault.Kinds()
	if *only != "" {
		kinds = nil
		for name := range strings.SplitSeq(*only, ",") {
			if kinds = append(kinds, fault.Kind(name)); !slices.Contains(fault.Kinds(), fault.Kind(name)) {
				t.Fatalf("%q is none of %q", name, fault.Kinds())
			}
		}
	}
	first := *firstSeed
	if first == 0 {
		first = 1 + rand.Uint64N(1e9)
	}
	var specs []Spec
	for i := range uint64(*runs) {
		specs = append(specs, Spec{Seed: first + i, Faults: *faults, Kinds: kinds})
	}
	campaign(t, specs)
}

// campaign makes the runs side by side, as far as -parallel allows, and then prints their totals.
func campaign(t *testing.T, specs []Spec) {
	binary, err := faultyBinary()
	if err != nil {
		t.Fatal(err)
	}
	checkHooks(t, binary, true)
	sum := totals{planned: len(specs), faults: map[fault.Kind]int{}}
	t.Cleanup(sum.print)
	for _, spec := range specs {
		t.Run(fmt.Sprint("seed=", spec.Seed), func(t *testing.T) {
			t.Parallel()
			spec.Binary, spec.Timeout = binary, wait.Timeout
			result, cluster := Run(t, spec)
			result.Command = replayCommand(spec)
			sum.add(result)
			if err := keep(fmt.Sprint("seed-", spec.Seed), result, cluster); err != nil {
				t.Error(err)
			}
			for _, f := range result.Examples() {
				t.Errorf("%s: %v", f.Where, f.Anomaly)
			}
			if !result.Passed() {
				t.Log("to replay the schedule:", result.Command)
			}
		})
	}
}

func replayCommand(spec Spec) string {
	command := fmt.Sprintf("make jepsen RUNS=1 SEED=%d FAULTS=%d", spec.Seed, spec.Faults)
	if !slices.Equal(spec.Kinds, fault.Kinds()) {
		command += " KINDS=" + strings.ReplaceAll(strings.Trim(fmt.Sprint(spec.Kinds), "[]"), " ", ",")
	}
	return command
}

// keep writes a run's report and, if it failed, its whole history and its nodes' logs.
func keep(name string, result report.Run, cluster *harness.Cluster) error {
	if *reports == "" {
		return nil
	}
	var page, ops bytes.Buffer
	err := errors.Join(os.MkdirAll(*reports, 0o755), result.Write(&page))
	files := map[string][]byte{".html": page.Bytes()}
	if !result.Passed() {
		fmt.Fprintln(&ops, "time 0 is", result.Began.Format("15:04:05.000"))
		for _, f := range result.Faults {
			fmt.Fprintf(&ops, "fault %.3f to %.3f %s: %s\n", f.Start.Seconds(), f.End.Seconds(), f.Kind, f.Text)
		}
		for _, op := range result.Ops {
			fmt.Fprintln(&ops, op.Workload, op)
		}
		files[".history.txt"] = ops.Bytes()
		for _, node := range cluster.Nodes {
			files["."+node.Name+".log"] = []byte(node.Log())
		}
	}
	for suffix, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(*reports, name+suffix), data, 0o644))
	}
	return err
}

type totals struct {
	sync.Mutex
	planned, passed, ops int
	failed               []uint64
	faults               map[fault.Kind]int
}

func (s *totals) add(result report.Run) {
	s.Lock()
	defer s.Unlock()
	verdict := "passed"
	if result.Passed() {
		s.passed++
	} else {
		verdict, s.failed = "FAILED", append(s.failed, result.Seed)
	}
	s.ops += len(result.Ops)
	for _, f := range result.Faults {
		if !f.Missed {
			s.faults[f.Kind]++
		}
	}
	fmt.Printf("seed %d %s in %.0f s: %s\n", result.Seed, verdict, result.End.Seconds(), result.Cluster)
}

func (s *totals) print() {
	all := 0
	for _, kind := range fault.Kinds() {
		all += s.faults[kind]
		fmt.Printf("%6d %s\n", s.faults[kind], kind)
	}
	fmt.Printf("%d of %d runs passed, with %d faults and %d operations\n", s.passed, s.planned, all, s.ops)
	if len(s.failed) > 0 {
		fmt.Println("failed seeds:", s.failed)
	}
	if *reports != "" {
		fmt.Println("the reports are in", *reports)
	}
}
