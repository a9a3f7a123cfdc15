package bridge

import (
	"flag"
	"strconv"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
)

var openMQPort = flag.Int("bridge.openmq", 0, "the port of the jms service of an OpenMQ broker on loopback, which takes guest")

func TestOpenMQ(t *testing.T) {
	if *openMQPort == 0 {
		t.Skip("-bridge.openmq names no broker")
	}
	port, name := harness.Loopback(*openMQPort), "run"+strconv.FormatInt(time.Now().UnixMilli(), 36)
	near, far := startSite(t, harness.Options{Nodes: 1}), site{t: t, address: "mqtcp://" + port + "/jms"}
	near.provide("openmq", api.Remote{Address: far.address})

	out, back := "queue:"+name+"_out", "queue:"+name+"_back"
	near.create(out, "push_to=queue:"+name+"@openmq")
	near.create(back, "pull_from=queue:"+name+"@openmq")
	near.send(out, numbered(0, *messages)...)
	in := near.listen(back)
	in.expectNumbers(0, *messages)
	check(t, in.Close())
	checkContents(t, near, out, back)

	topic := "topic:" + name
	near.create(topic, "push_to="+topic+"@openmq", "pull_from="+topic+"@openmq")
	harness.Eventually(t, "both bridges of the topic to run", func() bool {
		rows := near.bridges(topic)
		return len(rows) == 2 && rows[0].State == api.BridgeRunning && rows[1].State == api.BridgeRunning
	})
	here, there := near.listen(topic), far.listen(topic)
	for i, from := range []site{near, far, near, far} {
		from.send(topic, numbered(i, i+1)...)
		here.expectNumbers(i, i+1)
		there.expectNumbers(i, i+1)
	}
	for _, b := range call(near, api.ListBridges, api.Search{}).Items {
		if b.Failures > 0 {
			t.Errorf("a bridge failed without cause: %+v", b)
		}
	}
	call(near, api.ChangeSettings, api.SettingsChange{DestinationRef: ref(topic), Unset: []string{"push_to", "pull_from"}})
	harness.Eventually(t, "the topic's bridges to go", func() bool { return len(near.bridges(topic)) == 0 })

	cutAtEachStep(t, near, far, port, name)
}
