package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// statusRows is how many queues, and how many subscriptions, the table of `quorate status` has at most.
const statusRows = 1000

// StatusCommand returns `quorate status`.
func StatusCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the cluster's nodes, partitions, queues and subscriptions",
		Long: `Show the cluster as the first ready node in the address list sees it.

If nodes answer but none is ready, the first one's view is shown and the exit code is 1.
The table has the 1,000 queues and the 1,000 subscriptions with the most messages. --json has all.`,
		Example: `  quorate status
  quorate status --json | jq '.queues[] | {name, ready: .counts.ready}'`,
	}, func(ctx context.Context, o *operator, _ []string) error {
		s, err := fetchStatus(ctx, o.nodes, api.StatusQuery{Limit: lo.Ternary(o.asJSON, 0, statusRows)})
		if err != nil {
			return err
		}
		if err = show(o, s, nil, func(t output.Table) { writeStatus(t, s) }); err == nil && !s.Ready {
			return notReady(s)
		}
		return err
	})
}

func notReady(s api.Status) error { return fmt.Errorf("%s is not ready: %s", s.Node, s.Reason) }

func writeStatus(t output.Table, s api.Status) {
	state := "ready"
	if !s.Ready {
		state = "not ready"
	}
	t.Row(fmt.Sprintf("As seen by %s, which is %s.", s.Node, state))
	t.Gap()
	writeNodes(t, s.Nodes)
	if len(s.Partitions) > 0 {
		t.Gap()
		writePartitions(t, s)
	}
	if len(s.Queues) > 0 {
		t.Gap()
		t.Row(slices.Concat([]string{"QUEUE", "PARTITION"}, statsHeadings)...)
	}
	for _, q := range s.Queues {
		t.Row(slices.Concat([]string{q.Name, labelOf(partitionByID(s, q.Partition))}, statsCells(q.Counts, q.Totals))...)
	}
	writeOmitted(t, s.QueuesOmitted, api.KindQueue)
	if len(s.Subscriptions) > 0 {
		t.Gap()
		t.Row(slices.Concat([]string{"TOPIC", "SUBSCRIPTION", "CLIENT ID", "PARTITION"}, statsHeadings)...)
	}
	for _, q := range s.Subscriptions {
		t.Row(slices.Concat([]string{q.Topic, q.Name, q.ClientID, labelOf(partitionByID(s, q.Partition))}, statsCells(q.Counts, q.Totals))...)
	}
	writeOmitted(t, s.SubscriptionsOmitted, api.KindSubscription)
}

func writeOmitted(t output.Table, count int, noun string) {
	if count > 0 {
		t.Row(fmt.Sprintf("Not shown: %s with no more messages than these. See `quorate %s list`.", output.Counted(count, noun), noun))
	}
}

var statsHeadings = []string{"READY", "IN PROCESS", "SCHEDULED", "BYTES", "CONSUMERS", "EXPIRED", "DEAD", "DROPPED", "DUPLICATES"}

func statsCells(c *api.Counts, t *api.Totals) []string {
	if c == nil || t == nil {
		return slices.Repeat([]string{"?"}, len(statsHeadings))
	}
	return strings.Fields(fmt.Sprintln(c.Ready, c.InProcess, c.Scheduled, c.Bytes, c.Consumers, t.Expired, t.Dead, t.Dropped, t.Duplicates))
}

// rateSpan is a little more than the time that a node needs between two requests to compute rates.
const rateSpan = 1100 * time.Millisecond

func newOverviewCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:     "overview",
		Short:   "Show the cluster's totals and message rates",
		Example: "  quorate overview\n  quorate overview --json | jq .rates",
	}, func(ctx context.Context, o *operator, _ []string) error {
		v, err := call(ctx, o, api.GetOverview, api.Empty{})
		if err == nil && v.Rates == nil && v.Queues+v.Subscriptions > 0 {
			clock.Sleep(ctx, rateSpan)
			v, err = call(ctx, o, api.GetOverview, api.Empty{})
		}
		if err != nil {
			return err
		}
		if !v.Status.Ready {
			v.Warnings = append(v.Warnings, notReady(v.Status).Error())
		}
		return show(o, v, v.Warnings, func(t output.Table) {
			up := lo.CountBy(v.Status.Nodes, func(n api.Node) bool { return n.Alive })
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
