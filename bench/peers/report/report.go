// Package report sums up the runs of a comparison as a table, JSON and a chart.
// The first system that is added is the one that the others are held against.
package report

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
)

// Case is a workload and where its clients connect.
type Case struct {
	Workload  string `json:"workload"`
	ClientsOn string `json:"clients_on"`
	// Paced says that the rate is fixed, so latency is what counts.
	Paced bool `json:"paced"`
}

// Sample is one run.
type Sample struct {
	Rate float64 `json:"messages_per_second"`
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	// CPU is the microseconds that the three nodes together spent on a message.
	CPU float64 `json:"cpu_us_per_message"`
}

// Report collects samples.
type Report struct {
	SecondsPerRun float64
	// Skipped names each system that could not run, with the reason.
	Skipped []string
	// Ceiling holds the rates of bare Raft.
	Ceiling []float64

	cases   []Case
	systems []string
	samples map[Case]map[string][]Sample
}

// Add records a run.
func (r *Report) Add(c Case, system string, s Sample) {
	if r.samples == nil {
		r.samples = map[Case]map[string][]Sample{}
	}
	if r.samples[c] == nil {
		r.cases, r.samples[c] = append(r.cases, c), map[string][]Sample{}
	}
	if !slices.Contains(r.systems, system) {
		r.systems = append(r.systems, system)
	}
	r.samples[c][system] = append(r.samples[c][system], s)
}

// spread is the median and the range of some runs.
type spread struct {
	Median float64 `json:"median"`
	Least  float64 `json:"least"`
	Most   float64 `json:"most"`
}

func spreadOf(values []float64) spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	if n == 0 {
		return spread{}
	}
	return spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Least: sorted[0], Most: sorted[n-1]}
}

type metric struct {
	unit        string
	lowerIsBest bool
	of          func(Sample) float64
}

var (
	rate = metric{"messages a second", false, func(s Sample) float64 { return s.Rate }}
	p50  = metric{"p50, ms", true, func(s Sample) float64 { return s.P50 }}
	p99  = metric{"p99, ms", true, func(s Sample) float64 { return s.P99 }}
	cpu  = metric{"CPU µs a message", true, func(s Sample) float64 { return s.CPU }}
)

// row is one metric of one case, for every system.
type row struct {
	Case
	Unit    string            `json:"unit"`
	Systems map[string]spread `json:"systems"`
	// Lead is how many times better the first system's median is than the best other's; 0 without others.
	Lead float64 `json:"lead"`
}

func (r *Report) row(c Case, m metric) row {
	out := row{Case: c, Unit: m.unit, Systems: map[string]spread{}}
	for _, system := range r.systems {
		out.Systems[system] = spreadOf(lo.Map(r.samples[c][system], func(s Sample, _ int) float64 { return m.of(s) }))
	}
	var leads []float64
	for _, system := range r.systems[1:] {
		ours, theirs := out.Systems[r.systems[0]].Median, out.Systems[system].Median
		if m.lowerIsBest {
			ours, theirs = theirs, ours
		}
		if theirs > 0 {
			leads = append(leads, ours/theirs)
		}
	}
	out.Lead = lo.Min(leads)
	return out
}

// speeds returns the rows of what each case is about.
func (r *Report) speeds() (rows []row) {
	for _, c := range r.cases {
		if c.Paced {
			rows = append(rows, r.row(c, p50), r.row(c, p99))
		} else {
			rows = append(rows, r.row(c, rate))
		}
	}
	return rows
}

func (r *Report) costs() []row {
	return lo.Map(r.cases, func(c Case, _ int) row { return r.row(c, cpu) })
}

// JSON returns the summary and every run.
func (r *Report) JSON() ([]byte, error) {
	type runs struct {
		Case
		Systems map[string][]Sample `json:"systems"`
	}
	all := lo.Map(r.cases, func(c Case, _ int) runs { return runs{c, r.samples[c]} })
	return json.MarshalIndent(struct {
		SecondsPerRun float64  `json:"seconds_per_run"`
		Skipped       []string `json:"skipped,omitempty"`
		Ceiling       spread   `json:"ceiling"`
		Summary       []row    `json:"summary"`
		Runs          []runs   `json:"runs"`
	}{r.SecondsPerRun, r.Skipped, spreadOf(r.Ceiling), append(r.speeds(), r.costs()...), all}, "", "  ")
}
