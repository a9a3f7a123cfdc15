package data

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
)

type restoreOptions struct {
	checkOnly bool
	how       backup.Rebuild
	bar       output.ProgressBar
}

// RestoreCommand returns `quorate restore`.
func RestoreCommand() *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Start a new cluster from a backup",
		Long: `Verify the backup in FILE, or on standard input if FILE is "-", and make an empty data
directory the first node of a new cluster that holds it.

Restore on one host only. Start that node, then the others with empty directories and
--join: they copy the partitions from it. Every message comes again marked as redelivered.`,
		Example: `  quorate restore monday.qbk --data /var/lib/quorate
  quorate restore monday.qbk --check
  zstd -dc monday.qbk.zst | quorate restore - --data /var/lib/quorate`,
		Args: command.ArgumentsOfUse,
		RunE: o.run,
	}
	config.AddFlags(cmd.Flags(), "data")
	cmd.Flags().BoolVar(&o.checkOnly, "check", false, "only verify the backup")
	addAnywhereFlag(cmd.Flags(), &o.how)
	o.bar.Register(cmd.Flags())
	return cmd
}

func (o *restoreOptions) run(cmd *cobra.Command, args []string) error {
	s, err := config.Load(cmd.Flags(), os.Getenv)
	if err != nil {
		return err
	}
	name, file := "standard input", os.Stdin
	if args[0] != standardStream {
		name = args[0]
		if file, err = os.Open(name); err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // it was only read
	} else if output.IsTerminal(file) {
		return command.UsageErrorf("a backup is not text: give a FILE, or redirect standard input")
	}
	if !o.checkOnly {
		return o.restore(cmd, name, file, s.Cluster.DataDir)
	}
	contents, err := o.verify(cmd.Context(), name, file)
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The backup is sound: %s.\n", describeBackup(contents))
	}
	return err
}

func addAnywhereFlag(flags *pflag.FlagSet, how *backup.Rebuild) {
	flags.BoolVar(&how.Anywhere, "anywhere", false, "let any node hold the partitions that were kept to named nodes")
}

// restrictions warns of the partitions that only nodes with the old names may hold.
func restrictions(image *backup.Image, how backup.Rebuild) string {
	var text strings.Builder
	for _, g := range image.Metadata.Layout().Groups {
		if len(g.Allowed) > 0 && !how.Anywhere {
			fmt.Fprintf(&text, "Partition %d (%s) gets copies only on nodes named %s; --anywhere would lift that.\n",
				g.ID, output.Printable(g.Name), output.Printable(listed(g.Allowed)))
		}
	}
	return text.String()
}

func (o *restoreOptions) verify(ctx context.Context, name string, file io.Reader) (*backup.Contents, error) {
	defer o.bar.End()
	contents, err := backup.Check(ctx, file, o.bar.Step("Verifying"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, command.Interrupted(ctx, err))
	}
	return &contents, nil
}

func (o *restoreOptions) restore(cmd *cobra.Command, name string, file io.ReadSeeker, dir string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if err := backup.CheckEmpty(dir); err != nil {
		return err
	}
	// A pipe can be read only once. It is verified as it is unpacked, before anything is published.
	if start, err := file.Seek(0, io.SeekCurrent); err == nil {
		if _, err := o.verify(ctx, name, file); err != nil {
			return err
		}
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	image, contents, err := backup.Open(file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	o.how.Progress = o.bar.Step("Restoring")
	clusterID, err := backup.Restore(ctx, dir, image, o.how)
	if o.bar.End(); err != nil {
		return fmt.Errorf("restore %s: %w", name, command.Interrupted(ctx, err))
	}
	fmt.Fprintf(out, "Restored %s.\n", describeBackup(&contents))
	if n := image.Findings.Waiting; n > 0 {
		fmt.Fprintf(out, "Prepared and waiting for a transaction manager: %s.\n", output.Counted(n, "XA transaction"))
	}
	fmt.Fprint(out, restrictions(image, o.how))
	return printNextSteps(out, dir, clusterID)
}

func printNextSteps(out io.Writer, dir, clusterID string) error {
	_, err := fmt.Fprintf(out, `
%s is now the only node of the new cluster %s. Start it with its usual settings:

    quorate serve --data %s

Then start the other nodes with empty data directories and --join. Until they have caught up there is one copy.
Applications must open new connections: those to the old cluster cannot resume.
`, output.Printable(dir), clusterID, output.ShellWord(output.Printable(dir)))
	return err
}
