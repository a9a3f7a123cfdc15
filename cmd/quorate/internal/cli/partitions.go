package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func newPartitionCommand() *cobra.Command {
	return newGroupCommand("partition", "List and create partitions, and move their leaders",
		newCommand(&cobra.Command{
			Use:   "list",
			Short: "List the metadata group and the partitions, with their replicas",
			Example: `  quorate partition list
  quorate partition list --json | jq '.[] | {id, leader}'`,
		}, func(_ context.Context, o *operator, _ []string) error {
			return showStatus(o, groupsOf(o.status), func(t output.Table) { writePartitions(t, o.status) })
		}, withStatus),
		newPartitionCreateCommand(), newGrowPoolCommand(), newTransferLeaderCommand())
}

func newPartitionCreateCommand() *cobra.Command {
	var spec api.NewPartition
	cmd := newCommand(&cobra.Command{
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
	}, func(ctx context.Context, o *operator, args []string) error {
		spec.Name = args[0]
		created, err := callAnyNode(ctx, o, api.CreatePartition, spec)
		if err != nil {
			return err
		}
		if err := o.waitUntil(ctx, func() (string, error) { return leaderless(partitionByID(o.status, created.ID)), nil }); err != nil {
			return err
		}
		p := partitionByID(o.status, created.ID)
		p.Name = spec.Name
		return report(o, p, fmt.Sprintf("Partition %s exists, with the number %d.", spec.Name, created.ID))
	}, withStatus, withWaitFlags)
	cmd.Flags().IntVar(&spec.Replicas, "replicas", 0, "keep `N` copies (default: as many as the pool's partitions)")
	cmd.Flags().StringSliceVar(&spec.AllowedNodes, "allowed-nodes", nil, "only the nodes called `NAME,...` may hold it (default: any)")
	cmd.Flags().StringVar(&spec.Directory, "directory", "", "each node keeps its replica under this absolute `DIR` (default: its data directory)")
	return cmd
}

// leaderless says how many of the partitions have no leader, or nothing if all have one.
func leaderless(partitions ...api.Partition) string {
	if left := lo.CountBy(partitions, func(p api.Partition) bool { return p.Leader == "" }); left > 0 {
		return "waiting for the leader of " + output.Counted(left, "partition")
	}
	return ""
}

func poolOf(s api.Status) []api.Partition {
	return slices.DeleteFunc(slices.Clone(s.Partitions), func(p api.Partition) bool { return p.Name != "" || p.InMemory })
}

func newGrowPoolCommand() *cobra.Command {
	var size int
	return newCommand(&cobra.Command{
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
	}, func(ctx context.Context, o *operator, _ []string) error {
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
	}, withStatus, withWaitFlags, withYesFlag)
}

func newTransferLeaderCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:   "transfer-leader PARTITION NODE",
		Short: "Make a node the leader of a partition",
		Long: `Make NODE, which must hold a replica, the leader of PARTITION.

PARTITION is a name, a number or "metadata". The choice lasts while the node is up and
holds the replica. Clients see a short pause and no error.`,
		Example: `  quorate partition transfer-leader 2 b
  quorate partition transfer-leader payments a`,
	}, func(ctx context.Context, o *operator, args []string) error {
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
	}, withStatus)
}

// findPartition takes a label or a number.
func findPartition(s api.Status, word string) api.Partition {
	return lo.FindOrElse(groupsOf(s), api.Partition{}, func(p api.Partition) bool { return labelOf(p) == word || fmt.Sprint(p.ID) == word })
}

// partitionByID returns only the ID if the status does not list the partition yet.
func partitionByID(s api.Status, id uint32) api.Partition {
	return lo.FindOrElse(s.Partitions, api.Partition{ID: id}, func(p api.Partition) bool { return p.ID == id })
}

func writePartitions(t output.Table, s api.Status) {
	var notes []string
	t.Row("PARTITION", "LEADER", "REPLICAS", "WANTED", "ALLOWED NODES")
	for _, p := range groupsOf(s) {
		t.Row(labelOf(p), p.Leader, strings.Join(describeReplicas(p), ", "),
			number(p.WantedReplicas), cmp.Or(strings.Join(p.AllowedNodes, ", "), "any"))
		if p.InMemory {
			notes = append(notes, fmt.Sprintf("Partition %s is in memory.", labelOf(p)))
		} else if p.Directory != "" {
			notes = append(notes, fmt.Sprintf("Partition %s is kept under %s.", labelOf(p), p.Directory))
		}
		for _, fault := range p.Faults {
			notes = append(notes, fmt.Sprintf("Partition %s on %s: %s", labelOf(p), fault.Node, fault.Reason))
		}
	}
	if c := s.Controller; c.Paused || !c.Settled {
		notes = append(notes, describeController(c))
	}
	if len(notes) > 0 {
		t.Gap()
	}
	for _, note := range notes {
		t.Row(note)
	}
}

// groupsOf returns the metadata group and the partitions.
func groupsOf(s api.Status) []api.Partition {
	return append([]api.Partition{s.Metadata}, s.Partitions...)
}

// labelOf returns the word by which commands name a partition.
func labelOf(p api.Partition) string {
	if p.ID == 0 {
		return "metadata"
	}
	return cmp.Or(p.Name, fmt.Sprint(p.ID))
}

func describeReplicas(p api.Partition) (replicas []string) {
	for _, name := range p.Replicas {
		switch {
		case slices.ContainsFunc(p.Faults, func(f api.Fault) bool { return f.Node == name }):
			name += " (faulty)"
		case slices.Contains(p.Missing, name):
			name += " (copy lost)"
		case slices.Contains(p.Leaving, name):
			name += " (leaving)"
		}
		replicas = append(replicas, name)
	}
	for _, j := range p.Joining {
		replicas = append(replicas, describeJoining(j))
	}
	return replicas
}

func describeJoining(j api.Joining) string {
	if j.InstallingSnapshot {
		return j.Node + " (joining, copying a snapshot)"
	}
	return fmt.Sprintf("%s (joining, %d behind)", j.Node, j.EntriesBehind)
}

func newControllerCommand() *cobra.Command {
	return newGroupCommand("controller", "Pause and resume the moving of replicas",
		newControllerSwitch(api.PauseController, true, "The controller is paused.", &cobra.Command{
			Use:   "pause",
			Short: "Stop moving replicas",
			Long: `Stop moving replicas until resume, through restarts too.

No dead node's replicas are rebuilt meanwhile, and drains and removals wait. Elections go on.`,
			Example: `  quorate controller pause`,
		}),
		newControllerSwitch(api.ResumeController, false, "The controller is running.", &cobra.Command{
			Use:     "resume",
			Short:   "Move replicas again",
			Example: `  quorate controller resume`,
		}))
}

func newControllerSwitch(route api.Route[api.Empty, api.Empty], paused bool, sentence string, cmd *cobra.Command) *cobra.Command {
	return newCommand(cmd, func(ctx context.Context, o *operator, _ []string) error {
		if _, err := callAnyNode(ctx, o, route, api.Empty{}); err != nil {
			return err
		}
		if err := o.refresh(ctx); err != nil {
			return err
		}
		state := o.status.Controller
		state.Paused = paused // the node that answers may not have heard yet
		return report(o, state, sentence)
	}, withStatus)
}

func describeController(c api.Controller) string {
	switch {
	case c.Paused:
		return "The controller is paused."
	case c.Waiting != "":
		return "The controller is waiting: " + c.Waiting
	case !c.Settled:
		return "The controller is moving replicas."
	}
	return "Every replica is in its place."
}
