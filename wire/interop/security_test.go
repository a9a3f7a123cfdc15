//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestStockClientAsAUser(t *testing.T) {
	stock.classPath(t)
	const password = "correct horse"
	certificate := harness.NewAuthority(t).Issue("node")
	cluster := harness.Start(t, harness.Options{Nodes: 1, Env: []string{
		"QUORATE_OPENMQ_LOGIN=digest", "QUORATE_TLS_CERTIFICATE=" + certificate.File, "QUORATE_TLS_KEY=" + certificate.KeyFile,
	}})
	env := []string{"QUORATE_ADDRESS=" + cluster.AddressList()}
	for _, command := range []string{
		"user add root --roles admin",
		"user add app --roles app",
		"user add other --roles app",
		"topic set app.> roles=app=read+write+create",
		"queue set app.> roles=app=read+write+create",
		"queue create app.measured consumer_flow_limit=4",
		"queue create app.narrow max_depth=2 when_full=block max_message_size=1KiB",
	} {
		r := harness.Spawn(t, harness.Command{Args: strings.Fields(command), Env: env, Stdin: strings.NewReader(password + "\n")}).Wait()
		if r.Code != 0 {
			t.Fatalf("%s: %+v", command, r)
		}
		env = append(env[:1], "QUORATE_USER=root", "QUORATE_PASSWORD="+password)
	}
	for _, scenario := range []string{"rights", "overTls", "flowLimit", "block", "perUserClientId", "durableOfAnotherUser", "userId", "replyFromAnotherUser"} {
		t.Run(scenario, func(t *testing.T) { stock.run(t, "Security."+scenario, cluster.AddressList(), password) })
	}
}
