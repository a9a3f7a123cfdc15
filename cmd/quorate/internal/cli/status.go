package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// statusTimeout is how long one address has to answer.
const statusTimeout = 5 * time.Second

func StatusCommand() *cobra.Command {
	var (
		address connect.Flags
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's nodes, partitions, queues and subscriptions",
		Long: `Show the cluster as the first ready node in the address list sees it.

If nodes answer but none is ready, the first one's view is shown and the exit code is 1.`,
		Example: `  quorate status
  quorate status --json | jq '.queues[] | {name, ready: .counts.ready}'`,
		Args: command.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nodes, err := address.APIClients()
			if err != nil {
				return err
			}
			status, err := fetchStatus(cmd.Context(), nodes)
			if err != nil {
				return err
			}
			if asJSON {
				err = output.JSON(cmd.OutOrStdout(), status)
			} else {
				err = printStatus(cmd.OutOrStdout(), status)
			}
			if err == nil && !status.Ready {
				return fmt.Errorf("%s is not ready: %s", status.Node, status.Reason)
			}
			return err
		},
	}
	address.Register(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func fetchStatus(ctx context.Context, nodes []api.Client) (api.Status, error) {
	var unready []api.Status
	var failures []string
	for _, node := range nodes {
		attempt, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer in %v", statusTimeout))
		status, err := node.Status(attempt)
		cancel()
		refused, _ := errors.AsType[*api.RefusedError](err)
		switch {
		case refused != nil && refused.Code == http.StatusUnauthorized:
			return api.Status{}, connect.WithLoginHint(err) // every node has the same users
		case err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", node.Address, err))
		case status.Ready:
			return status, nil
		default:
			unready = append(unready, status)
		}
	}
	if len(unready) > 0 {
		return unready[0], nil
	}
	return api.Status{}, fmt.Errorf("no node gave its status: %s", strings.Join(failures, "; "))
}

func printStatus(out io.Writer, s api.Status) error {
	t := output.NewTable(out)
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
		t.Row(slices.Concat([]string{q.Name, partitionLabel(s, q.Partition)}, statsCells(q.Counts, q.Totals))...)
	}
	if len(s.Subscriptions) > 0 {
		t.Gap()
		t.Row(slices.Concat([]string{"TOPIC", "SUBSCRIPTION", "CLIENT ID", "PARTITION"}, statsHeadings)...)
	}
	for _, q := range s.Subscriptions {
		t.Row(slices.Concat([]string{q.Topic, q.Name, q.ClientID, partitionLabel(s, q.Partition)}, statsCells(q.Counts, q.Totals))...)
	}
	return t.Flush()
}

var statsHeadings = []string{"READY", "IN PROCESS", "SCHEDULED", "BYTES", "CONSUMERS", "EXPIRED", "DEAD", "DROPPED", "DUPLICATES"}

func statsCells(c *api.Counts, t *api.Totals) []string {
	if c == nil || t == nil {
		return slices.Repeat([]string{"?"}, len(statsHeadings))
	}
	return strings.Fields(fmt.Sprintln(c.Ready, c.InProcess, c.Scheduled, c.Bytes, c.Consumers, t.Expired, t.Dead, t.Dropped, t.Duplicates))
}
