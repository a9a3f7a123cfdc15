package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// rateSpan is a little more than a node needs between two looks to give rates.
const rateSpan = 1100 * time.Millisecond

func OverviewCommand() *cobra.Command {
	o := new(operator)
	return o.command(&cobra.Command{
		Use:     "overview",
		Short:   "Show the cluster's totals and message rates",
		Example: "  quorate overview\n  quorate overview --json | jq .rates",
	}, func(ctx context.Context, _ []string) error {
		v, err := call(ctx, o, api.GetOverview, api.Empty{})
		if err == nil && v.Rates == nil && v.Queues+v.Subscriptions > 0 {
			clock.Sleep(ctx, rateSpan)
			v, err = call(ctx, o, api.GetOverview, api.Empty{})
		}
		if err != nil {
			return err
		}
		if !v.Status.Ready {
			v.Warnings = append(v.Warnings, fmt.Sprintf("%s is not ready: %s", v.Status.Node, v.Status.Reason))
		}
		return show(o, v, v.Warnings, func(t output.Table) {
			up := 0
			for _, node := range v.Status.Nodes {
				if node.Alive {
					up++
				}
			}
			t.Pairs("Nodes up", fmt.Sprintf("%d of %d", up, len(v.Status.Nodes)), "Connections", number(v.Connections),
				"Queues", number(v.Queues), "Topics", number(v.Topics), "Subscriptions", number(v.Subscriptions), "Dead message queue", number(v.DeadMessages),
				"In transfer", number(v.InTransfer))
			if v.Rates != nil {
				t.Pairs("In a second", fmt.Sprintf("%.1f", v.Rates.Enqueued), "Out a second", fmt.Sprintf("%.1f", v.Rates.Acknowledged))
			}
			writeStats(t, v.Counts, v.Totals)
		})
	})
}
