package data

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// RecoverCommand returns `quorate recover`.
func RecoverCommand() *cobra.Command {
	var (
		yes bool
		how backup.Rebuild
		bar output.ProgressBar
	)
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Start a new cluster from one survivor, after a majority is lost for good",
		Long: `Turn a stopped node's data directory into the only node of a new cluster.

This can lose confirmed messages and repeat acknowledged ones. It says what the node has and
what may be lost, and asks before it goes on. If the other nodes' disks can be brought back,
do that instead. The old files are kept, so the disk needs room for the live messages again.`,
		Example: `  quorate recover --data /var/lib/quorate
  quorate recover --data /var/lib/quorate < /dev/null    # only look`,
		Args: command.ArgumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := config.Load(cmd.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			survivor, err := backup.OpenSurvivor(s.Cluster.DataDir)
			if err != nil {
				return err
			}
			defer survivor.Close()
			if _, err := io.WriteString(out, survivorReport(survivor)+restrictions(survivor.Image, how)+"\n"); err != nil {
				return err
			}
			if !yes {
				if err := command.Confirm(ctx, cmd, "Give up the other nodes, and make a new cluster of this one?"); err != nil {
					return err
				}
			}
			how.Progress = bar.Step("Copying")
			clusterID, kept, err := survivor.Recover(ctx, how)
			if bar.End(); err != nil {
				return command.Interrupted(ctx, err)
			}
			fmt.Fprintf(out, "Recovered. The old files are in %s; delete that once you are satisfied.\n", output.Printable(kept))
			return printNextSteps(out, s.Cluster.DataDir, clusterID)
		},
	}
	config.AddFlags(cmd.Flags(), "data")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	addAnywhereFlag(cmd.Flags(), &how)
	bar.Register(cmd.Flags())
	return cmd
}

const (
	// maxListed bounds each list in the report, which a person has to read.
	maxListed = 20
	// entryTime shows milliseconds, since the reader compares survivors by it.
	entryTime = "2006-01-02T15:04:05.000Z07:00"
)

// survivorReport says what a survivor has, and what recovering from it may cost.
func survivorReport(s *backup.Survivor) string {
	var r strings.Builder
	fmt.Fprintf(&r, "This node has the following of cluster %s.\n\n", output.Printable(s.ClusterID))
	reportPartitions(&r, s.Image)
	if !s.HasMetadata {
		r.WriteString("This node has no copy of the metadata. Destinations that its partitions do not show are forgotten.\n")
	}
	if s.Relearned > 0 {
		fmt.Fprintf(&r, "Found in the partitions and added to the metadata: %s.\n", output.Counted(s.Relearned, "destination"))
	}
	reportTransactions(&r, s.Image.Findings)
	for _, m := range s.Image.Findings.DeadLetters {
		if m.Lost > 0 {
			fmt.Fprintf(&r, "Lost: %s that partition %d had passed on to %s.\n", output.Counted(int(m.Lost), "dead letter"), m.Source, state.DeadMessageQueue)
		} else {
			fmt.Fprintf(&r, "Perhaps doubled: %s in %s may also still be in partition %d.\n", output.Counted(int(m.Doubled), "dead letter"), state.DeadMessageQueue, m.Source)
		}
	}
	r.WriteString(`
What the other nodes confirmed after a partition's last write is lost, and what was acknowledged
after it comes again. This node cannot tell whether there was any. A send that was never confirmed
may appear. Every message will be marked as redelivered.

The old nodes cannot join the new cluster. Wipe them before they run again: if a majority of them
meet, they carry on as the old cluster.
`)
	return r.String()
}

func reportPartitions(r *strings.Builder, im *backup.Image) {
	table := output.NewTable(r)
	fmt.Fprintln(table, "PARTITION\tMESSAGES\tLAST ENTRY\tLAST WRITE\tMAY BE LOST")
	for i, c := range im.Partitions {
		switch {
		case c.Lost:
			fmt.Fprintf(table, "%d\t-\t-\t-\teverything: this node has no copy\n", i+1)
		case c.State.Time() == 0:
			fmt.Fprintf(table, "%d\t0\t%d\t-\teverything: nothing had reached this node\n", i+1, c.Index)
		default:
			fmt.Fprintf(table, "%d\t%d\t%d\t%s\twhat came later\n", i+1, c.State.Messages(), c.Index, millis(c.State.Time()))
		}
	}
	_ = table.Flush() // a strings.Builder never fails
	r.WriteString("\n")

	for i, c := range im.Partitions {
		if !c.Lost {
			continue
		}
		var names []string
		for d := range im.Metadata.Catalog().ChangedSince(0) {
			if d.Partition == uint32(i+1) {
				names = append(names, output.Printable(d.Name.String()))
			}
		}
		fmt.Fprintf(r, "Partition %d starts empty, without its durable subscriptions. Its destinations: %s.\n", i+1, cmp.Or(listed(names), "none known"))
	}
}

func reportTransactions(r *strings.Builder, f recovery.Findings) {
	fmt.Fprintf(r, "Unfinished transactions: %d will be committed, %d rolled back, and %d stay prepared for their XA manager.\n",
		f.Committed, f.RolledBack, f.Waiting)
	if len(f.Doubts) == 0 {
		r.WriteString("This node's logs show no torn transaction, but cannot rule one out if a partition here lags or is lost.\n")
		return
	}
	fmt.Fprintf(r, "%s may be torn, and there may be others of which this node's logs show nothing:\n", output.Counted(len(f.Doubts), "transaction"))
	for _, d := range lo.Take(f.Doubts, maxListed) {
		fmt.Fprintf(r, "  %s\n", describeSuspect(d))
	}
	if more := len(f.Doubts) - maxListed; more > 0 {
		fmt.Fprintf(r, "  and %d more\n", more)
	}
}

func describeSuspect(d recovery.Suspect) string {
	name := fmt.Sprintf("%d of connection %d", d.Tx.Serial, d.Tx.Connection)
	user, own := session.SplitXID(d.XID)
	if xid, err := packet.ParseXID([]byte(own)); err == nil {
		name = fmt.Sprintf("XID %d %+q %+q", xid.Format, xid.Global, xid.Branch)
		if user != "" {
			name += " of " + output.Printable(user)
		}
	}
	present, absent := partitionList(d.Present), partitionList(d.Absent)
	switch d.Outcome {
	case state.OK:
		return fmt.Sprintf("%s: committed about %s in %s; its work may be missing in %s", name, millis(d.At), present, absent)
	case state.InDoubt:
		return fmt.Sprintf("%s: prepared in %s; its work is missing in %s", name, present, absent)
	default:
		return fmt.Sprintf("%s: rolled back in %s; it may have committed in %s", name, present, absent)
	}
}

func partitionList(ids []uint32) string {
	switch len(ids) {
	case 0:
		return "no partition here"
	case 1:
		return "partition " + listed(ids)
	}
	return "partitions " + listed(ids)
}

// listed joins the first maxListed items with commas.
func listed[T any](items []T) string {
	names := lo.Map(lo.Take(items, maxListed), func(item T, _ int) string { return fmt.Sprint(item) })
	if more := len(items) - maxListed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

func millis(at int64) string { return time.UnixMilli(at).UTC().Format(entryTime) }
