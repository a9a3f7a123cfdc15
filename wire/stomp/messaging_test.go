package stomp

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func eachVersion(t *testing.T, test func(f *frontEnd, connect func() *peer, v frame.Version)) {
	t.Parallel()
	for v := frame.V10; v <= frame.V12; v++ {
		t.Run(v.String(), func(t *testing.T) {
			f := startPlain(t)
			test(f, func() *peer { return f.connect("accept-version", v.String()) }, v)
		})
	}
}

func TestTextStaysText(t *testing.T) {
	const text = " C:\\new \r\nack:1\n\n 世界 "
	eachVersion(t, func(f *frontEnd, connect func() *peer, v frame.Version) {
		queue := newQueue()
		f.connect().send(queue, "a\x00b", "größe", text, "größe", "repeated", "correlation-id", text, "property.reply-to", "mine")
		want := text
		if v == frame.V10 {
			want = strings.ReplaceAll(text, "\n", `\n`)
		}
		p := connect().subscribe(queue)
		p.receive("a\x00b", "größe", want, "correlation-id", want, "destination", queue, "subscription", queue,
			"property.reply-to", "mine", "reply-to", "", "ack", "", "redelivered", "false", "persistent", "true", "priority", "4")
		p.send(queue, "", "größe", want)
		p.receive("", "größe", want)
	})
}

func TestAckModes(t *testing.T) {
	eachVersion(t, func(f *frontEnd, connect func() *peer, _ frame.Version) {
		for mode, left := range map[string][]string{"auto": nil, "client": {"c"}, "client-individual": {"a", "c"}} {
			queue := newQueue()
			p := connect().subscribe(queue, "ack", mode)
			p.sendAll(queue, "a", "b", "c")
			p.receive("a")
			second := p.receive("b")
			p.receive("c")
			if mode != "auto" {
				p.settle(frame.Ack, second)
			}
			p.do(frame.Disconnect)
			p.closed()
			f.holds(queue, left...)
		}
	})
}

func TestNack(t *testing.T) {
	eachVersion(t, func(_ *frontEnd, connect func() *peer, _ frame.Version) {
		queue, mark := newQueue(), uniqueName()
		p := connect().subscribe(queue, "ack", "client-individual", "prefetch-count", "1")
		p.send(queue, "a", "mark", mark)
		p.send(queue, "b")
		p.settle(frame.Nack, p.receive("a", "redelivered", "false", "JMSXDeliveryCount", "1"))
		p.settle(frame.Nack, p.receive("a", "redelivered", "true", "JMSXDeliveryCount", "2"), "requeue", "false")
		p.receive("b", "redelivered", "false")
		connect().subscribe("/queue/mq.sys.dmq", "selector", "mark = '"+mark+"'").receive("a")
	})
}

func TestVersion10AsItIsTyped(t *testing.T) {
	p, queue := startPlain(t).dial(), newQueue()
	p.raw("CONNECT\r\nlogin: guest\r\npasscode: guest\r\n\r\n\x00\r\n")
	p.has(p.expect(frame.Connected), "version", "1.0", "server", "Quorate/test")
	p.raw("SUBSCRIBE\ndestination: " + queue + "\nack: client\n\n\x00\nSEND\ndestination: " + queue + "\n\nhello\x00")
	p.receive("hello", "amq-msg-type", "text")
	p.do(frame.Unsubscribe, "destination", queue)
	p.subscribe(queue).receive("hello", "redelivered", "true")
}

func TestPrefetchBoundsWhatIsUnacknowledged(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect().subscribe(queue, "ack", "client-individual", "activemq.prefetchSize", "2")
	p.sendAll(queue, "a", "b", "c", "d")
	p.settle(frame.Ack, p.receive("a"))
	p.receive("b")
	p.receive("c")
	f.holds(queue, "d")
}

func TestOneReceiptVouchesForEarlierSends(t *testing.T) {
	f := startPlain(t)
	queues := []string{newQueue(), newQueue(), newQueue()}
	p := f.connect()
	const count = 1500 // more than the default prefetch, which auto mode must replenish
	for i := range count {
		p.write(sendFrame(queues[max(0, i-(count-3))], strconv.Itoa(i), "receipt", strconv.Itoa(i)))
	}
	var bodies []string
	for i := range count {
		p.has(p.expect(frame.Receipt), "receipt-id", strconv.Itoa(i))
		bodies = append(bodies, strconv.Itoa(i))
	}
	f.holds(queues[0], bodies[:count-2]...)

	// The refusal comes from a partition, and late; the receipt behind it is ready at once.
	full := f.set(newQueue(), "max_depth", "1")
	p.send(full, "")
	p.raw(string(frame.New(frame.Begin, "transaction", "t", "receipt", "later").Append(sendFrame(full, "").Append(nil, frame.V12), frame.V12)))
	p.has(p.refused("is full"), "receipt-id", "")
}

