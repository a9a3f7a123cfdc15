// Package report shows one run as a page of HTML that needs nothing else: no script, font or picture.
package report

import (
	_ "embed"
	"html/template"
	"io"
	"strconv"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/fault"
	"github.com/quoratemq/quorate/jepsen/history"
)

// Run is all that is known of one run.
type Run struct {
	Seed uint64
	// Cluster describes the nodes in words, and Command repeats the run.
	Cluster, Command string
	// Began is the origin of all times below.
	Began  time.Time
	Faults []fault.Event
	Ops    []history.Op
	// Healed is when the last fault had ended, and End when the checks had.
	Healed, End time.Duration
	Anomalies   []Anomaly
	// Replicas counts those whose digests were compared.
	Replicas int
}

// Anomaly is a checker's anomaly and where it was found: in a workload, or in the cluster.
type Anomaly struct {
	Where string
	checker.Anomaly
}

// Passed reports whether nothing was found.
func (r Run) Passed() bool { return len(r.Anomalies) == 0 }

// shownPerKind bounds the examples of one kind of anomaly in one place.
const shownPerKind = 3

// Examples returns the first few anomalies of each kind in each workload.
func (r Run) Examples() (shown []Anomaly) {
	seen := map[[2]string]int{}
	for _, f := range r.Anomalies {
		key := [2]string{f.Where, string(f.Kind)}
		if seen[key]++; seen[key] <= shownPerKind {
			shown = append(shown, f)
		}
	}
	return shown
}

// tally is one workload's counts.
type tally struct {
	Name                             string
	Sends, Acks                      map[string]int // by history.Outcome
	Received, Redelivered, Anomalies int
}

func (r Run) tallies() (all []tally) {
	for _, ops := range lo.PartitionBy(r.Ops, func(op history.Op) string { return op.Workload }) {
		t := tally{Name: ops[0].Workload, Sends: map[string]int{}, Acks: map[string]int{}}
		t.Anomalies = lo.CountBy(r.Anomalies, func(a Anomaly) bool { return a.Where == t.Name })
		for _, op := range ops {
			switch op.Kind {
			case history.Send:
				t.Sends[string(op.Outcome)]++
			case history.Ack:
				t.Acks[string(op.Outcome)]++
			case history.Receive:
				if t.Received++; op.Redelivered {
					t.Redelivered++
				}
			}
		}
		all = append(all, t)
	}
	return all
}

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"seconds": func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) },
	"add":     func(a, b int) int { return a + b },
}).Parse(pageSource))

// Write writes the page.
func (r Run) Write(w io.Writer) error {
	return page.Execute(w, struct {
		Run
		Tallies []tally
		Plot    plot
	}{r, r.tallies(), r.plot()})
}
