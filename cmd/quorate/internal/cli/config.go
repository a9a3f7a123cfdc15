package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/port"
)

func newConfigCommand() *cobra.Command {
	return newGroupCommand("config", "Check a configuration file, and compare the cluster with it",
		newConfigCheckCommand(), newConfigApplyCommand(), newConfigShowCommand(),
		newPagedCommand(&cobra.Command{Use: "describe", Short: "List the settings that a destination can have", Example: "  quorate config describe"},
			api.ListDescriptors, "SETTING, DEFAULT, MEANING", func(d api.Descriptor) []string {
				if d.Kind == "choice" {
					d.Meaning += " (" + strings.Join(d.Choices, ", ") + ")"
				}
				return []string{d.Key, d.Default, d.Meaning}
			}),
		newListCommand(&cobra.Command{Use: "policies", Short: "List the settings that are given to wildcards", Example: "  quorate config policies"},
			api.ListPolicies, "POLICY, SETTINGS", func(e api.Entry) []string { return []string{e.Destination, assignments(e.Settings)} }))
}

// readGivenConfig reads the file that a command was given, or the one that the variable names.
func readGivenConfig(args []string) (*config.Settings, error) {
	path := cmp.Or(strings.Join(args, ""), os.Getenv(config.FileVariable))
	if path == "" {
		return nil, command.UsageErrorf("FILE is missing, and $%s is not set", config.FileVariable)
	}
	s := new(config.Settings)
	return s, s.ReadFile(path)
}

func newConfigCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Check a configuration file",
		Long:    "Check FILE, or $" + config.FileVariable + ", as a node would at its start, and load its certificates.\nIt needs no cluster.",
		Example: "  quorate config check /etc/quorate.toml",
		Args:    command.ArgumentsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := readGivenConfig(args)
			if err != nil {
				return err
			}
			if err := cluster.CheckSecret(s.Cluster.Secret); err != nil {
				return err
			}
			if _, err := port.LoadTLS(s.TLS); err != nil {
				return err
			}
			c := s.Declared
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The file is valid. It has %d [[queue]] or [[topic]], %d [[partition]], %d [[provider]] and %d [[user]].\n",
				len(c.Entries), len(c.Partitions), len(c.Providers), len(c.Users))
			return err
		},
	}
}

func newConfigApplyCommand() *cobra.Command {
	wanted := api.Application{}
	cmd := newCommand(&cobra.Command{
		Use:   "apply [FILE]",
		Short: "Make the cluster match a configuration file",
		Long: `Make the cluster's destinations, policies, providers, variables and users match FILE, or $` + config.FileVariable + `.

Each gets exactly what the file gives it. What only the cluster has is listed, and removed
only with --prune. No message is ever deleted. Before it changes or removes anything that
exists, or brings back a user who was removed, it shows the changes and asks. A node's own
keys are checked and otherwise ignored.`,
		Example: `  quorate config apply quorate.toml --dry-run
  quorate config apply quorate.toml --prune --yes`,
	}, func(ctx context.Context, o *operator, args []string) error {
		s, err := readGivenConfig(args)
		if err != nil {
			return err
		}
		wanted.Config = s.Declared
		if !wanted.DryRun && !o.yes {
			if err := confirmChanges(ctx, o, wanted); err != nil {
				return err
			}
		}
		applied, err := callWithin(ctx, 0, o, api.ApplyConfig, wanted)
		if err != nil {
			return err
		}
		return showChanges(o, applied, wanted.DryRun)
	}, withYesFlag)
	cmd.Flags().BoolVar(&wanted.DryRun, "dry-run", false, "only show what would change")
	cmd.Flags().BoolVar(&wanted.Prune, "prune", false, "also remove the policies, settings, providers, variables and users that the file lacks")
	return cmd
}

func confirmChanges(ctx context.Context, o *operator, wanted api.Application) error {
	wanted.DryRun = true
	plan, err := callWithin(ctx, 0, o, api.ApplyConfig, wanted)
	if err != nil || !slices.ContainsFunc(plan.Changes, func(c api.Change) bool {
		return c.Action == api.Update || c.Action == api.Remove || c.WasRemoved && strings.HasPrefix(c.Subject, "user:")
	}) {
		return err
	}
	t := output.NewTable(o.cmd.ErrOrStderr())
	writeChanges(t, plan.Changes)
	return cmp.Or(t.Flush(), o.confirm(ctx, "Make these changes?"))
}

func writeChanges(t output.Table, changes []api.Change) {
	for _, c := range changes {
		if c.WasRemoved {
			c.Details = append([]string{"was removed, and comes back"}, c.Details...)
		}
		if c.Error != "" {
			c.Action, c.Details = "FAILED", []string{c.Error}
		}
		t.Row(c.Action, c.Subject, strings.Join(c.Details, "; "))
	}
}

func showChanges(o *operator, applied api.Applied, dryRun bool) error {
	made := 0
	var failures []error
	for _, c := range applied.Changes {
		if c.Error != "" {
			failures = append(failures, fmt.Errorf("%s: %s", c.Subject, c.Error))
		} else if c.Action != api.Keep {
			made++
		}
	}
	err := show(o, applied, nil, func(t output.Table) {
		if writeChanges(t, applied.Changes); dryRun {
			t.Row(fmt.Sprintf("This would make %s.", output.Counted(made, "change")))
		} else {
			t.Row(fmt.Sprintf("Made %s.", output.Counted(made, "change")))
		}
	})
	return cmp.Or(err, errors.Join(failures...))
}

func newConfigShowCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:   "show",
		Short: "Print the cluster's configuration as a file",
		Long: `Print all that has been configured in the cluster, as a file that "config apply" takes.

It holds no secret: applied to the same cluster, it leaves passwords as they are.`,
		Example: "  quorate config show > cluster.toml",
	}, func(ctx context.Context, o *operator, _ []string) error {
		declared, err := call(ctx, o, api.GetConfig, api.Empty{})
		if err != nil {
			return err
		}
		if o.asJSON {
			return output.JSON(o.cmd.OutOrStdout(), declared)
		}
		return config.Write(o.cmd.OutOrStdout(), declared)
	})
}
