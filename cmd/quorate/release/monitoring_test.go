//go:build release

package release

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/skip"
)

func TestAlertsAndDashboardUseMetricsThatExist(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	run(t, "", harness.Binary(t), "send", "q", "hello", "--address", c.AddressList())
	var exposed string
	for _, node := range c.Nodes {
		_, text := harness.Get(node.Address, "/metrics")
		exposed += text
	}
	for _, file := range []string{"alerts.yaml", "grafana.json"} {
		used := regexp.MustCompile(`quorate_\w+`).FindAllString(read(t, inCheckout(t, "docs/deploy/"+file)), -1)
		if len(used) == 0 {
			t.Errorf("%s uses no metric", file)
		}
		for _, name := range used {
			if !strings.Contains(exposed, "\n"+name+"{") && !strings.Contains(exposed, "\n"+name+" ") {
				t.Errorf("%s uses %s, which no node exposes", file, name)
			}
		}
	}
}

func TestAlertsFireWhenSeriesVanish(t *testing.T) {
	promtool, err := exec.LookPath(inCheckout(t, ".tools/promtool"))
	if err != nil {
		if promtool, err = exec.LookPath("promtool"); err != nil {
			skip.Unavailable(t, fmt.Errorf("%w; .ci/run fetches it", err))
		}
	}
	run(t, "", promtool, "test", "rules", "testdata/alerts_test.yaml")
}
