package amqp

import (
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
)

func TestOtherBrokersAddressesReachTheSameDestinations(t *testing.T) {
	f, ctx := start(t, setup{}), wait.Context(t)
	a, name := f.connect(nil), newName()
	queue, topic := name+"-a/b", name+"-prices.eu"
	forms := []string{queue, "queue://" + queue, "/queue/" + queue, "/queues/" + name + "-a%2Fb", queue + "::" + queue}
	relay := a.sender("", nil)
	for _, form := range forms {
		check(t, relay.Send(ctx, &goamqp.Message{Value: form, Properties: &goamqp.MessageProperties{To: &form}}, nil))
	}
	f.holds(queue, forms...)

	receivers := []*goamqp.Receiver{a.receiver("topic://"+topic, nil), a.receiver(name+"-prices.#", nil), a.receiver(topic+"::"+name, nil)}
	for _, form := range []string{"/exchanges/amq.topic/" + topic, "/topic/" + topic, topic} {
		a.send(form, form)
		for _, r := range receivers {
			check(t, r.AcceptMessage(ctx, a.receive(r, form, 0)))
		}
	}
	for _, bad := range []string{"/exchanges/mine/key", "bad\nname", "queue://a.*", "topic://a*"} {
		_, err := a.NewSender(ctx, bad, nil)
		refused(t, err, frame.NotFound)
	}
}