func TestTransactions(t *testing.T) {
	f, in, out := startPlain(t), newQueue(), newQueue()
	p := f.connect().subscribe(in, "ack", "client", "prefetch-count", "1")
	p.sendAll(in, "a", "b")

	p.do(frame.Begin, "transaction", "undone")
	p.do(frame.Begin, "transaction", "beside")
	p.send(out, "aborted", "transaction", "undone")
	p.send(out, "beside", "transaction", "beside")
	p.settle(frame.Ack, p.receive("a"), "transaction", "undone")
	p.settle(frame.Ack, p.receive("b"), "transaction", "undone")
	f.holds(out)
	p.do(frame.Abort, "transaction", "undone")
	p.do(frame.Commit, "transaction", "beside")

	p.do(frame.Begin, "transaction", "done")
	p.send(out, "committed", "transaction", "done")
	p.settle(frame.Ack, p.receive("a", "redelivered", "true"), "transaction", "done")
	p.settle(frame.Nack, p.receive("b", "redelivered", "true"), "transaction", "done")
	p.do(frame.Commit, "transaction", "done")

	p.do(frame.Begin, "transaction", "left open")
	p.send(out, "abandoned", "transaction", "left open")
	p.settle(frame.Ack, p.receive("b", "JMSXDeliveryCount", "3"), "transaction", "left open")
	p.do(frame.Disconnect)
	f.holds(out, "beside", "committed")
	f.holds(in, "b")
}

func TestAcknowledgementOutlivesItsSubscriptionInATransaction(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect().subscribe(queue, "ack", "client-individual")
	p.sendAll(queue, "a", "b")
	p.do(frame.Begin, "transaction", "t")
	p.settle(frame.Ack, p.receive("a"), "transaction", "t")
	p.receive("b")
	p.do(frame.Unsubscribe, "id", queue)
	p.do(frame.Commit, "transaction", "t")
	f.holds(queue, "b")
}

func TestAckFromAnEarlierConnection(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	first := f.connect().subscribe(queue, "ack", "client")
	first.send(queue, "a")
	old := first.receive("a").Get("ack")
	first.conn.Close()

	p := f.connect().subscribe(queue, "ack", "client")
	p.receive("a", "redelivered", "true")
	p.post(frame.Ack, "id", old)
	p.send(newQueue(), "still open")
	p.post(frame.Ack, "id", old, "receipt", "r")
	p.has(p.refused("may come again"), "receipt-id", "r")
	f.connect().subscribe(queue).receive("a", "JMSXDeliveryCount", "3")
}

func TestTopics(t *testing.T) {
	f, topic := startPlain(t), newTopic()
	p := f.connect().subscribe(topic+".>", "no-local", "true")
	large := f.connect().subscribe(topic+".eu", "selector", "amount > 50 AND urgent")
	p.send(topic+".eu", "own", "amount", "60", "urgent", "true")
	large.send(topic+".eu", "small", "amount", "40", "urgent", "true", "property-types", "amount=int, urgent=boolean")
	large.send(topic+".eu", "large", "amount", "60", "urgent", "true", "property-types", "amount=int,urgent=boolean")
	p.receive("small", "destination", topic+".eu")
	large.receive("large", "property-types", "amount=int,urgent=boolean")
}

func TestDurableSubscription(t *testing.T) {
	f := startPlain(t)
	for _, header := range []string{"durable-subscription-name", "durable-subscriber-name", "activemq.subscriptionName", "activemq.subcriptionName"} {
		topic, id := newTopic(), uniqueName()
		p := f.connect("client-id", id).subscribe(topic, header, "d")
		rival := f.dial()
		rival.post(frame.Connect, "client-id", id)
		rival.refused("in use")
		p.do(frame.Unsubscribe, "id", topic)
		p.do(frame.Disconnect)

		p = f.connect("client-id", id)
		p.send(topic, "kept")
		p.subscribe(topic, header, "d").receive("kept")
		p.do(frame.Unsubscribe, "id", topic, header, "d")
		p.send(topic, "missed")
		p.subscribe(topic, header, "d").send(topic, "new")
		p.receive("new")
	}
}

