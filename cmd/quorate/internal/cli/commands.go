// Package cli holds the commands that show and change a running cluster through
// its HTTP API. To add one, build it with newCommand, or with newListCommand or
// newActionCommand if it fits those, and list it in its group.
//
// Invariants:
//
//   - A request that changes something goes to one node and is not repeated,
//     unless it is safe to repeat. An unknown outcome is reported as unknown.
//   - A command whose output is incomplete fails, so that no script takes a part for the whole.
//   - Text from the cluster is escaped before it is printed, since clients choose some of it.
package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// Commands returns the package's commands, apart from status, in the order of the help.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		newOverviewCommand(), newQueueCommand(), newTopicCommand(), newSubscriptionCommand(),
		newConnectionCommand(), newTransactionCommand(), newUserCommand(),
		newBridgeCommand(), newProviderCommand(), newVariableCommand(), newConfigCommand(),
		newNodeCommand(), newPartitionCommand(), newControllerCommand(),
	}
}

// newCommand gives cmd the flags for connecting, --json, and shell completion.
// The words in its Use after the first are its arguments.
func newCommand(cmd *cobra.Command, run func(ctx context.Context, o *operator, args []string) error, options ...option) *cobra.Command {
	o := &operator{cmd: cmd}
	cmd.Args, cmd.ValidArgsFunction = command.ArgumentsOfUse, o.complete
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if o.timeout < 0 {
			return command.UsageErrorf("--timeout cannot be negative")
		}
		if o.nodes, err = o.address.APIClients(); err == nil && o.needsStatus {
			err = o.refresh(cmd.Context())
		}
		if err != nil {
			return err
		}
		return run(cmd.Context(), o, args)
	}
	o.address.Register(cmd.Flags())
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	for _, apply := range options {
		apply(o)
	}
	return cmd
}

// option adds a feature to a command.
type option func(*operator)

// withStatus fetches o.status before the command runs.
func withStatus(o *operator) { o.needsStatus = true }

// withWaitFlags is for a command that calls o.waitUntil.
func withWaitFlags(o *operator) {
	o.cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "return once the cluster has taken the order")
	o.cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "stop waiting after `D`, and fail; the work goes on (default: no limit)")
}

// withYesFlag is for a command that calls o.confirm.
func withYesFlag(o *operator) { o.cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "ask no question") }

// withSelectorFlag is for a command that uses o.selector.
func withSelectorFlag(o *operator) {
	o.cmd.Flags().StringVar(&o.selector, "selector", "", "take only the messages that match this JMS `SELECTOR`")
}

// newListCommand makes a command that lists what a route finds.
func newListCommand[Item any](cmd *cobra.Command, route api.Route[api.Search, api.Page[Item]], headings string, row func(Item) []string) *cobra.Command {
	var q api.Search
	newCommand(cmd, func(ctx context.Context, o *operator, _ []string) error {
		page, err := search(ctx, o, route, q)
		if err != nil {
			return err
		}
		return showRows(o, page, headings, row)
	})
	addSearchFlags(cmd, &q)
	return cmd
}

// newPagedCommand is newListCommand for a route that has no search.
func newPagedCommand[Item any](cmd *cobra.Command, route api.Route[api.Paging, api.Page[Item]], headings string, row func(Item) []string) *cobra.Command {
	return newCommand(cmd, func(ctx context.Context, o *operator, _ []string) error {
		page, err := listAll(ctx, o, route, api.Paging{}, func(p api.Paging) api.Paging { return p })
		if err != nil {
			return err
		}
		return showRows(o, page, headings, row)
	})
}

func addSearchFlags(cmd *cobra.Command, q *api.Search) {
	cmd.Flags().StringVar(&q.Search, "search", "", "list only those that contain `TEXT`")
	cmd.Flags().Func("limit", "list at most `N` (default: all)", input.Into(&q.Limit, input.Count))
}

// newActionCommand makes a command that asks a question, and then sends one request about its argument.
// The question and done are formats for the argument.
func newActionCommand[Request any](cmd *cobra.Command, route api.Route[Request, api.Empty], request func(string) Request, question, done string) *cobra.Command {
	return newCommand(cmd, func(ctx context.Context, o *operator, args []string) error {
		if err := o.confirm(ctx, fmt.Sprintf(question, args[0])); err != nil {
			return err
		}
		return callAndReport(ctx, o, route, request(args[0]), func(api.Empty) string { return fmt.Sprintf(done, args[0]) })
	}, withYesFlag)
}

func byName(name string) api.NameRef { return api.NameRef{Name: name} }

func byID(id string) api.IDRef { return api.IDRef{ID: id} }

// newGroupCommand returns a command that only holds others.
func newGroupCommand(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Long: short + ".",
		Args: command.ArgumentsOfUse, // with RunE, this makes a mistyped command an error
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var examples []string
	for _, child := range commands {
		first, _, _ := strings.Cut(child.Example, "\n")
		examples = append(examples, first)
	}
	group.Example = strings.Join(examples, "\n")
	group.AddCommand(commands...)
	return group
}
