package openmq

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestTopicReachesEachMatchingSubscriber(t *testing.T) {
	c := connect(t)
	root := newTopic().Name
	topic := message.Destination{Kind: message.Topic, Name: root + ".news"}
	session := c.session(packet.AckModeAuto)
	wildcard := c.subscribe(addConsumer(session, message.Destination{Kind: message.Topic, Name: root + ".*"}))
	plain := c.subscribe(addConsumer(session, topic))
	noLocal := c.subscribe(addConsumer(session, topic).SetBool(packet.JMQNoLocal, true))
	c.producer(topic).send("local")
	c.front.connect().producer(topic).send("remote")
	for _, k := range []*consumer{plain, wildcard} {
		if got := k.receive("local", 1); got.Destination != topic.Name || got.Flags.Has(packet.FlagQueue) {
			t.Errorf("delivered %+v", got)
		}
		k.receive("remote", 1)
	}
	noLocal.receive("remote", 1)
}

func TestDurableSubscription(t *testing.T) {
	c := connect(t)
	topic, session := newTopic(), c.session(packet.AckModeAuto)
	durable := func() *packet.Packet { return addConsumer(session, topic).SetText(packet.JMQDurableName, "d") }
	unsubscribe := func() *packet.Packet { return packet.New(packet.DeleteConsumer).SetText(packet.JMQDurableName, "d") }
	c.call(durable(), packet.StatusPreconditionFailed)

	c = c.front.dial().logIn(hello())
	c.ok(packet.New(packet.SetClientID).SetText(packet.JMQClientID, uniqueName()))
	session = c.start().session(packet.AckModeAuto)
	c.ok(c.subscribe(durable()).remove())
	c.producer(topic).send("kept")
	k := c.subscribe(durable())
	k.receive("kept", 1)
	c.call(durable(), packet.StatusConflict)
	c.call(unsubscribe(), packet.StatusConflict)
	c.ok(k.remove())
	c.ok(unsubscribe())
	c.call(unsubscribe(), packet.StatusNotFound)
}

func TestSharedSubscriptionsSplitTheirMessages(t *testing.T) {
	for name, share := range map[string]func(p *packet.Packet, name string){
		"shared": func(p *packet.Packet, name string) {
			p.SetBool(packet.JMQJMSShare, true).SetText(packet.JMQSharedSubscriptionName, name)
		},
		"shared durable": func(p *packet.Packet, name string) {
			p.SetBool(packet.JMQJMSShare, true).SetText(packet.JMQDurableName, name)
		},
		"shared client ID": func(p *packet.Packet, _ string) { p.SetBool(packet.JMQShare, true) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, topic := start(t, Config{}), newTopic()
			var members []*consumer
			for range 2 {
				c := f.dial().logIn(hello())
				c.ok(packet.New(packet.SetClientID).SetText(packet.JMQClientID, topic.Name).SetBool(packet.JMQShare, true))
				request := addConsumer(c.start().session(packet.AckModeAuto), topic).SetInt(packet.JMQSize, 1)
				share(request, topic.Name)
				members = append(members, c.subscribe(request))
			}
			f.connect().producer(topic).send("a", "b")
			got := []string{string(members[0].next().Body), string(members[1].next().Body)}
			if slices.Sort(got); fmt.Sprint(got) != "[a b]" {
				t.Errorf("the members got %v", got)
			}
		})
	}
}

func TestRequestAndReplyThroughATemporaryQueue(t *testing.T) {
	owner := connect(t)
	server := owner.front.connect()
	requests, replies := newQueue(), newTemporaryQueue()
	k := owner.consumer(replies)
	request := owner.producer(requests).message("question")
	request.ReplyTo = replies.Name
	owner.ok(request)

	p := server.producer(server.consumer(requests).receive("question", 1).Message().ReplyTo)
	p.send("answer")
	if got := k.receive("answer", 1); got.DestinationClass != "com.sun.messaging.jmq.jmsclient.TemporaryQueueImpl" {
		t.Errorf("class is %s", got.DestinationClass)
	}
	server.call(addConsumer(server.session(packet.AckModeAuto), replies), packet.StatusNotAllowed)
	owner.ok(k.remove())
	owner.ok(packet.New(packet.DestroyDestination).SetTarget(replies))
	server.call(p.message("too late"), packet.StatusNotFound)
}
