package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func newProviderCommand() *cobra.Command {
	return newGroupCommand("provider", "Name the remote brokers that bridges use",
		newListCommand(&cobra.Command{Use: "list", Short: "List the providers", Example: "  quorate provider list"},
			api.ListProviders, "PROVIDER, PROTOCOL, ADDRESS, USER, OPTIONS", func(p api.Provider) []string {
				return []string{p.Name, p.Protocol, p.Address, p.User, assignments(p.Options)}
			}),
		newProviderSetCommand(),
		newActionCommand(&cobra.Command{Use: "delete PROVIDER", Short: "Delete a provider", Example: "  quorate provider delete east"},
			api.DeleteProvider, byName, "The bridges that use it will stop. Delete the provider %s?", "The provider %s is deleted."))
}

func assignments(values map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		words = append(words, key+"="+output.ShellWord(values[key]))
	}
	return strings.Join(words, " ")
}

func newProviderSetCommand() *cobra.Command {
	provider := api.NewProvider{}
	var passwordFile string
	cmd := newCommand(&cobra.Command{
		Use:   "set PROVIDER ADDRESSES [OPTION=VALUE...]",
		Short: "Create or replace a provider",
		Long:  "Create a provider, or replace all that it has. ADDRESSES is the remote broker's address list.",
		Example: `  quorate provider set east mq://east-1:7676,mq://east-2:7676 --remote-user bridge --remote-password-file secret
  quorate queue set orders push_to=queue:orders@east`,
	}, func(ctx context.Context, o *operator, args []string) (err error) {
		provider.Name, provider.Address = args[0], args[1]
		if provider.Options, err = parseAssignments(args[2:]); err != nil {
			return err
		}
		if passwordFile != "" {
			if provider.Password, err = input.NewPasswordFile(passwordFile); err != nil {
				return fmt.Errorf("--remote-password-file: %w", err)
			}
		}
		return callAndReport(ctx, o, api.PutProvider, provider, func(p api.Provider) string { return fmt.Sprintf("The provider %s is at %s.", p.Name, p.Address) })
	})
	cmd.Flags().StringVar(&provider.Protocol, "protocol", api.OpenMQ, "what the remote broker speaks: openmq or stomp")
	completeFlag(cmd, "protocol", api.OpenMQ, api.STOMP)
	cmd.Flags().StringVar(&provider.User, "remote-user", "", "log in there as `NAME`")
	cmd.Flags().StringVar(&passwordFile, "remote-password-file", "", "read that user's password from `FILE`")
	return cmd
}

func newVariableCommand() *cobra.Command {
	return newGroupCommand("variable", "Set the values of ${name} in bridges' routes",
		newListCommand(&cobra.Command{Use: "list", Short: "List the variables", Example: "  quorate variable list"},
			api.ListVariables, "VARIABLE, VALUE", func(v api.Variable) []string { return []string{v.Name, v.Value} }),
		newCommand(&cobra.Command{Use: "set VARIABLE VALUE", Short: "Create or change a variable", Example: "  quorate variable set region eu"},
			func(ctx context.Context, o *operator, args []string) error {
				if _, err := call(ctx, o, api.PutVariable, api.NewVariable{NameRef: byName(args[0]), Value: args[1]}); err != nil {
					return err
				}
				return report(o, api.Variable{Name: args[0], Value: args[1]}, fmt.Sprintf("${%s} is %s.", args[0], args[1]))
			}),
		newActionCommand(&cobra.Command{Use: "delete VARIABLE", Short: "Delete a variable", Example: "  quorate variable delete region"},
			api.DeleteVariable, byName, "Delete the variable %s?", "The variable %s is deleted."))
}

func newBridgeCommand() *cobra.Command {
	return newGroupCommand("bridge", "Watch the bridges that push_to and pull_from make",
		newListCommand(&cobra.Command{
			Use:   "list",
			Short: "List the bridges of the whole cluster",
			Long:  "List the bridges, with the node that runs each. The counts start when that node takes it over.",
			Example: `  quorate queue set orders push_to=queue:orders@east
  quorate bridge list
  quorate bridge list --search retrying`,
		}, api.ListBridges, "DESTINATION, DIRECTION, ROUTES, STATE, NODE, FORWARDED, DEAD, LOOPED, LAST ERROR", func(b api.Bridge) []string {
			return []string{
				b.Destination, b.Direction, strings.Join(b.Routes, ","), b.State, b.Node,
				number(b.Forwarded), number(b.Dead), number(b.Looped), b.LastError,
			}
		}))
}
