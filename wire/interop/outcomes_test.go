//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func TestOutcomes(t *testing.T) {
	cluster := startCluster(t)
	address := cluster.Nodes[0].Address
	quorate := func(t *testing.T, stdin string, args ...string) string {
		return cluster.Nodes[0].Run(t, stdin, args...).Stdout
	}
	describe := func(t *testing.T, queue string) (d api.Destination) {
		t.Helper()
		wait.For(t, "the stats of "+queue, func() bool {
			d, _ = api.GetDestination.Call(t.Context(), api.Client{Address: address}, api.DestinationRef{Destination: "queue:" + queue})
			return d.Totals != nil
		})
		return d
	}

	t.Run("refused non-persistent sends are counted", func(t *testing.T) {
		t.Parallel()
		quorate(t, "", "queue", "create", "Outcomes.flood", "max_depth=10")
		stock.run(t, "Outcomes.flood", cluster.AddressList())
		if dropped := describe(t, "Outcomes.flood").Totals.Dropped; dropped != 990 {
			t.Fatalf("the API counts %d", dropped)
		}
		if shown := quorate(t, "", "queue", "show", "Outcomes.flood"); !strings.Contains(strings.Join(strings.Fields(shown), " "), "Dropped 990") {
			t.Errorf("the CLI shows\n%s", shown)
		}
		wait.For(t, "the metric", func() bool {
			return slices.ContainsFunc(cluster.Nodes, func(n *harness.Node) bool {
				_, metrics := harness.Get(n.Address, api.MetricsPath)
				return slices.ContainsFunc(strings.Split(metrics, "\n"), func(line string) bool {
					return strings.HasPrefix(line, "quorate_messages_dropped_total{") && strings.HasSuffix(line, " 990")
				})
			})
		})
	})
	t.Run("a wildcard send is all or none", func(t *testing.T) {
		t.Parallel()
		quorate(t, "", "topic", "create", "w.t5", "max_depth=1")
		stock.run(t, "Outcomes.wildcard", cluster.AddressList())
	})
	t.Run("ack_timeout spares a steady listener", func(t *testing.T) {
		t.Parallel()
		quorate(t, "", "queue", "create", "Outcomes.steadyListener", "ack_timeout=2s")
		stock.run(t, "Outcomes.steadyListener", cluster.AddressList())
	})
	t.Run("only the poison message dies", func(t *testing.T) {
		t.Parallel()
		const queue = "Outcomes.batches"
		quorate(t, "", "queue", "create", queue, "redelivery_limit=1", "dead_letter=poisoned")
		var lines string
		for i := range 30 {
			lines += fmt.Sprintln(i)
		}
		quorate(t, lines, "send", queue, "--lines")
		for {
			consumer := stock.start(t, queue, cluster.AddressList())
			if said := consumer.read(); said == "passed" {
				break
			} else if said != "poisoned" {
				t.Fatal(said)
			}
			consumer.answer("halt")
			wait.For(t, "the death to be noticed", func() bool { return describe(t, queue).Counts.Consumers == 0 })
		}
		if totals := describe(t, queue).Totals; totals.Dead != 1 || totals.Acknowledged != 29 {
			t.Errorf("the totals are %+v", totals)
		}
		if dead := quorate(t, "", "receive", "poisoned", "--count", "1"); dead != "15\n" {
			t.Errorf("%q is dead", dead)
		}
	})
}
