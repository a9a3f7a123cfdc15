package session

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

func TestMixedEncodings(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"bodies": testConvertedBodies, "waiting for memory": testConversionWaitsForMemory, "browsing": testBrowsingConverts,
		"bare message": testBareMessageSurvives, "replies": testRepliesNameTheirRequests, "user and key": testUserIDAndDuplicateKeys,
	})
}

func (n *node) connectAMQP() *client {
	return n.connectAs(ConnectOptions{ID: NewConnectionID(), Epoch: 1, Encoding: message.AMQP}, ClientAck)
}

func bareOf(t *testing.T, label string, sent amqp.Message) []byte {
	if sent.Properties == nil {
		sent.Properties = &amqp.MessageProperties{}
	}
	sent.Properties.CorrelationID = label
	payload, err := sent.MarshalBinary()
	check(t, err)
	return payload
}

func fromAMQP(t *testing.T, d message.Destination, label string, sent amqp.Message) *message.Message {
	m := labelled(d, label)
	_, _, err := body.ParseAMQP(m, bareOf(t, label, sent), m.ID, func(address string, _ message.DestinationKind) message.Destination { return queue(address) })
	check(t, err)
	m.Destination = d
	return m
}

func payloadOf(m *message.Message) []byte {
	head, content, tail := body.AppendAMQP(nil, m, 0, 0, message.Destination.String)
	return slices.Concat(head, content, tail)
}

func toAMQP(t *testing.T, m *message.Message) (got amqp.Message) {
	check(t, got.UnmarshalBinary(payloadOf(m)))
	return got
}

func deflated(d message.Destination, label string, size int) *message.Message {
	m := labelled(d, label)
	m.BodyKind, m.Body, m.Compressed = message.TextBody, body.Deflate(bytes.Repeat([]byte("x"), size)), true
	return m
}

func testConvertedBodies(t *testing.T, n *node) {
	n = n.with(Config{})
	news, jms, native := topic("mixed"), n.connect(ClientAck), n.connectAMQP()
	n.set(news, "compress", "true")
	jmsConsumer, nativeConsumer := jms.consume(news), native.consume(news)
	for _, size := range []int{10, 20 << 10, 40 << 10, 3 << 20} {
		text := strings.Repeat("x", size)
		javaMap, nested := labelled(news, "java"), amqp.Message{Value: []any{[]any{text}}}
		javaMap.BodyKind, javaMap.Body = message.MapBody, javaser.AppendMap(nil, []javaser.Entry{{Key: "k", Value: message.String(text)}})
		jms.store(nil, javaMap, deflated(news, "zlib", size))
		native.store(nil, fromAMQP(t, news, "map", amqp.Message{Value: map[string]any{"k": text}}), fromAMQP(t, news, "nested", nested))

		got := jms.expect(jmsConsumer, "java zlib map nested")
		if _, told := got[3].Properties.Get(body.ErrorProperty); !got[1].Compressed || !bytes.Equal(got[2].Body, got[0].Body) ||
			!told || got[3].BodyKind != message.BytesBody || !bytes.Contains(got[3].Body, []byte(text)) {
			t.Fatalf("a JMS consumer got the wrong bodies of %d bytes", size)
		}
		got = native.expect(nativeConsumer, "java zlib map nested")
		if table, _ := toAMQP(t, &got[0].Message).Value.(map[string]any); table["k"] != text || toAMQP(t, &got[1].Message).Value != text ||
			!bytes.HasSuffix(payloadOf(&got[3].Message), bareOf(t, "nested", nested)) {
			t.Fatalf("an AMQP consumer got the wrong bodies of %d bytes", size)
		}
	}
	n.awaitNoDeliveryBytes(jms, native)
}

// Each message is small until it is converted, and then larger than all the memory.
func testConversionWaitsForMemory(t *testing.T, n *node) {
	const limit, size = 1 << 20, 4 << 20
	n = n.with(Config{ClientMemory: limit})
	first, second, q, other := n.connectAMQP(), n.connectAMQP(), queue("inflating"), queue("inflating.too")
	first.store(nil, deflated(q, "a", size), deflated(other, "b", size+1), labelled(other, "c"))
	holder := first.consume(q)
	wait.For(t, "a delivery", func() bool { return first.waiting(holder) == 1 })
	waiter := second.consume(other)
	wait.For(t, "a conversion to wait", n.node.deliveries.encodings.Starved)
	if held := n.deliveryBytes(); held < size || held > 2*size || second.waiting(waiter) > 0 {
		t.Fatalf("deliveries hold %d bytes", held)
	}
	check(t, waiter.Close(t.Context(), Seen{Exact: true}))
	waiter = second.consume(other)
	first.expect(holder, "a")
	if got := second.expect(waiter, "b")[0]; len(got.Body) != size+1 {
		t.Fatalf("the body has %d bytes", len(got.Body))
	}
	second.expect(waiter, "c")
	n.awaitNoDeliveryBytes(first, second)
}

