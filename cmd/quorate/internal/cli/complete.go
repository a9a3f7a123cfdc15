package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// completionTimeout keeps a dead cluster from freezing the shell.
	completionTimeout = 2 * time.Second
	maxCompletions    = 5000
)

// completeFlag makes the shell complete a flag with fixed words.
func completeFlag(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag was just added
}

// complete offers what the next word of the command's Use stands for.
func (o *operator) complete(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, directive := strings.Fields(cmd.Use)[1:], cobra.ShellCompDirectiveNoFileComp
	if len(args) >= len(names) && !strings.Contains(cmd.Use, "...") {
		return nil, directive
	}
	var words []string
	switch name := strings.Trim(names[min(len(args), len(names)-1)], "[]."); name {
	case "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case "KEY", "KEY=VALUE":
		if words = settingWords(name == "KEY=VALUE", typed); name == "KEY=VALUE" && !strings.Contains(typed, "=") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	default:
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var err error
		if o.nodes, err = o.address.APIClients(); err == nil {
			words = o.namesOf(ctx, name, typed)
		}
	}
	// A client may have chosen a name, and the shell must not be handed its control characters.
	return slices.DeleteFunc(words, func(word string) bool {
		return word == "" || !strings.HasPrefix(word, typed) || output.Printable(word) != word
	}), directive
}

func settingWords(assigning bool, typed string) (words []string) {
	for _, d := range settings.Descriptors() {
		switch {
		case !assigning:
			words = append(words, d.Key)
		case !strings.HasPrefix(typed, d.Key+"="):
			words = append(words, d.Key+"=")
		case d.Kind == settings.KindBool:
			words = append(words, d.Key+"=true", d.Key+"=false")
		default:
			for _, choice := range d.Choices {
				words = append(words, d.Key+"="+choice)
			}
		}
	}
	return words
}

// namesOf asks the cluster for the names that a placeholder such as QUEUE stands for. On failure it returns none.
func (o *operator) namesOf(ctx context.Context, placeholder, typed string) []string {
	q := api.Search{Search: typed, Paging: api.Paging{Limit: maxCompletions}}
	switch placeholder {
	case "TARGET":
		return o.namesOf(ctx, "QUEUE", typed)
	case "QUEUE", "TOPIC", "SUBSCRIPTION":
		page, _ := o.destinations(ctx, api.DestinationQuery{Kind: strings.ToLower(placeholder), Search: q})
		return lo.Map(page.Items, func(d api.Destination, _ int) string { return d.Name })
	case "NODE":
		status, _ := fetchStatus(ctx, o.nodes, briefStatus)
		return lo.Map(status.Nodes, func(n api.Node, _ int) string { return n.Name })
	case "PARTITION":
		if status, err := fetchStatus(ctx, o.nodes, briefStatus); err == nil {
			return lo.Map(groupsOf(status), func(p api.Partition, _ int) string { return labelOf(p) })
		}
	case "USER":
		return namesFrom(ctx, o, api.ListUsers, q, func(u api.User) string { return u.Name })
	case "PROVIDER":
		return namesFrom(ctx, o, api.ListProviders, q, func(p api.Provider) string { return p.Name })
	case "VARIABLE":
		return namesFrom(ctx, o, api.ListVariables, q, func(v api.Variable) string { return v.Name })
	case "CONNECTION":
		return namesFrom(ctx, o, api.ListConnections, q, func(c api.Connection) string { return c.ID })
	case "TRANSACTION":
		return namesFrom(ctx, o, api.ListTransactions, q, func(tx api.Transaction) string { return tx.ID })
	}
	return nil
}

func namesFrom[Item any](ctx context.Context, o *operator, route api.Route[api.Search, api.Page[Item]], q api.Search, name func(Item) string) []string {
	page, _ := search(ctx, o, route, q)
	return lo.Map(page.Items, func(item Item, _ int) string { return name(item) })
}
