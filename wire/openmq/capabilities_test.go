package openmq

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestJavaKnowsPropertiesUnderNamesThatItCanSet(t *testing.T) {
	f, queue := start(t, Config{}), message.Destination{Kind: message.Queue, Name: t.Name()}
	java, other := f.connect(), f.dial().logIn(quorateHello()).start()
	cross := func(from, to *client, sent, received string) {
		t.Helper()
		m := from.producer(queue).message("a")
		from.ok(m.SetText(sent, "text/plain"))
		request := addConsumer(to.session(packet.AckModeAuto), queue).SetText(packet.JMQSelector, "`"+received+"` = 'text/plain'")
		consumer := to.subscribe(request)
		got := consumer.receive("a", 1)
		if len(got.Properties) != 1 || got.Text(received) != "text/plain" {
			t.Fatalf("%s arrived as %v, want %s", sent, got.Properties, received)
		}
		to.ok(ack(got))
		to.ok(consumer.remove())
	}
	cross(other, java, "content-type", "content_$2D_type")
	cross(java, other, "content_$2D_type", "content-type")
	cross(java, java, "content_$2D_type", "content_$2D_type")
	cross(other, other, "content_$2D_type", "content_$2D_type")
}
