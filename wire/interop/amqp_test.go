//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// amqpAddresses makes a Java scenario use Qpid JMS.
func amqpAddresses(nodes ...*harness.Node) string {
	var urls []string
	for _, node := range nodes {
		urls = append(urls, "amqp://"+node.Address)
	}
	return strings.Join(urls, ",")
}

// The parts share a cluster, so those that end a node come last.
func TestAMQP(t *testing.T) {
	t.Parallel()
	java := qpid.serve(t, quickStart)
	cluster := startCluster(t)
	urls, first := amqpAddresses(cluster.Nodes...), cluster.Nodes[0]
	first.Run(t, "", "queue", "create", "small", "max_depth=1")

	runQpid := func(t *testing.T, java *jvm, suffix string) {
		for method := range strings.SplitSeq(java.begin(t, "Qpid", urls).read(), " ") {
			t.Run(method, func(t *testing.T) { java.begin(t, "Qpid."+method, urls, suffix).finish() })
		}
	}
	t.Run("QpidJMS", func(t *testing.T) { runQpid(t, java, "-jakarta") })
	t.Run("QpidJMSForJavax", func(t *testing.T) { runQpid(t, qpidJavax.serve(t, quickStart), "-javax") })

	runScript := func(s script, scenarios ...string) {
		for _, scenario := range scenarios {
			t.Run(s.name+"/"+scenario, func(t *testing.T) { harness.Check(t, s.scenario(t, scenario, cluster.AddressList()).Run()) })
		}
	}
	runScript(proton, "queues", "topics", "delay", "refusals", "transactions")
	runScript(rhea, "queues", "topics", "delay", "refusals") // it has no transactions

	t.Run("bodies", func(t *testing.T) { exchangeBodies(t, java, cluster.Nodes) })
	t.Run("replies", func(t *testing.T) { exchangeReplies(t, java, cluster.Nodes) })

	t.Run("SpringBoot", func(t *testing.T) {
		application := boot.start(t, "Boot.listensThroughAKill", urls)
		application.await("flowing")
		first.Kill()
		application.answer("go on")
		application.finish()
	})
	if !first.Up() {
		first.Start()
	}
	for _, event := range ownNodeEvents {
		t.Run(event.name, func(t *testing.T) { pauseOfQpid(t, java, cluster, event.inject) })
	}
}
