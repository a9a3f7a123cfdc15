package stomp

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// ask sends a request whose reply-to is a temporary queue, and returns that as the responder sees it.
func (p *peer) ask(responder *peer, queue, replies string) string {
	p.t.Helper()
	p.send(queue, "question", "reply-to", replies)
	return responder.receive("question").Get("reply-to")
}

func TestReplyToSubscribesByItself(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	requester, responder := f.connect(), f.connect().subscribe(queue)
	theirs := requester.ask(responder, queue, "/temp-queue/a")
	// The requester acknowledges nothing. Only the latest replies are kept for a SUBSCRIBE.
	const beyond = 3
	for i := range maxKeptReplies + beyond {
		responder.write(sendFrame(theirs, strconv.Itoa(i)))
	}
	for i := range maxKeptReplies + beyond {
		requester.receive(strconv.Itoa(i), "subscription", "/temp-queue/a", "redelivered", "false")
	}
	requester.subscribe("/temp-queue/a").receive(strconv.Itoa(beyond))
}

func TestLateSubscribeGetsTheRepliesAgain(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	requester, responder := f.connect(), f.connect().subscribe(queue)
	theirs := requester.ask(responder, queue, "/temp-queue/a")
	responder.sendAll(theirs, "unnoticed", "acknowledged")
	requester.receive("unnoticed")
	requester.settle(frame.Ack, requester.receive("acknowledged"))

	requester.do(frame.Subscribe, "id", "mine", "destination", "/temp-queue/a")
	responder.send(theirs, "later")
	requester.receive("unnoticed", "subscription", "mine", "redelivered", "true")
	requester.receive("later", "subscription", "mine")

	// It has shown that it subscribes itself, so its next replies wait for that.
	responder.send(requester.ask(responder, queue, "/temp-queue/b"), "waited")
	requester.do(frame.Subscribe, "id", "next", "destination", "/temp-queue/b")
	requester.receive("waited", "subscription", "next", "redelivered", "false")
}

func TestRequesterThatNeverSubscribesMayUseANewQueueForEachRequest(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	requester, responder := f.connect(), f.connect().subscribe(queue)
	unanswered := requester.ask(responder, queue, "/temp-queue/slow")
	for i := range maxTemporaries + 2 {
		replies := fmt.Sprint("/temp-queue/", i)
		responder.write(sendFrame(requester.ask(responder, queue, replies), "answer"))
		requester.receive("answer", "subscription", replies)
	}
	responder.send(unanswered, "at last")
	requester.receive("at last", "subscription", "/temp-queue/slow")
}

func TestVirtualHostIsRefused(t *testing.T) {
	f := startPlain(t)
	for _, host := range []string{"/", "broker.example", "/127.0.0.1", "/127.0.0.1:7676"} {
		f.connect("host", host)
	}
	p := f.dial()
	p.post(frame.Connect, "accept-version", "1.2", "host", "/staging")
	p.refused(`host is "/staging"`)
}

func TestSendersOwnTimestampIsKept(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect().subscribe(queue)
	p.send(queue, "a", "timestamp", "1700000000")
	p.sendOn(p.receive("a", "property.timestamp", "1700000000"), queue)
	p.receive("a", "property.timestamp", "1700000000")

	// The broker's own is not passed on.
	p.send(queue, "b")
	p.sendOn(p.receive("b"), queue)
	p.receive("b", "property.timestamp", "")
}
