package openmq

import (
	"io"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestBodyOverItsDestinationsLimitIsRefusedUnread(t *testing.T) {
	c := connect(t)
	queue, session := c.front.set(newQueue(), "max_message_size", "200KiB"), c.session(0)
	p := c.producerIn(session, queue)
	p.transaction = c.begin(session)
	p.send("must not commit alone")

	const size = 1 << 20
	large := c.number(p.message(""))
	head := c.claiming(large, size)
	c.write(head)
	if reason := c.replyTo(large, packet.StatusTooLarge).Text(packet.JMQReason); !strings.Contains(reason, "max_message_size") {
		t.Errorf("the reason is %q", reason)
	}
	c.write(make([]byte, size-len(head)))
	c.call(local(packet.CommitTransaction, p.transaction), packet.StatusTimeout)

	largest, plain := strings.Repeat("x", 200<<10), c.producer(queue)
	c.post(plain.message(largest + "x"))
	plain.send(largest)
	c.holdsOnly(queue, largest)
}

func TestClientIsToldTheLowerFlowLimit(t *testing.T) {
	c := connect(t)
	queue := c.front.set(newQueue(), "consumer_flow_limit", "2")
	for asked, told := range map[int32]int64{0: 2, 1: 0, 2: 0, 1000: 2} {
		reply := c.ok(addConsumer(0, queue).SetInt(packet.JMQSize, asked))
		if got := reply.Int(packet.JMQSize); got != told {
			t.Errorf("asked for %d, and told %d", asked, got)
		}
		c.ok((&consumer{id: reply.Int(packet.JMQConsumerID)}).remove())
	}
	extended := c.front.dial().logIn(quorateHello())
	if got := extended.ok(addConsumer(0, queue).SetInt(packet.JMQSize, 1)).Int(packet.JMQSize); got != 2 {
		t.Errorf("the Go client is told %d", got)
	}
	c.producer(queue).send("a", "b", "c", "d", "e")
	k := c.consumer(queue)
	for _, pair := range [][2]string{{"a", "b"}, {"c", "d"}} {
		if k.receive(pair[0], 1); !k.receive(pair[1], 1).Flags.Has(packet.FlagCreditSpent) {
			t.Fatal("the client is not asked for more credit")
		}
		k.receivesNothing(queue)
		c.post(packet.New(packet.ResumeFlow).SetLong(packet.JMQConsumerID, k.id).SetInt(packet.JMQSize, packet.Unlimited))
	}
}

func TestAcksMayGatherOnlyWhereNothingWaitsForThem(t *testing.T) {
	c := connect(t)
	extended := c.front.dial().logIn(quorateHello())
	if !extended.ok(addConsumer(0, c.front.set(newQueue(), "consumer_flow_limit", "2"))).Bool(packet.QuorateGatherAcks) {
		t.Error("they may not gather for an ordinary queue")
	}
	for key, value := range map[string]string{"in_order": "true", "max_unacked": "5", "ack_timeout": "1m", "max_depth": "5", "max_bytes": "1MiB"} {
		if extended.ok(addConsumer(0, c.front.set(newQueue(), key, value))).Bool(packet.QuorateGatherAcks) {
			t.Errorf("they may gather in spite of %s", key)
		}
	}
}

func TestPortMapperListsWhatThePortSpeaks(t *testing.T) {
	t.Parallel()
	for _, required := range []bool{false, true} {
		f := start(t, Config{TLS: true, TLSRequired: required})
		c := f.dial()
		c.write([]byte(packet.PortMapQuery))
		answer, _ := io.ReadAll(c.socket)
		if !strings.Contains(string(answer), "\nssljms tls NORMAL ") || f.offersJMS() == required {
			t.Errorf("with TLS required %v, it answers %q", required, answer)
		}
	}
}

// One subscriber never reads, and one producer stops in the middle of the largest message.
func TestStalledAndTricklingClientsDelayNobody(t *testing.T) {
	healthy := connect(t)
	f, news := healthy.front, newTopic()
	stalled, trickler := f.connect(), f.connect()
	stalled.consumer(news)
	trickler.write(trickler.claiming(trickler.number(trickler.producer(news).message("")), 64<<20))

	const count = 64
	k, p, body := healthy.consumer(news), f.connect().producer(news), strings.Repeat("x", 512<<10)
	for range count {
		trickler.write([]byte{0})
		p.send(body)
		healthy.ok(ack(k.receive(body, 1)))
	}
	for _, info := range f.config.Broker.Connections() {
		if info.Remote == stalled.socket.LocalAddr().String() {
			if got := info.Consumers[0]; got.Buffered > 8<<20/len(body)+1 || got.Unacknowledged > count/2 {
				t.Errorf("the stalled consumer has %+v", got)
			}
			stalled.socket.Close()
			return
		}
	}
	t.Error("the stalled client is not listed")
}
