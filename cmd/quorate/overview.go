package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// rateSpan is a little more than a node needs between two looks to give rates.
const rateSpan = 1100 * time.Millisecond

func newOverviewCommand() *cobra.Command {
	o := new(operator)
	return o.plain(&cobra.Command{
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
		return show(o, v, v.Warnings, func(t table) {
			up := 0
			for _, node := range v.Status.Nodes {
				if node.Alive {
					up++
				}
			}
			t.pairs("Nodes up", fmt.Sprintf("%d of %d", up, len(v.Status.Nodes)), "Connections", number(v.Connections),
				"Queues", number(v.Queues), "Topics", number(v.Topics), "Subscriptions", number(v.Subscriptions), "Dead message queue", number(v.DeadMessages),
				"In transfer", number(v.InTransfer))
			if v.Rates != nil {
				t.pairs("In a second", fmt.Sprintf("%.1f", v.Rates.Enqueued), "Out a second", fmt.Sprintf("%.1f", v.Rates.Acknowledged))
			}
			t.figures(v.Counts, v.Totals)
		})
	})
}
