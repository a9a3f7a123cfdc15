package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const policyNote = `A name with * or > is a policy for all the KINDS that match; put it in quotes.
"quorate config describe" lists the settings.`

// parseAssignments reads arguments of the form KEY=VALUE.
func parseAssignments(args []string) (map[string]string, error) {
	values := map[string]string{}
	for _, arg := range args {
		key, value, found := strings.Cut(arg, "=")
		if _, repeated := values[key]; repeated {
			return nil, command.UsageErrorf("%s is given twice", key)
		} else if !found || key == "" {
			return nil, command.UsageErrorf("%q is not KEY=VALUE", arg)
		}
		values[key] = value
	}
	return values, nil
}

func (k kind) create() *cobra.Command {
	var partition string
	cmd := k.describe("create NAME [KEY=VALUE...]", "Create a KIND, with settings", "If it exists, it only gets the settings.",
		"SAMPLE", "SAMPLE max_depth=100000 when_full=block")
	k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, args []string) error {
		if strings.ContainsAny(s.Destination, "*>") {
			return command.UsageErrorf("a name with * or > is a policy, which \"quorate %s set\" makes", k)
		}
		if partition != "" {
			args = append(args, "partition="+partition)
		}
		values, err := parseAssignments(args)
		if err != nil {
			return err
		}
		if _, err := call(ctx, o, api.CreateDestination, api.NewDestination{DestinationRef: s.DestinationRef, Settings: values}); err != nil {
			return err
		}
		return callAndReport(ctx, o, api.GetDestination, s.DestinationRef, func(d api.Destination) string {
			return fmt.Sprintf("The %s is in partition %s.", s.label, cmp.Or(values["partition"], number(d.Partition)))
		})
	})
	if k == api.KindQueue {
		cmd.Flags().StringVar(&partition, "partition", "", "the same as partition=`NAME`")
	}
	return cmd
}

// showSettings sends a request whose answer is all of a destination's settings. It shows those with the given keys, or all.
func showSettings[Request any](ctx context.Context, o *operator, route api.Route[Request, api.Settings], request Request, keys []string) error {
	all, err := call(ctx, o, route, request)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(all.Settings, func(s api.Setting) bool { return keys != nil && !slices.Contains(keys, s.Key) })
	return showRows(o, api.Page[api.Setting]{Items: rows}, "SETTING, VALUE, FROM", func(s api.Setting) []string {
		return []string{s.Key, s.Value, cmp.Or(s.Source, "default")}
	})
}

func (k kind) settings() *cobra.Command {
	cmd := k.describe("settings NAME", "Show a KIND's settings, and where each comes from", "The KIND need not exist yet. "+policyNote, "SAMPLE")
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, _ []string) error {
		return showSettings(ctx, o, api.GetSettings, s.DestinationRef, nil)
	})
}

func (k kind) set() *cobra.Command {
	cmd := k.describe("set NAME KEY=VALUE...", "Change settings of a KIND or a policy", "They take effect at once. "+policyNote,
		"SAMPLE redelivery_limit=5 redelivery_delay=10s", "'SAMPLE.>' roles=billing=read+write,audit=read")
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, args []string) error {
		values, err := parseAssignments(args)
		if err != nil {
			return err
		}
		return showSettings(ctx, o, api.ChangeSettings, api.SettingsChange{DestinationRef: s.DestinationRef, Set: values}, slices.Collect(maps.Keys(values)))
	})
}

func (k kind) unset() *cobra.Command {
	cmd := k.describe("unset NAME KEY...", "Leave settings of a KIND to policies and defaults", policyNote, "SAMPLE redelivery_limit")
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, keys []string) error {
		return showSettings(ctx, o, api.ChangeSettings, api.SettingsChange{DestinationRef: s.DestinationRef, Unset: keys}, keys)
	})
}
