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

// RestoreCommand returns `quorate restore`.
func RestoreCommand() *cobra.Command {
	var (
		checkOnly bool
		how       backup.Rebuild
		bar       output.ProgressBar
	)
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
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := config.Load(cmd.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			r := &backupFile{name: args[0], file: os.Stdin, bar: &bar, out: cmd.OutOrStdout()}
			if r.name != standardStream {
				if r.file, err = os.Open(r.name); err != nil {
					return err
				}
				defer func() { _ = r.file.Close() }() // it was only read
			} else if r.name = "standard input"; output.IsTerminal(r.file) {
				return command.UsageErrorf("a backup is not text: give a FILE, or redirect standard input")
			}
			if !checkOnly {
				return r.restore(cmd.Context(), s.Cluster.DataDir, how)
			}
			contents, err := r.verify(cmd.Context())
			if err == nil {
				_, err = fmt.Fprintf(r.out, "The backup is sound: %s.\n", describeBackup(contents))
			}
			return err
		},
	}
	config.AddFlags(cmd.Flags(), "data")
	cmd.Flags().BoolVar(&checkOnly, "check", false, "only verify the backup")
	addAnywhereFlag(cmd.Flags(), &how)
	bar.Register(cmd.Flags())
	return cmd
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

// backupFile is the backup that restore was given.
type backupFile struct {
	name string
	file *os.File
	bar  *output.ProgressBar
	out  io.Writer
}

func (r *backupFile) verify(ctx context.Context) (*backup.Contents, error) {
	defer r.bar.End()
	contents, err := backup.Check(ctx, r.file, r.bar.Step("Verifying"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, command.Interrupted(ctx, err))
	}
	return &contents, nil
}

func (r *backupFile) restore(ctx context.Context, dir string, how backup.Rebuild) error {
	if err := backup.CheckEmpty(dir); err != nil {
		return err
	}
	// A pipe can be read only once. It is verified as it is unpacked, before anything is published.
	if start, err := r.file.Seek(0, io.SeekCurrent); err == nil {
		if _, err := r.verify(ctx); err != nil {
			return err
		}
		if _, err := r.file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	image, contents, err := backup.Open(r.file)
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	how.Progress = r.bar.Step("Restoring")
	clusterID, err := backup.Restore(ctx, dir, image, how)
	if r.bar.End(); err != nil {
		return fmt.Errorf("restore %s: %w", r.name, command.Interrupted(ctx, err))
	}
	fmt.Fprintf(r.out, "Restored %s.\n", describeBackup(&contents))
	if n := image.Findings.Waiting; n > 0 {
		fmt.Fprintf(r.out, "Prepared and waiting for a transaction manager: %s.\n", output.Counted(n, "XA transaction"))
	}
	fmt.Fprint(r.out, restrictions(image, how))
	return printNextSteps(r.out, dir, clusterID)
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
