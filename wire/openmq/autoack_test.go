package openmq

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func (c *client) autoConsumer(d message.Destination) *consumer {
	c.t.Helper()
	return c.subscribe(addConsumer(c.session(packet.AckModeAuto), d))
}

func (c *client) answerPing() {
	c.t.Helper()
	c.post(packet.NewReply(packet.Ping, c.await(packet.Ping).CID, packet.StatusOK))
}

// Whichever way a session goes on, its last message is consumed. Only a broken socket brings it back.
func TestAutomaticAcknowledgement(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		then  func(*consumer)
		comes []string
	}{
		"the socket breaks":    {func(*consumer) {}, []string{"b", "c"}},
		"the ping is answered": {func(k *consumer) { k.c.answerPing(); k.c.answerPing() }, []string{"c"}},
		"only an earlier ping": {func(k *consumer) { k.c.answerPing() }, []string{"b", "c"}},
		"the consumer closes":  {func(k *consumer) { k.c.ok(k.remove()) }, []string{"c"}},
		"the session closes":   {func(k *consumer) { k.c.ok(inSession(packet.DestroySession, k.session)) }, []string{"c"}},
		"the client leaves":    {func(k *consumer) { k.c.leave() }, []string{"c"}},
		"the node shuts down": {func(k *consumer) {
			go k.c.front.Close()
			k.c.await(packet.Goodbye)
			k.c.answerPing()
			k.c.answerPing()
		}, []string{"c"}},
	} {
		t.Run(name, func(t *testing.T) {
			c, other, queue := connect(t), start(t, Config{}).connect(), newQueue()
			other.producer(queue).send("a", "b", "c")
			k := c.autoConsumer(queue)
			c.ok(ack(k.receive("a", 1)))
			c.ok(ack(k.receive("b", 1)))
			k.receive("c", 1)
			next := other.consumer(queue)
			test.then(k)
			c.socket.Close()
			for _, want := range test.comes {
				if p := next.next(); string(p.Body) != want || want == "b" && !p.Flags.Has(packet.FlagRedelivered) {
					t.Fatalf("got %q with flags %#x, want %q", p.Body, p.Flags, want)
				}
			}
			next.receivesNothing(queue)
		})
	}
}

// These settings deliver nothing more before the last message is consumed, so no next acknowledgement can do that.
func TestAutomaticAcknowledgementLetsTheNextMessageOut(t *testing.T) {
	t.Parallel()
	for setting, value := range map[string]string{"in_order": "true", "max_unacked": "1"} {
		t.Run(setting, func(t *testing.T) {
			c := connect(t)
			queue := c.front.set(newQueue(), setting, value)
			c.producer(queue).send("a", "b")
			k := c.autoConsumer(queue)
			c.ok(ack(k.receive("a", 1)))
			c.answerPing()
			k.receive("b", 1)
		})
	}
}

func TestSessionSendsIntoTheCapacityThatItHasFreed(t *testing.T) {
	c := connect(t)
	queue := c.front.set(newQueue(), "max_depth", "1")
	k := c.autoConsumer(queue)
	p := c.producerIn(k.session, queue)
	p.send("a")
	c.ok(ack(k.receive("a", 1)))
	p.send("b")
}

func TestBrowserOmitsWhatItsConnectionHasReceived(t *testing.T) {
	c, queue := connect(t), newQueue()
	c.producer(queue).send("a", "b")
	c.ok(ack(c.autoConsumer(queue).receive("a", 1)))
	if listed := len(c.browseBatches(queue, "", idsPerBatch)[0]); listed != 1 {
		t.Errorf("%d messages are listed", listed)
	}
}

func TestAutomaticAcknowledgementOfOtherClientsConsumesAtOnce(t *testing.T) {
	t.Parallel()
	for name, hello := range map[string]*packet.Packet{
		"Go": quorateHello(),
		"C":  defaultHello().SetText(packet.JMQUserAgent, "Message Queue/6.5 (C; Linux 6 x86-64)"),
	} {
		t.Run(name, func(t *testing.T) {
			c, queue := start(t, Config{}).dial().logIn(hello).start(), newQueue()
			c.producer(queue).send("a")
			c.ok(ack(c.autoConsumer(queue).receive("a", 1)))
			if listed := c.front.connect().ok(packet.New(packet.Browse).SetTarget(queue)).Body; len(listed) > 0 {
				t.Error("the message is still in its queue")
			}
		})
	}
}
