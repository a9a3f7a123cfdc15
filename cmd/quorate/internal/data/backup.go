package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/storage/vfs"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// standardStream stands for standard input or output where a FILE is expected.
	standardStream = "-"
	// backupSilence outlasts the node's own limits, so that its reason comes first.
	backupSilence = 2 * backup.StallLimit
)

func BackupCommand() *cobra.Command {
	var (
		address connect.Flags
		force   bool
		bar     output.ProgressBar
	)
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running cluster into one file",
		Long: `Copy the whole cluster, as it is at one instant, into FILE, or to standard output if FILE is "-".

Writes wait only while the instant is captured, not for the copy. FILE appears only once it
is complete, verified and synced. Every partition needs a leader.`,
		Example: `  quorate backup monday.qbk
  quorate backup - | zstd > monday.qbk.zst`,
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			nodes, err := address.APIClients()
			if err != nil {
				return err
			}
			var contents backup.Contents
			fetch := func(out io.Writer) (err error) {
				defer bar.End()
				contents, err = fetchBackup(cmd.Context(), nodes, out, bar.Step("Copying"))
				return err
			}
			report := cmd.OutOrStdout()
			switch {
			case args[0] != standardStream:
				err = writeAtomically(args[0], force, fetch)
			case output.IsTerminal(os.Stdout):
				return command.UsageErrorf("a backup is not text: give a FILE, or redirect standard output")
			default:
				report, err = cmd.ErrOrStderr(), fetch(cmd.OutOrStdout())
			}
			if err != nil {
				return fmt.Errorf("no backup was made: %w", command.Interrupted(cmd.Context(), err))
			}
			_, err = fmt.Fprintf(report, "Backed up %s. Writes waited about %v.\n",
				describeBackup(&contents), max(contents.Pause.Round(time.Millisecond), time.Millisecond))
			return err
		},
	}
	address.Register(cmd.Flags())
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	bar.Register(cmd.Flags())
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "" {
		return errors.New(`FILE is missing: give a path, or "-" for a pipe`)
	}
	return command.NoArguments(cmd, args[1:])
}

func describeBackup(c *backup.Contents) string {
	total := c.Total()
	return fmt.Sprintf("%s (%s) in %s of cluster %s as of %s", output.Counted(int(total.Messages), "message"), output.ByteSize(total.Bytes),
		output.Counted(len(c.Partitions), "partition"), output.Printable(c.ClusterID), c.Taken.UTC().Format(time.RFC3339))
}

// fetchBackup copies and verifies the backup of the first node that begins one.
func fetchBackup(ctx context.Context, nodes []api.Client, out io.Writer, progress backup.Progress) (backup.Contents, error) {
	var failures []string
	for _, node := range nodes {
		in, err := openBackup(ctx, node)
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", node.Address, err))
			continue
		}
		contents, err := backup.Scan(io.TeeReader(in, out), progress)
		if in.close(); errors.Is(err, backup.ErrTruncated) {
			err = fmt.Errorf("%s stopped sending: %w", node.Address, err)
		}
		return contents, err
	}
	return backup.Contents{}, errors.New(strings.Join(failures, "; "))
}

// download is a response that is given up on when the node falls silent.
type download struct {
	body     io.ReadCloser
	watchdog *time.Timer
	cancel   context.CancelCauseFunc
}

func openBackup(ctx context.Context, node api.Client) (d *download, err error) {
	d = new(download)
	ctx, d.cancel = context.WithCancelCause(ctx)
	d.watchdog = time.AfterFunc(backupSilence, func() { d.cancel(fmt.Errorf("the node was silent for %v", backupSilence)) })
	defer d.watchdog.Stop()
	if d.body, err = node.OpenBackup(ctx); err != nil {
		d.cancel(nil)
		return nil, err
	}
	return d, nil
}

func (d *download) Read(p []byte) (int, error) {
	d.watchdog.Reset(backupSilence)
	defer d.watchdog.Stop()
	return d.body.Read(p)
}

func (d *download) close() {
	_ = d.body.Close()
	d.cancel(nil)
}

// writeAtomically makes path appear complete and durable, readable by its owner alone, or not at all.
func writeAtomically(path string, replace bool, fill func(io.Writer) error) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf(`%s exists and is not a plain file; for a device or a pipe, give "-" and redirect`, path)
	case !replace:
		return fmt.Errorf("%s exists; --force replaces it", path)
	}
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, filepath.Base(path)+".partial-*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w", dir, failure.Err)
	} else if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return vfs.OS.SyncDir(dir)
}
