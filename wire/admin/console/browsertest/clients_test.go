package browsertest

import (
	"encoding/hex"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func connections(s scene) {
	s.session(client.AutoAck, client.WithClientID("billing"))
	session := s.session(client.AutoAck, client.WithClientID("unwanted"+markup), client.WithReconnect(false))
	must(session.NewConsumer(s.context(), client.Queue("listened")))(s.t)
	s.open("connections")
	s.see("tbody tr", "billing", "unwanted"+markup)
	s.picture("connections")
	s.open("destinations/queue:listened/consumers")
	s.click("tbody a", "")
	s.see("h1", "Connections")
	s.seeRows(1)
	s.click("tbody button", "Close")
	s.see("dialog", "unwanted"+markup)
	s.confirm("Close the connection", "Closed the connection.")
	s.see(".state", "No match")
	if left := call(s, api.ListConnections, api.Search{}).Items; len(left) != 1 || left[0].ClientID != "billing" {
		s.t.Errorf("left: %+v", left)
	}
}

func transactions(s scene) {
	ctx, session := s.context(), s.session(client.AutoAck)
	for _, name := range []string{"kept", "undone"} {
		xid := client.XID{Format: 1, GlobalID: name, Branch: "b"}
		check(s.t, session.XA().Start(ctx, xid, client.XANew))
		must(session.Send(ctx, client.Queue("xa."+name), client.NewTextMessage(name)))(s.t)
		check(s.t, session.XA().End(ctx, xid, client.XASuccess))
		check(s.t, session.XA().Prepare(ctx, xid))
	}
	s.open("transactions")
	s.seeRows(2)
	s.picture("transactions")
	s.fill("search", "prepared")
	s.see("tbody .badge", "prepared")
	for _, decision := range []struct{ name, verb, report string }{{"kept", "Commit", "Committed"}, {"undone", "Roll back", "Rolled back"}} {
		xid := hex.EncodeToString([]byte(decision.name))
		s.see("tbody tr", xid)
		s.click("tr[data-key='"+evaluate[string](s.page, `return find('tbody tr', args[0]).dataset.key`, xid)+"'] button", decision.verb)
		s.confirm(decision.verb, decision.report)
		s.seeNo("tbody tr", xid)
	}
	s.wantDepth("queue:xa.kept", 1)
	s.wantDepth("queue:xa.undone", 0)
}

func bridges(s scene) {
	s.open("bridges")
	s.see(".state", "No bridges")
	call(s, api.PutProvider, api.NewProvider{NameRef: api.NameRef{Name: "east"}, Remote: api.Remote{Address: s.cluster.Nodes[0].Address, User: "guest", Password: "guest"}})
	s.create("queue:inbound", nil)
	s.create("queue:outbound", map[string]string{"push_to": "queue:inbound@east"})
	s.send(s.session(client.AutoAck), client.Queue("outbound"), 3, "across")
	s.see("tbody tr", "queue:outbound pushes to queue:inbound@east", "running", "exactly once3")
	s.picture("bridges")
	s.click("tbody a", "queue:outbound")
	s.click("[aria-label='Unset push_to']", "")
	s.click(".savebar button", "Save")
	s.seeReport("Saved 1 setting.")
	s.open("bridges")
	s.see(".state", "No bridges")
}