func testBrowsingConverts(t *testing.T, n *node) {
	const size = 100 << 10
	n = n.with(Config{})
	c, q, labels := n.connectAMQP(), queue("browsed.mixed"), numbers(80)
	for i, label := range labels {
		c.store(nil, deflated(q, label, size*(1+i/77*10)))
	}
	b := c.browser(q, "")
	for _, label := range labels {
		m := nextBrowsed(t, b)
		if held := n.Memory().Used(memory.Queries); m.CorrelationID != label || m.Compressed || len(m.Body) < size || held > int64(2*b.query.Bytes) {
			t.Fatalf("message %s is %s of %d bytes, and the browser holds %d", label, m.CorrelationID, len(m.Body), held)
		}
	}
	wantLabels(t, browseAll(t, b))
	n.awaitNoDeliveryBytes(c)
}

func testBareMessageSurvives(t *testing.T, n *node) {
	c, news, dead := n.connectAMQP(), topic("bare.news"), queue("bare.dead")
	sent := amqp.Message{Value: strings.Repeat("x", 1000), ApplicationProperties: map[string]any{state.OriginProperty: "queue:elsewhere"}}
	n.set(news, "dead_letter", dead.Name)
	consumer := c.add(ReceiverOptions{Destination: news, Subscription: "s", Durable: true, Shared: true}, Unlimited)
	c.store(nil, fromAMQP(t, topic("bare.*"), "a", sent))
	got := c.expect(consumer, "a")
	c.giveBack(Rejected, got)
	got = append(got, c.expect(c.consume(dead), "a")...)
	for i, want := range []any{nil, news.String()} {
		if m := &got[i].Message; !bytes.HasSuffix(payloadOf(m), bareOf(t, "a", sent)) || toAMQP(t, m).Annotations["x-opt-deadletter-source"] != want {
			t.Fatalf("delivery %d is %+v", i, toAMQP(t, m))
		}
	}
}

func testRepliesNameTheirRequests(t *testing.T, n *node) {
	// Each broker stands for a node.
	requester, responder, third := n.with(Config{}).connectAMQP(), n.with(Config{}).connect(ClientAck), n.with(Config{}).connect(ClientAck)
	service, replies, id := queue("service"), queue("service.replies"), amqp.UUID{1, 2, 3}
	requester.store(nil, fromAMQP(t, service, "request", amqp.Message{Properties: &amqp.MessageProperties{MessageID: id, ReplyTo: &replies.Name}}))
	request := responder.expect(responder.consume(service), "request")[0]
	seen := request.ID.String()
	for sender, selector := range map[*client]string{responder: "JMSCorrelationID = 'ID:AMQP_UUID:" + id.String() + "'", third: ""} {
		sender.store(nil, labelled(request.ReplyTo, seen))
		consumer := requester.add(ReceiverOptions{Destination: replies, Selector: selector}, Unlimited)
		got := requester.expect(consumer, seen)
		if correlation := toAMQP(t, &got[0].Message).Properties.CorrelationID; correlation != id {
			t.Fatalf("the correlation-id is %v", correlation)
		}
		requester.acknowledge(nil, got)
		check(t, consumer.Close(t.Context(), Seen{Exact: true}))
	}
	// The responder may use the ID that it knows for requests of its own.
	responder.store(nil, labelled(replies, seen))
	responder.expect(responder.add(ReceiverOptions{Destination: replies, Selector: "JMSCorrelationID = '" + seen + "'"}, Unlimited), seen)
}

func testUserIDAndDuplicateKeys(t *testing.T, n *node) {
	c, byID, byProperty := n.connectAMQP(), queue("keyed.id"), queue("keyed.property")
	own := &amqp.MessageProperties{UserID: []byte(c.options.Identity.Name)}
	for _, sent := range []amqp.Message{
		{Properties: &amqp.MessageProperties{UserID: []byte("other")}}, {Properties: own, ApplicationProperties: map[string]any{userIDProperty: "other"}},
	} {
		refused(t, c.try(Send{Message: fromAMQP(t, byID, "false", sent)}), ErrForbidden)
	}
	n.set(byID, "duplicate_key", "JMSMessageID")
	n.set(byProperty, "duplicate_key", "key")
	for i, label := range []string{"a", "b", "repeat"} {
		key := 1<<63 + uint64(i%2) // both have the same nearest double
		own.MessageID = key
		sent := amqp.Message{Properties: own, ApplicationProperties: map[string]any{"key": key}}
		c.store(nil, fromAMQP(t, byID, label, sent), fromAMQP(t, byProperty, label, sent))
	}
	for _, q := range []message.Destination{byID, byProperty} {
		c.store(nil, fromAMQP(t, q, "c", amqp.Message{}), fromAMQP(t, q, "d", amqp.Message{}))
		c.expect(c.consume(q), "a b c d")
	}
}
