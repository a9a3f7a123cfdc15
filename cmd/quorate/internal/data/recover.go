package data

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
)

func RecoverCommand() *cobra.Command {
	var (
		yes bool
		how cluster.Rebuild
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
		Args: command.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := config.Load(cmd.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			survivor, err := cluster.OpenSurvivor(s.Cluster.DataDir)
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
	config.AddDataFlags(cmd.Flags())
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	addAnywhereFlag(cmd.Flags(), &how)
	bar.Register(cmd.Flags())
	return cmd
}
