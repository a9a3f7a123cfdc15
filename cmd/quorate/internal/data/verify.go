package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

const metadataDir = "metadata"

var replicaDirName = regexp.MustCompile(`^(metadata|partition-\d+)$`)

// VerifyReport is the output of `verify --json`. A released field never changes, and lists are never null.
type VerifyReport struct {
	Sound bool `json:"sound"`
	// Damage is that of the node's own file.
	Damage   []damageReport  `json:"damage"`
	Replicas []replicaReport `json:"replicas"`
}

type replicaReport struct {
	Name   string         `json:"name"`
	Bytes  int64          `json:"bytes"`
	Damage []damageReport `json:"damage"`
	// Whole says that the damage leaves nothing of the replica usable.
	Whole bool `json:"whole_replica"`
	// UnreadableFrom is the log entry from which all sends and acknowledgements are affected.
	UnreadableFrom uint64       `json:"unreadable_from_entry,omitempty"`
	Messages       []LossReport `json:"affected_messages"`
}

type damageReport struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	Reason string `json:"reason"`
	// FirstEntry without LastEntry means all that follow.
	FirstEntry uint64 `json:"first_entry,omitempty"`
	LastEntry  uint64 `json:"last_entry,omitempty"`
}

// LossReport counts the messages of one destination that the damage affects.
type LossReport struct {
	Queue string `json:"queue,omitempty"`
	Topic string `json:"topic,omitempty"`
	// Target is set for messages in an outbox, which are being forwarded there.
	Target string `json:"target,omitempty"`
	Count  int    `json:"count"`
}

// VerifyCommand returns `quorate verify`.
func VerifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify DIR",
		Short: "Check a stopped node's data directory",
		Long: `Read every file of a data directory and check its checksums. Nothing is changed.

Damage is listed by file and offset, with the number of messages that it hits in
each queue, and the exit code is 1. A write that a crash cut short is not damage.`,
		Example: `  quorate verify quorate-data
  quorate verify /var/lib/quorate --json | jq '.replicas[].affected_messages'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := verifyDir(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			err = output.Result(cmd.OutOrStdout(), asJSON, report, report.text())
			if err == nil && !report.Sound {
				return fmt.Errorf("%s is damaged; a node rebuilds a damaged replica from the others when it runs", args[0])
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func verifyDir(ctx context.Context, dir string) (*VerifyReport, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	lock, err := storage.LockDirForReading(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; stop the node first", err)
	}
	defer func() { _ = lock.Close() }() // nothing was written
	if err := storage.CheckFormat(dir); err != nil {
		return nil, err
	}
	paths := lo.FilterMap(entries, func(e fs.DirEntry, _ int) (string, bool) {
		return filepath.Join(dir, e.Name()), replicaDirName.MatchString(e.Name())
	})

	report := &VerifyReport{Damage: []damageReport{}, Replicas: []replicaReport{}}
	_, err = storage.ReadFile(vfs.ReadOnly, filepath.Join(dir, datadir.RecordFile))
	switch found, damaged := errors.AsType[*storage.CorruptError](err); {
	case damaged:
		report.Damage = append(report.Damage, describeDamage(dir, storage.Damage{Path: found.Path, Offset: found.Offset, Reason: found.Reason}))
	case errors.Is(err, fs.ErrNotExist) && len(paths) == 0:
		return nil, fmt.Errorf("%s is not a node's data directory", dir)
	case errors.Is(err, fs.ErrNotExist):
		report.Damage = append(report.Damage, damageReport{File: datadir.RecordFile, Reason: "the file is missing"})
	case err != nil:
		return nil, err
	}
	if report.Sound = len(report.Damage) == 0; report.Sound {
		outlying, err := datadir.OutlyingReplicas(dir)
		if err != nil {
			return nil, err
		}
		paths = append(paths, outlying...)
	}
	for _, path := range paths {
		replica, err := verifyReplica(ctx, dir, path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Base(path), err)
		}
		report.Replicas, report.Sound = append(report.Replicas, replica), report.Sound && len(replica.Damage) == 0
	}
	return report, nil
}

func verifyReplica(ctx context.Context, dir, path string) (replicaReport, error) {
	name := filepath.Base(path)
	report := replicaReport{Name: name, Damage: []damageReport{}, Messages: []LossReport{}}
	in, err := storage.Inspect(ctx, path)
	if err != nil {
		return report, err
	}
	defer in.Close()
	for _, d := range in.Damage {
		report.Damage = append(report.Damage, describeDamage(dir, d))
	}
	report.Bytes, report.Whole = in.Bytes, !in.Complete
	if len(in.Damage) == 0 || !in.Complete || name == metadataDir {
		return report, nil
	}
	losses, unreadable, err := partition.Losses(in)
	for _, loss := range losses {
		if loss.Topic != "" {
			loss.Name = ""
		}
		row := LossReport{Queue: loss.Name, Topic: loss.Topic, Count: loss.Messages}
		if loss.Target.Name != "" {
			row.Target = loss.Target.String()
		}
		report.Messages = append(report.Messages, row)
	}
	report.UnreadableFrom = unreadable
	return report, err
}

func describeDamage(dir string, d storage.Damage) damageReport {
	report := damageReport{File: d.Path, Offset: d.Offset, Reason: d.Reason, FirstEntry: d.First}
	if relative, err := filepath.Rel(dir, d.Path); err == nil && filepath.IsLocal(relative) {
		report.File = relative
	}
	if d.Last != storage.ToTheEnd {
		report.LastEntry = d.Last
	}
	return report
}

func (d damageReport) String() string {
	text := fmt.Sprintf("%s at offset %d: %s", d.File, d.Offset, output.OneLine(d.Reason))
	switch {
	case d.FirstEntry == 0:
		return text
	case d.LastEntry == 0:
		return fmt.Sprintf("%s (entries from %d on)", text, d.FirstEntry)
	case d.LastEntry == d.FirstEntry:
		return fmt.Sprintf("%s (entry %d)", text, d.FirstEntry)
	}
	return fmt.Sprintf("%s (entries %d to %d)", text, d.FirstEntry, d.LastEntry)
}

func (r *VerifyReport) text() string {
	var text strings.Builder
	for _, d := range r.Damage {
		fmt.Fprintf(&text, "%s\n  the node's identity is lost\n", d)
	}
	for _, replica := range r.Replicas {
		replica.print(&text)
	}
	return text.String()
}

func (r replicaReport) print(text *strings.Builder) {
	if len(r.Damage) == 0 {
		fmt.Fprintf(text, "%s: sound\n", r.Name)
		return
	}
	fmt.Fprintf(text, "%s: DAMAGED\n", r.Name)
	for _, d := range r.Damage {
		fmt.Fprintf(text, "  %s\n", d)
	}
	for _, loss := range r.Messages {
		where := "queue " + output.Printable(loss.Queue)
		if loss.Topic != "" {
			where = "a subscription to " + output.Printable(loss.Topic)
		}
		if loss.Target != "" {
			where = "transfer from " + where + " to " + output.Printable(loss.Target)
		}
		fmt.Fprintf(text, "  affected: %s in %s\n", output.Counted(loss.Count, "message"), where)
	}
	switch {
	case r.Name == metadataDir:
		text.WriteString("  affected: this node's copy of the lists of nodes and destinations\n")
	case r.Whole:
		text.WriteString("  affected: every message of this replica\n")
	case r.UnreadableFrom > 0:
		fmt.Fprintf(text, "  affected: all sends and acknowledgements from entry %d on\n", r.UnreadableFrom)
	case len(r.Messages) == 0:
		text.WriteString("  affected: no message that is still queued\n")
	}
}
