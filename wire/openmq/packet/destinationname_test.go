package packet

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestOnlyNamesThatJavaRefusesAreEscaped(t *testing.T) {
	for want, names := range map[string][]string{
		"":         {"orders.eu9", "_$2D_", "a_$2D_b$", "zählen€", "*.a.**", ">", "mq.sys.dmq", "mq.a-b", "mq.name.", message.TemporaryPrefix + "queue/::1/2"},
		"mq.name.": {"order-events", "9a", ".a", "a b", "a/b:c", "eu-west.>", "a😀", "\u0301a", "mq.name.a"},
	} {
		for _, name := range names {
			d := message.Destination{Kind: message.Topic, Name: name}
			if p := New(CreateDestination).SetTarget(d); p.Text(JMQDestination) != want+name || p.Target() != d {
				t.Errorf("%q travels as %q, and comes back as %q", name, p.Text(JMQDestination), p.Target().Name)
			}
		}
	}
}
