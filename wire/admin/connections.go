package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// question is something that only each node knows for itself. Its name and
// JSON pass between nodes of different releases, so they may only grow.
type question[Q, A any] string

const (
	askConnections      question[connectionSearch, api.Page[api.Connection]] = "admin/connections"
	askConnectionCount  question[api.Empty, int]                             = "admin/connection-count"
	askToClose          question[uint64, bool]                               = "admin/close-connection"
	askOpenTransactions question[api.Empty, []api.Transaction]               = "admin/open-transactions"
)

func (name question[Q, A]) handle(node Peers, answer func(Q) (A, error)) {
	node.Handle(string(name), func(_ context.Context, data []byte) ([]byte, error) {
		var q Q
		if err := json.Unmarshal(data, &q); err != nil {
			return nil, err
		}
		a, err := answer(q)
		if err != nil {
			return nil, err
		}
		return json.Marshal(a)
	})
}

// askAll returns the answers that came, and a warning for each node that gave none.
func (name question[Q, A]) askAll(ctx context.Context, node Peers, q Q) (answers []A, warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, given := range node.AskAll(ctx, string(name), plainJSON(q)) {
		var a A
		if given.Err == nil {
			given.Err = json.Unmarshal(given.Data, &a)
		}
		if given.Err != nil {
			warnings = append(warnings, fmt.Sprintf("node %s did not answer: %v", given.Name, given.Err))
		} else {
			answers = append(answers, a)
		}
	}
	return answers, warnings
}

// connectionSearch is api.Search in a form that travels as JSON.
type connectionSearch struct {
	Search, Cursor string
	Limit          int
}

func (s *clientRoutes) answerPeers() {
	askConnections.handle(s.Peers, s.ownConnections)
	askConnectionCount.handle(s.Peers, func(api.Empty) (int, error) { return s.broker.ConnectionCount(), nil })
	askToClose.handle(s.Peers, func(id uint64) (bool, error) { return s.broker.CloseConnection(id), nil })
	askOpenTransactions.handle(s.Peers, s.ownTransactions)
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

// connectionKey tells the two ends of a reconnect apart.
func connectionKey(c *api.Connection) string { return c.ID + " " + c.Node + " " + c.Address }

func (s *clientRoutes) connectionDocument(c session.ConnectionInfo) api.Connection {
	d := api.Connection{
		ID: connectionID(c.ID), Node: s.Node.Name(), User: c.User, ClientID: c.ClientID, Protocol: c.Protocol, Agent: c.Agent,
		Address: c.Remote, TLS: c.TLS, Certificate: c.Certificate, Since: timeOf(c.Since.UnixMilli()), Paused: c.Paused,
		Sessions: c.Sessions, Producers: c.Producers, Consumers: len(c.Consumers), Transactions: len(c.Transactions),
	}
	for _, consumer := range c.Consumers {
		d.InProcess += consumer.Buffered + consumer.Unacknowledged
	}
	return d
}

func (s *clientRoutes) ownConnections(q connectionSearch) (api.Page[api.Connection], error) {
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
	pages, warnings := askConnections.askAll(c, s.Peers, connectionSearch{q.Search, q.Cursor, q.Limit})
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
	counts, warnings := askConnectionCount.askAll(ctx, s.Peers, api.Empty{})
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
	switch closed, warnings := askToClose.askAll(c, s.Peers, id); {
	case slices.Contains(closed, true):
		return nil
	case len(warnings) > 0:
		return refuse(http.StatusServiceUnavailable, "no node that answered has the connection, but %s", warnings[0])
	}
	return noSuch("connection", r.ID)
}
