package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func newQueueCommand() *cobra.Command {
	return newGroupCommand("queue", "Create queues in chosen partitions", newQueueCreateCommand())
}

func newQueueCreateCommand() *cobra.Command {
	o := new(operator)
	var partition string
	cmd := o.command(&cobra.Command{
		Use:   "create NAME",
		Short: "Create a queue in a partition",
		Long: `Create a queue in a partition, where it then stays.

Do so before any client uses the name: that would create the queue in the pool.`,
		Example: `  quorate queue create invoices --partition payments`,
		PreRunE: func(*cobra.Command, []string) error {
			if partition == "" {
				return usageErrorf("--partition is missing")
			}
			return nil
		},
	}, func(ctx context.Context, args []string) error {
		if _, err := order[api.Empty](ctx, o, api.CreateQueueRoute, "", api.NewQueue{Name: args[0], Partition: partition}); err != nil {
			return err
		}
		if err := o.refresh(ctx); err != nil {
			return err
		}
		queue := api.Queue{Name: args[0], Partition: findPartition(o.status, partition).ID}
		if i := slices.IndexFunc(o.status.Queues, func(q api.Queue) bool { return q.Name == queue.Name }); i >= 0 {
			queue = o.status.Queues[i]
		}
		return report(o, queue, fmt.Sprintf("Queue %s is in partition %s.", queue.Name, partition))
	})
	cmd.Flags().StringVar(&partition, "partition", "", "the name or number of the `PARTITION`")
	return cmd
}
