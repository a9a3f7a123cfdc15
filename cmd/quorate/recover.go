package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster"
)

func newRecoverCommand() *cobra.Command {
	var (
		yes bool
		how cluster.Rebuild
		bar progressBar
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
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := loadSettings(cmd.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			survivor, err := cluster.OpenSurvivor(s.data)
			if err != nil {
				return err
			}
			defer survivor.Close()
			if _, err := io.WriteString(out, survivorReport(survivor)+restrictions(survivor.Image, how)+"\n"); err != nil {
				return err
			}
			if !yes {
				if err := askFirst(ctx, cmd, "Give up the other nodes, and make a new cluster of this one?"); err != nil {
					return err
				}
			}
			how.Progress = bar.step("Copying")
			clusterID, kept, err := survivor.Recover(ctx, how)
			if bar.end(); err != nil {
				return interrupted(ctx, err)
			}
			fmt.Fprintf(out, "Recovered. The old files are in %s; delete that once you are satisfied.\n", printable(kept))
			return printNextSteps(out, s.data, clusterID)
		},
	}
	addDataFlags(cmd.Flags())
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	addAnywhereFlag(cmd.Flags(), &how)
	bar.register(cmd.Flags())
	return cmd
}
