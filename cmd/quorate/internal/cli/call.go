package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// chooseNode keeps the first node that is ready, or else the first that answers.
func (o *operator) chooseNode(ctx context.Context) error {
	var answered []api.Client
	var failures []string
	for _, node := range o.nodes {
		err := command.Within(ctx, statusTimeout, node.Ready)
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
	return callWithin(ctx, requestTimeout, o, route, request)
}

// callWithin is call with a time limit, where 0 is none.
func callWithin[Request, Answer any](ctx context.Context, limit time.Duration, o *operator, route api.Route[Request, Answer], request Request) (answer Answer, err error) {
	if len(o.nodes) > 1 {
		if err := o.chooseNode(ctx); err != nil {
			return answer, err
		}
	}
	err = command.Within(ctx, limit, func(ctx context.Context) (err error) {
		answer, err = route.Call(ctx, o.nodes[0], request)
		return err
	})
	failure, _ := errors.AsType[*net.OpError](err)
	switch _, refused := errors.AsType[*api.RefusedError](err); {
	case err == nil || refused:
		return answer, connect.WithLoginHint(err)
	case route.Method == http.MethodGet || failure != nil && failure.Op == "dial":
		return answer, fmt.Errorf("%s: %w", o.nodes[0].Address, err)
	}
	return answer, fmt.Errorf("the outcome is unknown: %s: %w", o.nodes[0].Address, err)
}

// listAll follows a list's pages until it has limit items, where 0 is all. It returns the cursor to go on from.
func listAll[Request, Item any](ctx context.Context, o *operator, route api.Route[Request, api.Page[Item]], from api.Paging,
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
