package report

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Table returns the medians, with their ranges, as aligned text.
func (r *Report) Table() string {
	var text strings.Builder
	for _, rows := range [][]row{r.speeds(), r.costs()} {
		w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintf(w, "Workload\tClients on\tUnit\t%s\tLead\n", strings.Join(r.systems, "\t"))
		for _, row := range rows {
			fmt.Fprintf(w, "%s\t%s\t%s\t", row.Workload, row.ClientsOn, row.Unit)
			for _, system := range r.systems {
				fmt.Fprintf(w, "%v\t", row.Systems[system])
			}
			fmt.Fprintln(w, times(row.Lead))
		}
		_ = w.Flush() // a Builder cannot fail
		text.WriteByte('\n')
	}
	if len(r.Ceiling) > 0 {
		fmt.Fprintf(&text, "Bare Raft over the same log: %v messages a second\n", spreadOf(r.Ceiling))
	}
	for _, reason := range r.Skipped {
		fmt.Fprintln(&text, "SKIPPED", reason)
	}
	return text.String()
}

func (s spread) String() string {
	return fmt.Sprintf("%s (%s–%s)", formatNumber(s.Median), formatNumber(s.Least), formatNumber(s.Most))
}

func times(lead float64) string {
	if lead == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f×", lead)
}

// formatNumber rounds to three digits, which is more than the runs agree on.
func formatNumber(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // it parses its own output
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; i > 0 && rounded >= 1000; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
