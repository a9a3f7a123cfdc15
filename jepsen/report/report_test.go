package report

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/fault"
	"github.com/quoratemq/quorate/jepsen/history"
)

func render(t *testing.T, r Run) string {
	t.Helper()
	var page strings.Builder
	if err := r.Write(&page); err != nil {
		t.Fatal(err)
	}
	if outside := regexp.MustCompile(`<script|src=|href=|url\(|ZgotmplZ`).FindString(page.String()); outside != "" {
		t.Errorf("the page contains %q", outside)
	}
	return page.String()
}

func TestPageShowsVerdictCountsFaultsAndEvidence(t *testing.T) {
	if page := render(t, Run{}); !strings.Contains(page, ">passed<") {
		t.Errorf("an empty run gives %s", page)
	}
	send := history.Op{
		Workload: "queue", Process: "p", Kind: history.Send, Outcome: history.OK, Message: 7,
		Start: 5 * time.Second, End: 6 * time.Second, To: []string{"<script>"},
	}
	page := render(t, Run{
		Ops: []history.Op{send}, End: 10 * time.Second,
		Faults:    []fault.Event{{Kind: fault.Pause, Start: time.Second, End: 3 * time.Second}},
		Anomalies: []Anomaly{{"queue", checker.Losses([]history.Op{send})[0]}},
	})
	for _, want := range []string{
		">failed<", "queue, lost:", "send&nbsp;#7", "to &lt;script&gt;", "<td>queue<td>1<td>0<td>0",
		`<rect x="154" y="50" width="180"`, `<path class="ok" d="M514 130h0"`,
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}
