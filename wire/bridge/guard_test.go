package bridge

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// inDoubt leaves a push of five messages decided, with its proxy cut, and returns its branch at each site.
func inDoubt(t *testing.T, near, far site, name string) (proxy *bridgetest.Proxy, here, there api.IDRef) {
	t.Helper()
	proxy = bridgetest.NewProxy(t, far.Address)
	proxy.CutAt(packet.CommitTransaction)
	near.Provide(name, api.Remote{Address: proxy.Direct(), User: far.User, Password: password})
	near.Send("queue:"+name, bridgetest.Numbered(0, 5)...)
	near.Create("queue:"+name, "push_to=queue:"+name+"@"+name)
	proxy.AwaitCut(t)
	id := fmt.Sprintf("%x", near.Bridges("queue:" + name)[0].ID)
	branch := func(s site) api.IDRef {
		rows := bridgetest.Call(s, api.ListTransactions, api.Search{Search: id}).Items
		if len(rows) != 1 || rows[0].State != api.TransactionPrepared {
			t.Fatalf("the bridge's branches are %+v", rows)
		}
		return api.IDRef{ID: rows[0].ID}
	}
	return proxy, branch(near), branch(far)
}

func checkRefused[Request any](t *testing.T, s site, route api.Route[Request, api.Empty], request Request, words string) {
	t.Helper()
	_, err := route.Call(wait.Context(t), api.Client{Address: s.Address, User: s.User, Password: s.Password}, request)
	if refused, ok := errors.AsType[*api.RefusedError](err); !ok || refused.Code != http.StatusConflict || !strings.Contains(refused.Reason, words) {
		t.Fatalf("%s gave %v, want a refusal with %q", route.Name, err, words)
	}
}

func testOperatorIsRefused(t *testing.T, near, far site) {
	proxy, here, there := inDoubt(t, near, far, "doubtful")
	for _, route := range []api.Route[api.IDRef, api.Empty]{api.CommitTransaction, api.RollBackTransaction} {
		checkRefused(t, near, route, here, "the bridge of queue:doubtful")
		checkRefused(t, far, route, there, "another cluster's bridge")
	}
	checkRefused(t, near, api.ForceTransaction, api.ForcedOutcome{IDRef: here, Outcome: "commit"}, "the bridge of queue:doubtful")
	if result := harness.Run(t, "", "tx", "commit", here.ID, "--yes", "--address", near.Address); result.Code == 0 || !strings.Contains(result.Stderr, "bridge") {
		t.Errorf("tx commit gave %+v", result)
	}
	// An application's transaction manager would roll back what it does not know.
	xids, err := near.Session(client.AutoAck).XA().Recover(wait.Context(t))
	if err != nil || slices.ContainsFunc(xids, func(x client.XID) bool { return x.Format == xidFormat && x.Branch == "" }) {
		t.Errorf("an admin's recovery finds %v, %v", xids, err)
	}
	proxy.Heal()
	near.Send("queue:doubtful", bridgetest.Numbered(5, 6)...)
	far.Listen("queue:doubtful").ExpectNumbers(0, 6)
	near.AwaitDepth("queue:doubtful", 0)
}

func testSettledByHand(t *testing.T, near, far site) {
	_, here, there := inDoubt(t, near, far, "severed")
	near.Unset("queue:severed", "push_to")
	checkRefused(t, near, api.CommitTransaction, here, "stopping")
	bridgetest.Call(far, api.ForceTransaction, api.ForcedOutcome{IDRef: there, Outcome: "commit"})
	if result := harness.Run(t, "", "tx", "force", "commit", here.ID, "--yes", "--address", near.Address); result.Code != 0 {
		t.Fatalf("tx force commit gave %+v", result)
	}
	near.AwaitNoBridge("queue:severed")
	far.Listen("queue:severed").ExpectNumbers(0, 1)
}

// An operator who forces a rollback of the far branch of a decided batch causes no loss.
func testOverruled(t *testing.T, near, far site) {
	proxy, _, there := inDoubt(t, near, far, "overruled")
	bridgetest.Call(far, api.ForceTransaction, api.ForcedOutcome{IDRef: there, Outcome: "rollback"})
	proxy.Heal()
	near.Send("queue:overruled", bridgetest.Numbered(5, 6)...)
	far.Listen("queue:overruled").ExpectNumbers(0, 6)
}
