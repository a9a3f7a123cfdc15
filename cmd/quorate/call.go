package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// clients returns a client of the API for each address.
func (a *addressFlag) clients() ([]api.Client, error) {
	given, err := a.settings()
	var nodes []api.Client
	for _, address := range given.Addresses {
		node := api.Client{Address: address.HostPort(), User: given.User, Password: given.Password()}
		if node.User == guestLogin && node.Password == guestLogin {
			node.User = "" // so that a cluster with users counts no failed login
		}
		if address.TLS() {
			node.TLS = given.TLSConfig(address)
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

const guestLogin = "guest"

// advised adds what to do about a refused login.
func advised(err error) error {
	refused, ok := errors.AsType[*api.RefusedError](err)
	if ok && refused.Code == http.StatusUnauthorized || errors.Is(err, client.ErrAuthentication) {
		return fmt.Errorf("%w (give --user, and --password-file or $%s)", err, passwordVariable)
	}
	return err
}

// chooseNode keeps the first node that is ready, or else the first that answers.
func (o *operator) chooseNode(ctx context.Context) error {
	var answered []api.Client
	var failures []string
	for _, node := range o.nodes {
		err := within(ctx, statusTimeout, node.Ready)
		if _, unreachable := errors.AsType[net.Error](err); err == nil {
			answered = []api.Client{node}
			break
		} else if !unreachable {
			answered = append(answered, node)
		}
		failures = append(failures, fmt.Sprintf("%s: %v", node.Address, err))
	}
	if len(answered) == 0 {
		return fmt.Errorf("no node answered: %s", strings.Join(failures, "; "))
	}
	o.nodes = answered[:1]
	return nil
}

// call sends a request to one node, the same for all of a command's requests. It is never repeated.
func call[Request, Answer any](ctx context.Context, o *operator, route api.Route[Request, Answer], request Request) (Answer, error) {
	return callWithin(ctx, orderTimeout, o, route, request)
}

// callWithin is call with a time limit, where 0 is none.
func callWithin[Request, Answer any](ctx context.Context, limit time.Duration, o *operator, route api.Route[Request, Answer], request Request) (answer Answer, err error) {
	if len(o.nodes) > 1 {
		if err := o.chooseNode(ctx); err != nil {
			return answer, err
		}
	}
	err = within(ctx, limit, func(ctx context.Context) (err error) {
		answer, err = route.Call(ctx, o.nodes[0], request)
		return err
	})
	failure, _ := errors.AsType[*net.OpError](err)
	switch _, refused := errors.AsType[*api.RefusedError](err); {
	case err == nil || refused:
		return answer, advised(err)
	case route.Method == http.MethodGet || failure != nil && failure.Op == "dial":
		return answer, fmt.Errorf("%s: %w", o.nodes[0].Address, err)
	}
	return answer, fmt.Errorf("the outcome is unknown: %s: %w", o.nodes[0].Address, err)
}

// gather follows a list's pages until it has limit items, where 0 is all. It returns the cursor to go on from.
func gather[Request, Item any](ctx context.Context, o *operator, route api.Route[Request, api.Page[Item]], from api.Paging,
	request func(api.Paging) Request,
) (all api.Page[Item], _ error) {
	all.Items, all.Next = []Item{}, from.Cursor
	for {
		size := api.MaxLimit
		if from.Limit > 0 {
			size = min(size, from.Limit-len(all.Items))
		}
		page, err := call(ctx, o, route, request(api.Paging{Cursor: all.Next, Limit: size}))
		if err != nil {
			return all, err
		}
		all.Items, all.Next, all.Total = append(all.Items, page.Items...), page.Next, page.Total
		if page.Warnings != nil {
			all.Warnings = page.Warnings
		}
		if page.Next == "" || from.Limit > 0 && len(all.Items) >= from.Limit {
			return all, nil
		}
	}
}

// show prints a document or a table. It fails if that lacks something, so that no script takes a part for the whole.
func show[T any](o *operator, document T, warnings []string, fill func(table)) (err error) {
	if o.asJSON {
		err = writeIndentedJSON(o.cmd.OutOrStdout(), document)
	} else {
		t := newTable(o.cmd.OutOrStdout())
		fill(t)
		err = t.Flush()
	}
	if err == nil && len(warnings) > 0 {
		return fmt.Errorf("this is incomplete: %s", strings.Join(warnings, "; "))
	}
	return err
}

// showRows prints a list as an array, or as a table with a row for each item.
func showRows[Item any](o *operator, page api.Page[Item], headings string, row func(Item) []string) error {
	return show(o, page.Items, page.Warnings, func(t table) {
		t.row(strings.Split(headings, ", ")...)
		for _, item := range page.Items {
			t.row(row(item)...)
		}
	})
}

// newListCommand makes a command that lists what a route finds.
func newListCommand[Item any](cmd *cobra.Command, route api.Route[api.Search, api.Page[Item]], headings string, row func(Item) []string) *cobra.Command {
	o := new(operator)
	var q api.Search
	o.plain(cmd, func(ctx context.Context, _ []string) error {
		page, err := gather(ctx, o, route, q.Paging, func(p api.Paging) api.Search { return api.Search{Paging: p, Search: q.Search} })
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
func (l *limitFlag) Type() string   { return "int" }

func (l *limitFlag) Set(text string) error {
	n, err := parseCount(text)
	*l = limitFlag(n)
	return err
}

// newActionCommand makes a command that sends one request about its argument. With a question, it asks that first.
// Both texts are formats for the argument.
func newActionCommand[Request any](cmd *cobra.Command, route api.Route[Request, api.Empty], request func(string) Request, question, done string) *cobra.Command {
	o := new(operator)
	o.plain(cmd, func(ctx context.Context, args []string) error {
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
		o.asks(cmd)
	}
	return cmd
}

func byName(name string) api.NameRef { return api.NameRef{Name: name} }
func byID(id string) api.IDRef       { return api.IDRef{ID: id} }

// number writes a figure for a table.
func number[N int | int64 | uint32 | uint64](n N) string { return fmt.Sprint(n) }

func yesOrNo(truth bool) string {
	if truth {
		return "yes"
	}
	return "no"
}

// moment writes a time for a table, in the local zone.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// age writes a span in milliseconds for a table.
func age(millis int64) string {
	if span := time.Duration(millis) * time.Millisecond; millis > 0 {
		return cmp.Or(span.Round(time.Second), span).String()
	}
	return ""
}
