package bridge

import (
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func FuzzExpand(f *testing.F) {
	for _, value := range []string{"eu", "a,queue:b", "a@b", "*", "mq.sys.dmq", "${v}", "../x", "temporary_destination://queue/x", "\xff"} {
		f.Add("${v}", value)
		f.Add("a.${v}.${v}${", value)
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		allocation.Bound(t, allocation.Usual)
		route := settings.Route{Kind: message.Topic, Name: name, Provider: "far"}
		d, chosen, err := expand(route, message.Properties{{Name: "v", Value: message.String(value)}}, nil)
		if err != nil || !chosen {
			return
		}
		if d.Kind != message.Topic || strings.ContainsAny(value, ",@:*>/${} \n") || strings.HasPrefix(d.Name, message.SystemPrefix) {
			t.Errorf("%q with %q became %v", name, value, d)
		}
	})
}

func TestALoopWithEverNewNamesIsCut(t *testing.T) {
	msg := &sourceMessage{Message: new(message.Message)}
	for hop := range maxHops + 1 {
		looped := msg.recordHop(locationID("cluster", message.Destination{Kind: message.Queue, Name: "q" + strconv.Itoa(hop)}))
		if looped != (hop == maxHops) {
			t.Fatalf("after %d hops, looped is %v", hop, looped)
		}
	}
}

func TestABatchNamesItsBridgeAndProviders(t *testing.T) {
	var providers []string
	for i := range maxProviders {
		providers = append(providers, shortHash(strconv.Itoa(i))+shortHash("broker"))
	}
	bridge := meta.Digest(idSize, "one")
	batch := newBatchID(bridge, providers)
	if got, ours := localBatchOf(bridge, batch.local()); !ours || got != batch || len(got.tags()) != maxProviders || got.tags()[2] != providers[2] {
		t.Errorf("%q came back as %q, %v", batch, got, ours)
	}
	if _, ours := localBatchOf(meta.Digest(idSize, "other"), batch.local()); ours {
		t.Error("another bridge took the batch for its own")
	}
}
