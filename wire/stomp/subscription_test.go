package stomp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func TestRabbitMQSubscriptions(t *testing.T) {
	f := startPlain(t)
	for _, words := range []string{
		"durable true auto-delete false", "persistent true auto-delete false", "durable true", "durable true auto-delete false x-queue-name q",
	} {
		headers, topic, other := strings.Fields(words), newTopic(), newTopic()
		subscribe := func(destination string) *peer {
			p := f.connect()
			p.do(frame.Subscribe, append(headers, "id", "1", "destination", destination)...)
			return p
		}
		subscribe(topic).do(frame.Disconnect)
		f.connect().sendAll(topic, "a", "b", "c")
		subscribe(other).do(frame.Disconnect) // the same ID on another topic is another subscription
		p := subscribe(topic)
		for _, body := range []string{"a", "b", "c"} {
			p.receive(body)
		}
		p.do(frame.Unsubscribe, append(headers, "id", "1")...)
		p.do(frame.Unsubscribe, append(headers, "id", "1", "destination", other)...)
		for _, deleted := range []string{topic, other} {
			p.send(deleted, "missed")
			again := subscribe(deleted)
			p.send(deleted, "new")
			again.receive("new")
		}
		p.post(frame.Unsubscribe, append(headers, "id", "1", "receipt", "r")...)
		p.refused("give its destination")
	}
}

func TestTransactedSubscription(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect()
	p.sendAll(queue, "a", "b", "c")
	p.do(frame.Begin, "transaction", "1")
	p.subscribe(queue, "transaction", "1").receive("a")
	p.receive("b")
	p.receive("c")
	p.do(frame.Abort, "transaction", "1")

	p.do(frame.Begin, "transaction", "2")
	p.send(queue, "d", "priority", "0")
	p.receive("a", "redelivered", "true")
	p.settle(frame.Ack, p.receive("b", "redelivered", "true")) // covers a, and joins the transaction without naming it
	p.receive("c", "redelivered", "true")
	p.receive("d")
	p.do(frame.Abort, "transaction", "2")

	p.do(frame.Begin, "transaction", "3")
	p.receive("a")
	p.settle(frame.Ack, p.receive("b"), "transaction", "3")
	c := p.receive("c")
	p.receive("d")
	p.do(frame.Commit, "transaction", "3")
	p.send(queue, "between transactions")
	f.holds(queue, "between transactions")
	p.post(frame.Ack, "id", c.Get("ack"))
	p.refused("send BEGIN first")
	p = f.connect().subscribe(queue)
	p.receive("c")
	p.receive("d")
}

func TestAbortBlamesOnlyTheOldestMessage(t *testing.T) {
	f, dead := startPlain(t), uniqueName()
	queue := f.set(newQueue(), "redelivery_limit", "0", "dead_letter", dead)
	p := f.connect()
	p.sendAll(queue, "poison", "b", "c")
	p.do(frame.Begin, "transaction", "1")
	p.subscribe(queue, "transaction", "1").receive("poison")
	p.receive("b")
	stale := p.receive("c")
	p.do(frame.Abort, "transaction", "1")
	f.connect().subscribe("/queue/" + dead).receive("poison")

	p.do(frame.Begin, "transaction", "2")
	p.receive("b")
	p.receive("c")
	p.post(frame.Ack, "id", stale.Get("ack"))
	p.refused("may come again")
}

func TestWindowInBytes(t *testing.T) {
	f := startPlain(t)
	for window, held := range map[string]int{"0": 1, "1": 1, "25000": 3} {
		queue := newQueue()
		var bodies []string
		for i := range 6 {
			bodies = append(bodies, fmt.Sprint(i, pad(10_000)))
		}
		p := f.connect()
		p.sendAll(queue, bodies...)
		first := p.subscribe(queue, "ack", "client-individual", "consumer-window-size", window).receive(bodies[0])
		for _, body := range bodies[1:held] {
			p.receive(body)
		}
		p.settle(frame.Ack, first)
		p.receive(bodies[held])
		f.holds(queue, bodies[held+1:]...)
	}
}

func TestBrowser(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect()
	p.subscribe(queue, "browser", "true").receive("", "browser", "end")
	p.do(frame.Unsubscribe, "id", queue)
	large := pad(2 << 20)
	p.sendAll(queue, "a", large, "c")
	p.subscribe(queue, "browser", "true")
	for _, body := range []string{"a", large, "c"} {
		p.receive(body)
	}
	p.receive("", "browser", "end", "subscription", queue)

	paced := f.connect().subscribe(queue, "browser", "true", "ack", "client", "activemq.prefetchSize", "1")
	paced.settle(frame.Ack, paced.receive("a"))
	paced.receive(large)
	paced.do(frame.Unsubscribe, "id", queue)
	paced.do(frame.Disconnect)
	if len(paced.early) > 0 {
		t.Errorf("got %.200q beyond the prefetch", paced.early[0])
	}
	f.holds(queue, "a", large, "c")
}

func TestHarmlessFramesKeepTheConnection(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect().subscribe(queue, "ack", "client")
	p.post(frame.Unsubscribe, "id", "unknown")
	p.do(frame.Unsubscribe, "id", "unknown")
	p.post(frame.Unsubscribe, "id", "unknown", "durable-subscription-name", "unknown")
	p.post(frame.Unsubscribe, "id", "unknown", "durable", "true")
	p.post(frame.Abort, "transaction", "unknown")
	p.post(frame.Ack, "id", "undefined")
	p.post(frame.Nack, "id", "undefined")
	p.subscribe(queue, "ack", "client")

	p.send(queue, "a")
	p.do(frame.Ack, "id", p.receive("a").Get("message-id"))
	p.do(frame.Unsubscribe, "destination", queue)
	p.send(queue, "b")
	f.holds(queue, "b")
	f.awaitLog("is not the ack header of a MESSAGE")
}

func TestUnsubscribeFindsADurableSubscriptionByItsName(t *testing.T) {
	f, topic := startPlain(t), newTopic()
	p := f.connect("client-id", uniqueName()).subscribe(topic, "durable-subscriber-name", "d")
	p.do(frame.Unsubscribe, "id", "another", "durable-subscriber-name", "d")
	p.post(frame.Unsubscribe, "durable-subscriber-name", "d", "receipt", "r")
	p.refused("no such subscription")
}

func TestRequesterWithANewTemporaryQueueForEachRequest(t *testing.T) {
	f := startPlain(t)
	p := f.connect()
	p.subscribe("/temp-queue/kept").do(frame.Unsubscribe, "id", "/temp-queue/kept")
	p.send("/temp-queue/kept", "still here")
	for i := range maxTemporaries + 10 {
		p.post(frame.Subscribe, "id", "s", "destination", fmt.Sprint("/temp-queue/", i))
		p.do(frame.Unsubscribe, "id", "s")
	}
	p.subscribe("/temp-queue/kept").receive("still here")
	p.send("/temp-queue/0", "made again")
	p.subscribe("/temp-queue/0").receive("made again")
}
