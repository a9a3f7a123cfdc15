package report

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func example() *Report {
	r := &Report{Skipped: []string{"Absent: not installed"}}
	flood, paced := Case{Workload: "a <flood>"}, Case{Workload: "paced", Paced: true}
	for _, rate := range []float64{90_000, 12_340, 60_000} {
		r.Add(flood, "ours", Sample{Rate: rate})
		r.Add(flood, "slow", Sample{Rate: 5_000})
		r.Add(flood, "fast", Sample{Rate: 20_000})
	}
	r.Add(paced, "ours", Sample{P50: 1, P99: 8})
	r.Add(paced, "slow", Sample{P50: 10, P99: 4})
	r.Add(paced, "fast", Sample{P50: 2, P99: 16})
	return r
}

func TestLeadIsOverTheBestOtherSystemAndShowsALoss(t *testing.T) {
	var leads []float64
	for _, row := range example().speeds() {
		leads = append(leads, row.Lead)
	}
	if want := []float64{3, 2, 0.5}; !slices.Equal(leads, want) {
		t.Errorf("got %v, want %v", leads, want)
	}
}

func TestTableGivesMediansRangesAndWhatWasSkipped(t *testing.T) {
	table := example().Table()
	for _, want := range []string{"60,000 (12,300–90,000)", "0.50×", "SKIPPED Absent"} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in:\n%s", want, table)
		}
	}
}

func TestChartHasABarForEachSystemAndKeepsNamesAsText(t *testing.T) {
	var chart struct {
		Bars  []struct{} `xml:"g>rect"`
		Texts []string   `xml:"g>text"`
	}
	if err := xml.Unmarshal([]byte(example().Chart()), &chart); err != nil {
		t.Fatal(err)
	}
	if len(chart.Bars) != 9 || !strings.HasPrefix(chart.Texts[0], "a <flood>") {
		t.Errorf("%d bars, and %q", len(chart.Bars), chart.Texts)
	}
}
