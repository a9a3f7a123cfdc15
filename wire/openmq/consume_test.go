package openmq

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestPipelinedSendsArriveInOrderAndAreGoneOnceAcknowledged(t *testing.T) {
	for _, mode := range []int32{packet.AckModeAuto, packet.AckModeClient, packet.AckModeDupsOK, packet.AckModeNone} {
		t.Run(fmt.Sprint("mode ", mode), func(t *testing.T) {
			c := connect(t)
			queue := newQueue()
			p, k := c.producer(queue), c.subscribe(addConsumer(c.session(mode), queue).SetInt(packet.JMQSize, 0))
			const count = 1500
			for i := range count {
				if m := p.message(fmt.Sprint(i)); i%2 == 0 {
					c.post(c.number(m))
				} else {
					m.Flags &^= packet.FlagPersistent
					c.post(m)
				}
			}
			var received []*packet.Packet
			for i := range count {
				if received = append(received, k.receive(fmt.Sprint(i), 1)); received[i].Flags.Has(packet.FlagCreditSpent) {
					c.post(packet.New(packet.ResumeFlow).SetLong(packet.JMQConsumerID, k.id))
				}
			}
			for range count / 2 {
				if reply := c.await(packet.SendReply); reply.Status() != packet.StatusOK {
					t.Fatalf("reply is %v", reply.Properties)
				}
			}
			if mode == packet.AckModeDupsOK {
				c.post(ack(received...))
			} else if mode != packet.AckModeNone {
				c.ok(ack(received...))
			}
			c.leave()
			c.front.connect().holdsOnly(queue)
		})
	}
}

// The Java client drops a message for a consumer whose ID it has not yet been told.
func TestAddConsumerReplyPrecedesItsMessages(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	c.producer(queue).send("waiting")
	k := c.consumer(queue)
	if slices.ContainsFunc(c.inbox, k.owns) {
		t.Fatal("a message came before the reply")
	}
	k.receive("waiting", 1)
}

func TestDeliveryNeedsBothGatesOpen(t *testing.T) {
	t.Parallel()
	c := start(t, Config{}).dial().logIn(hello())
	queue := newQueue()
	p, k := c.producer(queue), c.consumer(queue)
	p.send("a")
	k.receivesNothing(queue)
	c.ok(inSession(packet.Stop, k.session))
	c.start()
	k.receivesNothing(queue)
	c.post(inSession(packet.Start, k.session))
	k.receive("a", 1)
	c.ok(packet.New(packet.Stop))
	p.send("b")
	k.receivesNothing(queue)
	c.start()
	k.receive("b", 1)
}

// The Java client renews credit only when it sees the flag.
func TestLastMessageOfCreditIsFlagged(t *testing.T) {
	t.Parallel()
	c := start(t, Config{}).dial().logIn(hello().SetInt(packet.JMQRBufferSize, 3)).start()
	queue := newQueue()
	c.producer(queue).send("1", "2", "3", "4", "5")
	k := c.subscribe(addConsumer(c.session(packet.AckModeAuto), queue).SetInt(packet.JMQSize, 2))
	expect := func(text string, want packet.Flags) {
		t.Helper()
		if got := k.receive(text, 1).Flags & (packet.FlagCreditSpent | packet.FlagConnectionFlow); got != want {
			t.Fatalf("message %s has flags %#x, want %#x", text, got, want)
		}
	}
	expect("1", 0)
	expect("2", packet.FlagCreditSpent)
	k.receivesNothing(queue)
	c.post(packet.New(packet.ResumeFlow).SetLong(packet.JMQConsumerID, k.id).SetInt(packet.JMQSize, 2))
	expect("3", packet.FlagConnectionFlow)
	k.receivesNothing(queue)
	c.post(packet.New(packet.ResumeFlow))
	expect("4", packet.FlagCreditSpent)
	k.receivesNothing(queue)
}

func TestProducerIsGivenNoCreditToRunOutOf(t *testing.T) {
	c := connect(t)
	if reply := c.ok(inSession(packet.AddProducer, c.session(packet.AckModeAuto)).SetTarget(newQueue())); reply.Has(packet.JMQSize) {
		t.Errorf("reply is %v", reply.Properties)
	}
}

func TestRecoverMarksOnlyWhatWasSeen(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	c.producer(queue).send("seen", "buffered")
	k := c.consumer(queue)
	seen, buffered := k.receive("seen", 1), k.receive("buffered", 1)
	c.ok(inSession(packet.Stop, k.session))
	c.post(listing(packet.Redeliver, buffered).SetBool(packet.JMQSetRedelivered, false))
	c.post(listing(packet.Redeliver, seen).SetBool(packet.JMQSetRedelivered, true))
	c.post(inSession(packet.Start, k.session))
	k.receive("seen", 2)
	k.receive("buffered", 1)
}

func TestClosedConsumerReturnsTheUnseenAndMayStillAcknowledge(t *testing.T) {
	for _, exact := range []bool{false, true} {
		t.Run(fmt.Sprint("exact list ", exact), func(t *testing.T) {
			c := connect(t)
			queue := newQueue()
			c.producer(queue).send("a", "b", "c")
			k := c.consumer(queue)
			a, b := k.receive("a", 1), k.receive("b", 1)
			k.receive("c", 1)
			remove := k.remove().SetInt(packet.JMQBodyType, packet.BodyTypeMessageID)
			if remove.Body = b.ID[:]; exact {
				remove.SetBool(packet.QuorateSeen, true).Body = packet.AppendIDs(nil, a.ID, b.ID)
			}
			c.ok(remove)
			other := c.consumer(queue)
			other.receive("c", 1)
			c.ok(ack(a))
			c.ok(inSession(packet.DestroySession, k.session))
			other.receive("b", 2)
			other.receivesNothing(queue)
		})
	}
}

