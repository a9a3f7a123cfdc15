package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func PartitionCommand() *cobra.Command {
	return newGroupCommand("partition", "List and create partitions, and move their leaders",
		newPartitionListCommand(), newPartitionCreateCommand(), newGrowPoolCommand(), newTransferLeaderCommand())
}

func newPartitionListCommand() *cobra.Command {
	o := new(operator)
	return o.commandWithStatus(&cobra.Command{
		Use:   "list",
		Short: "List the metadata group and the partitions, with their replicas",
		Example: `  quorate partition list
  quorate partition list --json | jq '.[] | {id, leader}'`,
	}, func(context.Context, []string) error {
		return list(o, groupsOf(o.status), func(t output.Table) { writePartitions(t, o.status) })
	})
}

func newPartitionCreateCommand() *cobra.Command {
	o := new(operator)
	var spec api.NewPartition
	cmd := o.withWaitFlags(o.commandWithStatus(&cobra.Command{
		Use:   "create NAME",
		Short: "Create a partition outside the pool",
		Long: `Create a named partition, and wait until it has a leader.

It holds only the queues whose setting "partition" names it. A partition cannot be deleted.`,
		Example: `  quorate partition create payments --replicas 5
  quorate partition create audit --replicas 3 --allowed-nodes a,b,c,d`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("replicas") && spec.Replicas < 1 {
				return command.UsageErrorf("--replicas must be at least 1")
			}
			return nil
		},
	}, func(ctx context.Context, args []string) error {
		spec.Name = args[0]
		created, err := callAnyNode(ctx, o, api.CreatePartition, spec)
		if err != nil {
			return err
		}
		find := func() api.Partition {
			if i := slices.IndexFunc(o.status.Partitions, func(p api.Partition) bool { return p.ID == created.ID }); i >= 0 {
				return o.status.Partitions[i]
			}
			return api.Partition{ID: created.ID, Name: spec.Name}
		}
		if err := o.waitUntil(ctx, func() (string, error) { return leaderless(find()), nil }); err != nil {
			return err
		}
		return report(o, find(), fmt.Sprintf("Partition %s exists, with the number %d.", spec.Name, created.ID))
	}))
	cmd.Flags().IntVar(&spec.Replicas, "replicas", 0, "keep `N` copies (default: as many as the pool's partitions)")
	cmd.Flags().StringSliceVar(&spec.AllowedNodes, "allowed-nodes", nil, "only the nodes called `NAME,...` may hold it (default: any)")
	cmd.Flags().StringVar(&spec.Directory, "directory", "", "each node keeps its replica under this absolute `DIR` (default: its data directory)")
	return cmd
}

// leaderless says how many of the partitions have no leader, or nothing if all have one.
func leaderless(partitions ...api.Partition) string {
	left := slices.DeleteFunc(slices.Clone(partitions), func(p api.Partition) bool { return p.Leader != "" })
	if len(left) == 0 {
		return ""
	}
	return "waiting for the leader of " + output.Counted(len(left), "partition")
}

func poolOf(s api.Status) []api.Partition {
	return slices.DeleteFunc(slices.Clone(s.Partitions), func(p api.Partition) bool { return p.Name != "" || p.InMemory })
}

func newGrowPoolCommand() *cobra.Command {
	o := new(operator)
	var size int
	return o.withYesFlag(o.withWaitFlags(o.commandWithStatus(&cobra.Command{
		Use:   "grow-pool SIZE",
		Short: "Add partitions to the pool that new destinations go to",
		Long: `Add partitions until the pool has SIZE of them, and wait until each has a leader.

New destinations go to the partitions that have the fewest; existing ones stay where
they are. The pool cannot shrink.`,
		Example: `  quorate partition grow-pool 6`,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			if size, err = input.Count(args[0]); err != nil {
				return command.UsageErrorf("SIZE: %w", err)
			}
			return nil
		},
	}, func(ctx context.Context, _ []string) error {
		if now := len(poolOf(o.status)); size > now {
			if err := o.confirm(ctx, fmt.Sprintf("The pool cannot shrink again. Grow it from %d partitions to %d?", now, size)); err != nil {
				return err
			}
		}
		if _, err := callAnyNode(ctx, o, api.GrowPool, api.Pool{Size: size}); err != nil {
			return err
		}
		err := o.waitUntil(ctx, func() (string, error) {
			pool := poolOf(o.status)
			return leaderless(append(pool, make([]api.Partition, max(size-len(pool), 0))...)...), nil
		})
		if err != nil {
			return err
		}
		return report(o, poolOf(o.status), fmt.Sprintf("The pool has %s.", output.Counted(size, "partition")))
	})))
}

func newTransferLeaderCommand() *cobra.Command {
	o := new(operator)
	return o.commandWithStatus(&cobra.Command{
		Use:   "transfer-leader PARTITION NODE",
		Short: "Make a node the leader of a partition",
		Long: `Make NODE, which must hold a replica, the leader of PARTITION.

PARTITION is a name, a number or "metadata". The choice lasts while the node is up and
holds the replica. Clients see a short pause and no error.`,
		Example: `  quorate partition transfer-leader 2 b
  quorate partition transfer-leader payments a`,
	}, func(ctx context.Context, args []string) error {
		node, err := o.findNode(args[1])
		if err != nil {
			return err
		}
		if _, err := callAnyNode(ctx, o, api.TransferLeader, api.Leader{Partition: args[0], Node: node.ID}); err != nil {
			return err
		}
		if err := o.refresh(ctx); err != nil {
			return err
		}
		return report(o, findPartition(o.status, args[0]), fmt.Sprintf("%s leads partition %s.", node.Name, args[0]))
	})
}

func findPartition(s api.Status, word string) api.Partition {
	for _, p := range groupsOf(s) {
		if labelOf(p) == word || fmt.Sprint(p.ID) == word {
			return p
		}
	}
	return api.Partition{}
}
