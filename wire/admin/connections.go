package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// These methods ask a node about its own clients.
var (
	askConnections      = rpc.Method[connectionSearch, api.Page[api.Connection]]{Name: "admin.connections"}
	askConnectionCount  = rpc.Method[rpc.None, int]{Name: "admin.connection-count"}
	askToClose          = rpc.Method[uint64, bool]{Name: "admin.close-connection"}
	askOpenTransactions = rpc.Method[rpc.None, []api.Transaction]{Name: "admin.open-transactions"}
)

// askAll returns the answers that came, and a warning for each node that gave none.
func askAll[Q, A any](ctx context.Context, peers *rpc.Endpoint, method rpc.Method[Q, A], q Q) (answers []A, warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, given := range method.CallAll(ctx, peers, q) {
		if given.Err != nil {
			warnings = append(warnings, fmt.Sprintf("node %s did not answer: %v", given.Name, given.Err))
		} else {
			answers = append(answers, given.Value)
		}
	}
	return answers, warnings
}

// connectionSearch has the fields of api.Search, whose `json:"-"` tags would keep them out of a call.
type connectionSearch struct {
	Search, Cursor string
	Limit          int
}

func (s *clientRoutes) answerPeers() {
	askConnections.Handle(s.Peers, s.ownConnections)
	askConnectionCount.Handle(s.Peers, func(context.Context, rpc.None) (int, error) { return s.broker.ConnectionCount(), nil })
	askToClose.Handle(s.Peers, func(_ context.Context, id uint64) (bool, error) { return s.broker.CloseConnection(id), nil })
	askOpenTransactions.Handle(s.Peers, s.ownTransactions)
}

// clientRoutes serves the connections and transactions of every node.
type clientRoutes struct {
	*Cluster
	broker      *session.Broker
	checkFinish func(ctx context.Context, xid session.XID, force bool) error
}

func (s *clientRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.ListConnections, s.listConnections),
		action(api.CloseConnection, s.closeConnection),
		Implement(api.ListTransactions, s.listTransactions),
		action(api.CommitTransaction, func(c *Call, r api.IDRef) error { return s.finishTransaction(c, r.ID, true, false) }),
		action(api.RollBackTransaction, func(c *Call, r api.IDRef) error { return s.finishTransaction(c, r.ID, false, false) }),
		action(api.ForceTransaction, s.forceTransaction),
	}
}

func connectionID(id uint64) string { return fmt.Sprintf("%016x", id) }

// connectionKey includes the node and the address, since a client that reconnects keeps its ID and may be listed twice.
func connectionKey(c *api.Connection) string { return c.ID + " " + c.Node + " " + c.Address }

func (s *clientRoutes) connectionDocument(c session.ConnectionInfo) api.Connection {
	d := api.Connection{
		ID: connectionID(c.ID), Node: s.Node.Name(), User: c.User, ClientID: c.ClientID, Protocol: c.Protocol, Agent: c.Agent,
		Address: c.Remote, TLS: c.TLS, Certificate: c.Certificate, Since: timeOf(c.Since.UnixMilli()), Paused: c.Paused,
		Slowed: string(c.Slowed), SlowedReason: c.SlowedReason,
		Sessions: c.Sessions, Producers: c.Producers, Consumers: len(c.Consumers), Transactions: len(c.Transactions),
	}
	for _, consumer := range c.Consumers {
		d.InProcess += consumer.Buffered + consumer.Unacknowledged
	}
	return d
}

func (s *clientRoutes) ownConnections(_ context.Context, q connectionSearch) (api.Page[api.Connection], error) {
	own := slices.DeleteFunc(convert(s.broker.Connections(), s.connectionDocument), func(c api.Connection) bool {
		return !found(q.Search, c.ID, c.User, c.ClientID, c.Address, c.Node)
	})
	return PageOf(own, api.Paging{Cursor: q.Cursor, Limit: q.Limit}, connectionKey)
}

// listConnections merges each node's own page.
func (s *clientRoutes) listConnections(c *Call, q api.Search) (api.Page[api.Connection], error) {
	if page, err := PageOf(nil, q.Paging, connectionKey); err != nil {
		return page, err
	}
	pages, warnings := askAll(c, s.Peers, askConnections, connectionSearch{q.Search, q.Cursor, q.Limit})
	var all []api.Connection
	total, more := 0, false
	for _, page := range pages {
		all, total, more = append(all, page.Items...), total+*page.Total, more || page.Next != ""
	}
	page, err := PageOf(all, q.Paging, connectionKey)
	if more && page.Next == "" {
		page.Next = cursorOf(connectionKey(&page.Items[len(page.Items)-1]))
	}
	page.Total, page.Warnings = &total, warnings
	return page, err
}

func (s *clientRoutes) countConnections(ctx context.Context) (total int, warnings []string) {
	counts, warnings := askAll(ctx, s.Peers, askConnectionCount, rpc.None{})
	for _, n := range counts {
		total += n
	}
	return total, warnings
}

func (s *clientRoutes) closeConnection(c *Call, r api.IDRef) error {
	id, err := strconv.ParseUint(r.ID, 16, 64)
	if err != nil {
		return noSuch("connection", r.ID)
	}
	switch closed, warnings := askAll(c, s.Peers, askToClose, id); {
	case slices.Contains(closed, true):
		return nil
	case len(warnings) > 0:
		return refuse(http.StatusServiceUnavailable, "no node that answered has the connection, but %s", warnings[0])
	}
	return noSuch("connection", r.ID)
}