func TestAcknowledgementFromBeforeAReconnect(t *testing.T) {
	old := connect(t)
	queue := newQueue()
	old.producer(queue).send("done", "taken")
	before := old.consumer(queue)
	done, taken := before.receive("done", 1), before.receive("taken", 1)
	old.socket.Close()

	c := old.reconnect(hello())
	// A selector keeps the messages from coming back to this connection.
	c.subscribe(addConsumer(c.session(packet.AckModeAuto), queue).
		SetLong(packet.JMQOldConsumerID, before.id).SetText(packet.JMQSelector, "false"))
	c.ok(ack(done))
	c.front.connect().consumer(queue).receive("taken", 2)
	c.call(ack(taken), packet.StatusGone)
}

func TestNumberedSendIsStoredOnce(t *testing.T) {
	t.Parallel()
	old := start(t, Config{}).dial().logIn(quorateHello())
	queue := newQueue()
	first := old.producer(queue).message("first")
	first.Sequence, first.Floor = 1, 1
	old.ok(first)
	old.socket.Close()

	c := old.reconnect(quorateHello()).start()
	p := c.producer(queue)
	second := p.message("second")
	first.ProducerID, second.Sequence, second.Floor = p.id, 2, 1
	c.ok(first)
	c.ok(second)
	c.holdsOnly(queue, "first", "second")
}

// The Java client drops what has expired by its own clock, which may be wrong.
func TestMessageTheClientCallsDeadIsKept(t *testing.T) {
	c := connect(t)
	queue, marker := newQueue(), uniqueName()
	p, k := c.producer(queue), c.consumer(queue)
	for _, reason := range []int32{packet.DeadReasonExpired, packet.DeadReasonUndeliverable} {
		c.ok(p.message("dead").SetText("marker", marker))
		c.post(ack(k.receive("dead", 1)).SetInt(packet.JMQAckType, packet.AckTypeDead).SetInt(packet.JMQDeadReason, reason))
	}
	deadQueue := message.Destination{Kind: message.Queue, Name: "mq.sys.dmq"}
	dead := c.subscribe(addConsumer(k.session, deadQueue).SetText(packet.JMQSelector, "marker = '"+marker+"'"))
	if first, second := dead.next(), dead.next(); string(first.Body) != "dead" || first.ID == second.ID {
		t.Errorf("dead messages are %+v and %+v", first, second)
	}

	p.send("again")
	c.ok(ack(k.receive("again", 1)).SetInt(packet.JMQAckType, packet.AckTypeUndeliverable))
	k.receive("again", 2)
}

func TestDeliveryDelayAndPriority(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	p := c.producer(queue)
	urgent, delayed := p.message("urgent"), p.message("delayed")
	urgent.Priority = 9
	p.send("plain")
	c.ok(urgent)
	delayed.DeliveryTime = time.Now().Add(200 * time.Millisecond).UnixMilli()
	c.ok(delayed)
	k := c.consumer(queue)
	k.receive("urgent", 1)
	k.receive("plain", 1)
	if got := k.receive("delayed", 1); time.Now().UnixMilli() < delayed.DeliveryTime || got.DeliveryTime != delayed.DeliveryTime {
		t.Errorf("due at %d, delivered at %d with %d", delayed.DeliveryTime, time.Now().UnixMilli(), got.DeliveryTime)
	}
}

func TestDeliveriesAreFitForTheJavaClient(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	p, k := c.producer(queue), c.consumer(queue)

	// A message that was received and is now sent on, with an emoji as Java writes it.
	forwarded := p.message("forwarded").SetInt(packet.DeliveryCountProperty, 5)
	forwarded.Flags |= packet.FlagRedelivered | packet.FlagLast | packet.FlagCreditSpent
	forwarded.DeliveryCount, forwarded.CorrelationID, forwarded.JMSType = 5, "######", "stale-id"
	c.write([]byte(strings.NewReplacer(
		"######", "\xed\xa0\xbd\xed\xb8\x80",
		"\x00\x05\x00\x08stale-id", "\x00\x02\x00\x08stale-id",
	).Replace(string(c.encode(forwarded)))))
	var raw bytes.Buffer
	c.in = packet.NewReader(io.TeeReader(c.socket, &raw), packet.MaxSize)
	got := k.receive("forwarded", 1)
	if got.ID != forwarded.ID || got.Destination != queue.Name || got.Flags != packet.FlagQueue|packet.FlagPersistent ||
		len(got.Properties) > 0 || !strings.Contains(raw.String(), "😀") || strings.Contains(raw.String(), "stale-id") {
		t.Errorf("delivered %+v as %q", got, raw.String())
	}

	bodiless := p.message("")
	bodiless.Type = packet.MapMessage
	c.ok(bodiless)
	if _, err := javaser.DecodeMap(k.next().Body); err != nil {
		t.Errorf("an empty map message: %v", err)
	}

	misnamed := p.message("")
	misnamed.ReplyTo = "a\tb"
	c.call(misnamed, packet.StatusBadRequest)
	c.call(packet.New(packet.CreateDestination).SetTarget(message.Destination{Kind: message.Queue, Name: "a\tb"}), packet.StatusBadRequest)
	c.call(packet.New(packet.CreateDestination).SetTarget(message.Destination{Kind: message.Queue, Name: "a.*"}), packet.StatusBadRequest)
}
