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

// newListCommand makes a command that lists what a route finds.
func newListCommand[Item any](cmd *cobra.Command, route api.Route[api.Search, api.Page[Item]], headings string, row func(Item) []string) *cobra.Command {
	o := new(operator)
	var q api.Search
	o.command(cmd, func(ctx context.Context, _ []string) error {
		page, err := listAll(ctx, o, route, q.Paging, func(p api.Paging) api.Search { return api.Search{Paging: p, Search: q.Search} })
		if err != nil {
			return err
		}
		return showRows(o, page, headings, row)
	})
	addSearchFlags(cmd, &q)
	return cmd
}

func addSearchFlags(cmd *cobra.Command, q *api.Search) {
	cmd.Flags().StringVar(&q.Search, "search", "", "list only those that contain `TEXT`")
	cmd.Flags().Var((*limitFlag)(&q.Limit), "limit", "list at most `N` (default: all)")
}

// limitFlag is a count of at least 1.
type limitFlag int

func (l *limitFlag) String() string { return fmt.Sprint(int(*l)) }

func (l *limitFlag) Type() string { return "int" }

func (l *limitFlag) Set(text string) error {
	n, err := input.Count(text)
	*l = limitFlag(n)
	return err
}

// newActionCommand makes a command that sends one request about its argument. With a question, it asks that first.
// Both texts are formats for the argument.
func newActionCommand[Request any](cmd *cobra.Command, route api.Route[Request, api.Empty], request func(string) Request, question, done string) *cobra.Command {
	o := new(operator)
	o.command(cmd, func(ctx context.Context, args []string) error {
		if question != "" {
			if err := o.confirm(ctx, fmt.Sprintf(question, args[0])); err != nil {
				return err
			}
		}
		answer, err := call(ctx, o, route, request(args[0]))
		if err != nil {
			return err
		}
		return report(o, answer, fmt.Sprintf(done, args[0]))
	})
	if question != "" {
		o.withYesFlag(cmd)
	}
	return cmd
}

func byName(name string) api.NameRef { return api.NameRef{Name: name} }

func byID(id string) api.IDRef { return api.IDRef{ID: id} }

// newGroupCommand returns a command that only holds others.
func newGroupCommand(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Long: short + ".",
		Args: command.NoArguments, // with RunE, this makes a mistyped command an error
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var examples []string
	for _, command := range commands {
		first, _, _ := strings.Cut(command.Example, "\n")
		examples = append(examples, first)
	}
	group.Example = strings.Join(examples, "\n")
	group.AddCommand(commands...)
	return group
}