func TestSharedSubscriptions(t *testing.T) {
	f := startPlain(t)
	for _, headers := range [][]string{{"shared-subscription-name", uniqueName()}, {"durable-subscriber-name", uniqueName(), "shared", "true"}} {
		topic := newTopic()
		headers = append(headers, "ack", "client", "prefetch-count", "1")
		first := f.connect().subscribe(topic, headers...)
		first.sendAll(topic, "a", "b")
		first.receive("a")
		f.connect().subscribe(topic, headers...).receive("b")
	}
}

func TestRequestAndReply(t *testing.T) {
	f := startPlain(t)
	for _, replies := range []string{"/temp-queue/my-replies", "/temp-topic/my-replies"} {
		queue := newQueue()
		requester, server := f.connect().subscribe(replies), f.connect().subscribe(queue).subscribe(replies)
		requester.send(queue, "question", "reply-to", replies)
		theirs := server.receive("question").Get("reply-to")
		server.send(replies, "to itself")
		server.send(theirs, "answer")
		requester.receive("answer", "destination", replies)
		server.post(frame.Subscribe, "id", "eavesdrop", "destination", theirs)
		server.refused("belongs to another connection")
	}
}

func TestReplyToARequesterThatHasGone(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	requester, earlier, later := f.connect(), f.connect().subscribe(queue), f.connect()
	requester.send(queue, "question", "reply-to", "/temp-queue/gone")
	gone := earlier.receive("question").Get("reply-to")
	earlier.send(gone, "in time")
	requester.do(frame.Disconnect)
	for _, server := range []*peer{earlier, later} {
		out := newQueue()
		server.write(sendFrame(gone, "too late"))
		server.do(frame.Begin, "transaction", "t")
		server.send(gone, "too late", "transaction", "t")
		server.send(out, "the rest", "transaction", "t")
		server.do(frame.Commit, "transaction", "t")
		f.holds(out, "the rest")
		server.write(sendFrame(gone, "too late", "receipt", "r"))
		server.has(server.refused("no such destination"), "receipt-id", "r")
	}
	f.awaitLog("dropped a reply")
	if got := f.DroppedReplies(); got != 4 {
		t.Errorf("%d replies are counted as dropped, want the 4 that were not refused", got)
	}
}

func TestPriorityExpiryAndDelay(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect()
	hourHence := fmt.Sprint(time.Now().Add(time.Hour).UnixMilli())
	p.send(queue, "expired", "expires", "1000000000000")
	p.send(queue, "delayed", "AMQ_SCHEDULED_DELAY", "3600000")
	p.send(queue, "scheduled", "AMQ_SCHEDULED_TIME", hourHence)
	p.send(queue, "low", "priority", "1", "expires", hourHence, "persistent", "false", "type", "t")
	p.send(queue, "high", "priority", "9", "ttl", "3600000")
	high := p.subscribe(queue).receive("high", "priority", "9")
	sent, _ := strconv.ParseInt(high.Get("timestamp"), 10, 64)
	p.has(high, "expires", fmt.Sprint(sent+3600000))
	p.receive("low", "expires", hourHence, "persistent", "false", "type", "t")
	p.send(queue, "soon", "AMQ_SCHEDULED_DELAY", "20")
	p.receive("soon")
}

func TestGroupStaysWithOneConsumer(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	first := f.connect().subscribe(queue, "ack", "client")
	first.send(queue, "g1", "JMSXGroupID", "g", "JMSXGroupSeq", "1")
	first.receive("g1", "JMSXGroupID", "g", "property-types", "JMSXGroupSeq=int")
	f.connect().subscribe(queue, "ack", "client")
	for _, body := range []string{"g2", "g3", "g4"} {
		first.send(queue, body, "JMSXGroupID", "g")
		first.receive(body)
	}
}

func TestManyDestinationsFromOneConnection(t *testing.T) {
	f, topic := startPlain(t), newTopic()
	p := f.connect().subscribe(topic + ".0")
	for i := range maxSenders + 2 {
		p.write(sendFrame(fmt.Sprint(topic, ".", i+1, ".*"), ""))
	}
	p.send(topic+".0", "last")
	p.receive("last")
}
