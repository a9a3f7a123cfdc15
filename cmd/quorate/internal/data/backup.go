// Package data holds the commands that copy, check and rebuild a cluster's data.
// backup reads a running cluster through the HTTP API. restore, recover and verify
// work on the data directory of a node that does not run.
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
	// backupSilence is longer than the node's own limit, so that the node's error is the one reported.
	backupSilence = 2 * backup.StallLimit
)

// BackupCommand returns `quorate backup`.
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
		Args: command.ArgumentsOfUse,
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

func describeBackup(c *backup.Contents) string {
	total := c.Total()
	return fmt.Sprintf("%s (%s) in %s of cluster %s as of %s", output.Counted(int(total.Messages), "message"), output.ByteSize(total.Bytes),
		output.Counted(len(c.Partitions), "partition"), output.Printable(c.ClusterID), c.Taken.UTC().Format(time.RFC3339))
}

// fetchBackup copies and verifies the backup of the first node that begins one.
func fetchBackup(ctx context.Context, nodes []api.Client, out io.Writer, progress backup.Progress) (backup.Contents, error) {
	var failures []string
	for _, node := range nodes {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		watchdog := time.AfterFunc(backupSilence, func() { cancel(fmt.Errorf("the node was silent for %v", backupSilence)) })
		body, err := node.OpenBackup(ctx)
		if watchdog.Stop(); err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", node.Address, err))
			continue
		}
		defer func() { _ = body.Close() }() // it was only read
		contents, err := backup.Scan(io.TeeReader(watchedReader{body, watchdog}, out), progress)
		if errors.Is(err, backup.ErrTruncated) {
			err = fmt.Errorf("%s stopped sending: %w", node.Address, err)
		}
		return contents, err
	}
	return backup.Contents{}, errors.New(strings.Join(failures, "; "))
}

// watchedReader runs the watchdog only during a read, so that a slow output is not blamed on the node.
type watchedReader struct {
	body     io.Reader
	watchdog *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(backupSilence)
	defer r.watchdog.Stop()
	return r.body.Read(p)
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
