package admin

import (
	"net/http"
	"slices"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func testConnections(r rig) {
	for _, id := range []string{"conn-a", "conn-b"} {
		r.session(client.ClientAck, client.WithClientID(id))
	}
	r.fill(client.Queue("connections"), 1)
	c, err := r.session(client.ClientAck, client.WithClientID("conn-c")).NewConsumer(r.Context(), client.Queue("connections"))
	r.check(err)
	r.receive(c)

	q := api.Search{Search: "conn-", Paging: api.Paging{Limit: 2}}
	first := do(r, api.ListConnections, q)
	q.Cursor = first.Next
	second := do(r, api.ListConnections, q)
	r.want("pages", []any{len(first.Items), *first.Total, len(second.Items), second.Next}, []any{2, 3, 1, ""})
	all := slices.Concat(first.Items, second.Items)
	holder := all[slices.IndexFunc(all, func(c api.Connection) bool { return c.ClientID == "conn-c" })]
	r.want("the holder", []any{holder.Node, holder.User, holder.Protocol, holder.Consumers, holder.InProcess}, []any{"solo", "guest", "openmq", 1, 1})

	do(r, api.CloseConnection, api.IDRef{ID: holder.ID})
	wait.For(r, "its message to return", func() bool { return do(r, api.GetDestination, queue("connections")).Counts.Ready == 1 })
	refused(r, api.CloseConnection, api.IDRef{ID: holder.ID}, http.StatusNotFound, "no connection")
}

func testTransactions(r rig) {
	ctx, s := r.Context(), r.session(client.Transacted)
	only := func(state string) api.Transaction {
		r.Helper()
		var all []api.Transaction
		wait.For(r, "one transaction that is "+state, func() bool {
			all = do(r, api.ListTransactions, api.Search{}).Items
			return len(all) == 1 && all[0].State == state
		})
		return all[0]
	}
	send := func(s *client.Session) {
		for _, name := range []string{"tx.a", "tx.b"} {
			_, err := s.Send(ctx, client.Queue(name), client.NewTextMessage("x"))
			r.check(err)
		}
	}
	send(s)
	wait.For(r, "both sends", func() bool { return only(api.TransactionOpen).Sends == 2 })
	refused(r, api.RollBackTransaction, api.IDRef{ID: only(api.TransactionOpen).ID}, http.StatusNotFound, "closing its connection")
	r.check(s.Rollback(ctx))

	s = r.session(client.AutoAck)
	for _, ending := range []api.Route[api.IDRef, api.Empty]{api.RollBackTransaction, api.CommitTransaction} {
		xid := client.XID{Format: 7, GlobalID: "g", Branch: ending.Name[:1]}
		r.check(s.XA().Start(ctx, xid, client.XANew))
		send(s)
		r.check(s.XA().End(ctx, xid, client.XASuccess))
		refused(r, api.CommitTransaction, api.IDRef{ID: only(api.TransactionEnded).ID}, http.StatusConflict, "not prepared")
		r.check(s.XA().Prepare(ctx, xid))
		tx := only(api.TransactionPrepared)
		r.want("the prepared one", []any{tx.XID[:5], tx.Sends, len(tx.Partitions) > 0}, []any{"7:67:", 2, true})
		do(r, ending, api.IDRef{ID: tx.ID})
		wait.For(r, "it to end", func() bool { return len(do(r, api.ListTransactions, api.Search{}).Items) == 0 })
	}
	for _, name := range []string{"tx.a", "tx.b"} {
		r.want("only the committed send", do(r, api.GetDestination, queue(name)).Depth, 1)
	}
}
