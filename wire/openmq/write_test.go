package openmq

import (
	"testing"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Producer credit would leave a Java producer blocked for ever after a failover.
func TestThrottleUsesConnectionCredit(t *testing.T) {
	c := connect(t)
	served := c.front.connections.All()[0]
	for paused, want := range map[bool]int64{true: 0, false: -1} {
		served.throttle(paused)
		if p := c.await(packet.ResumeFlow); len(p.Properties) != 1 || p.Int(packet.JMQSize) != want {
			t.Errorf("wrote %+v", p)
		}
	}
}
