package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// statusTimeout is how long one address has to answer.
const statusTimeout = 5 * time.Second

func newStatusCommand() *cobra.Command {
	var (
		address addressFlag
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's nodes, partitions and queues",
		Long: `Show the cluster as the first ready node in the address list sees it.

If nodes answer but none is ready, the first one's view is shown and the exit code is 1.
A node gives its status only to callers on its own machine.`,
		Example: `  quorate status
  quorate status --json | jq '.queues[] | {name, ready: .counts.ready}'`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			addresses, err := address.parse()
			if err != nil {
				return err
			}
			status, err := fetchStatus(cmd.Context(), addresses)
			if err != nil {
				return err
			}
			if asJSON {
				err = writeIndentedJSON(cmd.OutOrStdout(), status)
			} else {
				err = printStatus(cmd.OutOrStdout(), status)
			}
			if err == nil && !status.Ready {
				return fmt.Errorf("%s is not ready: %s", status.Node, status.Reason)
			}
			return err
		},
	}
	address.register(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func fetchStatus(ctx context.Context, addresses []client.Address) (api.Status, error) {
	var unready []api.Status
	var failures []string
	for _, address := range addresses {
		attempt, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer in %v", statusTimeout))
		status, err := api.FetchStatus(attempt, address.HostPort())
		cancel()
		switch {
		case err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", address.HostPort(), err))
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
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	state := "ready"
	if !s.Ready {
		state = "not ready"
	}
	row(fmt.Sprintf("As seen by %s, which is %s.", s.Node, state))

	fmt.Fprintln(table)
	row("NODE", "STATE", "ADDRESS", "CLUSTER ADDRESS")
	for _, node := range s.Nodes {
		state := "down"
		if node.Alive {
			state = "up"
		}
		row(node.Name, state, node.Address, node.ClusterAddress)
	}

	if len(s.Partitions) > 0 {
		fmt.Fprintln(table)
		row("PARTITION", "LEADER", "REPLICAS")
		row("metadata", s.MetadataLeader, "")
	}
	for _, partition := range s.Partitions {
		replicas := slices.Clone(partition.Replicas)
		for i, name := range replicas {
			if slices.Contains(partition.Missing, name) {
				replicas[i] += " (copy lost)"
			}
		}
		row(fmt.Sprint(partition.ID), partition.Leader, strings.Join(replicas, ", "))
	}

	if len(s.Queues) > 0 {
		fmt.Fprintln(table)
		row("QUEUE", "PARTITION", "READY", "IN PROCESS", "SCHEDULED", "BYTES", "CONSUMERS")
	}
	for _, queue := range s.Queues {
		counts := slices.Repeat([]string{"?"}, 5)
		if c := queue.Counts; c != nil {
			counts = strings.Fields(fmt.Sprintln(c.Ready, c.InProcess, c.Scheduled, c.Bytes, c.Consumers))
		}
		row(append([]string{queue.Name, fmt.Sprint(queue.Partition)}, counts...)...)
	}
	return table.Flush()
}
