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

// chooseNode reduces o.nodes to the first node that is ready, or else to the first that answers.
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

// listAll follows a list's pages until it has from.Limit items, where 0 is all. request makes the request for one page.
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

// callAnyNode is for a request that is safe to repeat. It tries the nodes in turn, until one knows the outcome.
func callAnyNode[Request, Answer any](ctx context.Context, o *operator, route api.Route[Request, Answer], request Request) (answer Answer, err error) {
	var failures []string
	for _, node := range o.nodes {
		err = command.Within(ctx, requestTimeout, func(ctx context.Context) error {
			if err := o.checkCluster(ctx, node); err != nil {
				return err
			}
			answer, err = route.Call(ctx, node, request)
			return err
		})
		if _, refused := errors.AsType[*api.RefusedError](err); err == nil || refused {
			return answer, err
		}
		failures = append(failures, fmt.Sprintf("%s: %v", node.Address, err))
	}
	return answer, fmt.Errorf("the outcome is unknown, and the command is safe to repeat: %s", strings.Join(failures, "; "))
}

// checkCluster fails if a node belongs to another cluster than o.status does.
func (o *operator) checkCluster(ctx context.Context, node api.Client) error {
	if len(o.nodes) == 1 {
		return nil
	}
	status, err := fetchStatus(ctx, []api.Client{node}, briefStatus)
	if err == nil && status.ClusterID != o.status.ClusterID {
		return errors.New("it is not in the same cluster")
	}
	return err
}

// briefStatus is for the commands that show no queue.
var briefStatus = api.StatusQuery{Brief: true}

// fetchStatus returns the status from the first node that is ready, or else from the first that answers.
func fetchStatus(ctx context.Context, nodes []api.Client, q api.StatusQuery) (api.Status, error) {
	var unready []api.Status
	var failures []string
	for _, node := range nodes {
		attempt, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer in %v", statusTimeout))
		status, err := node.StatusOf(attempt, q)
		cancel()
		refused, _ := errors.AsType[*api.RefusedError](err)
		switch {
		case refused != nil && refused.Code == http.StatusUnauthorized:
			return api.Status{}, connect.WithLoginHint(err) // every node has the same users
		case err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", node.Address, err))
		case status.Ready:
			return status, nil
		default:
			unready = append(unready, status)
		}
	}
	if len(unready) > 0 {
		return unready[0], nil
	}
	return api.Status{}, fmt.Errorf("no node gave its status: %s", strings.Join(failures, "; "))
}

// search is listAll for a list that takes only a search text.
func search[Item any](ctx context.Context, o *operator, route api.Route[api.Search, api.Page[Item]], q api.Search) (api.Page[Item], error) {
	return listAll(ctx, o, route, q.Paging, func(p api.Paging) api.Search { return api.Search{Paging: p, Search: q.Search} })
}
