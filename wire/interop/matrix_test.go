//go:build interop

package interop

import (
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// A party runs its end of an exchange: "send" or "expect" at a queue, "ask" at several, or "answer", which returns at
// once and goes on answering.
type party func(t *testing.T, scenario string, node *harness.Node, queues ...string)

func (j *jvm) party(class, scheme string) party {
	return func(t *testing.T, scenario string, node *harness.Node, queues ...string) {
		t.Helper()
		j.begin(t, class+"."+scenario, scheme+node.Address, queues...).finish()
	}
}

func (s script) party(prefix string) party {
	return func(t *testing.T, scenario string, node *harness.Node, queues ...string) {
		t.Helper()
		args := []string{scenario, node.Address}
		for _, queue := range queues {
			args = append(args, prefix+queue)
		}
		command := s.scenario(t, args...)
		if scenario != "answer" {
			harness.Check(t, command.Run())
			return
		}
		harness.Check(t, command.Start())
		t.Cleanup(func() { _ = command.Wait() })
	}
}

func goParty(t *testing.T, scenario string, node *harness.Node, queues ...string) {
	t.Helper()
	ctx, session := stompGoSession(t, node.Address)
	switch scenario {
	case "send":
		sendSamples(ctx, t, session, queues[0], false)
	case "expect":
		expectSamples(ctx, t, session, queues[0], false)
	case "ask":
		conn, err := client.Dial(ctx, node.Address)
		harness.Check(t, err)
		defer conn.Close()
		for _, queue := range queues {
			requester, err := conn.NewRequester(ctx, client.Queue(queue))
			harness.Check(t, err)
			reply, err := requester.Request(ctx, client.NewTextMessage("question"))
			harness.Check(t, err)
			if text, err := reply.Text(); text != "answer to question" {
				t.Errorf("%s answered %q: %v", queue, text, err)
			}
		}
	case "answer":
		consumer, err := session.NewConsumer(ctx, client.Queue(queues[0]))
		harness.Check(t, err)
		var answering sync.WaitGroup
		t.Cleanup(answering.Wait)
		answering.Go(func() {
			for question, err := consumer.Receive(ctx); err == nil; question, err = consumer.Receive(ctx) {
				text, _ := question.Text()
				if _, err := session.Reply(ctx, question, client.NewTextMessage("answer to "+text)); err != nil && ctx.Err() == nil {
					t.Errorf("replying: %v", err)
				}
			}
		})
	}
}

// exchangeBodies sends each type of body, with a property of each type, from each client to each. STOMP has samples
// of its own, because JSON has fewer types. TestSTOMP has its other pairs.
func exchangeBodies(t *testing.T, java *jvm, nodes []*harness.Node) {
	exchange := func(name string, from, to party) {
		t.Run(name, func(t *testing.T) {
			from(t, "send", nodes[0], name)
			to(t, "expect", nodes[1], name)
		})
	}
	parties := map[string]party{"Qpid": java.party("Matrix", "amqp://"), "OpenMQ": java.party("Matrix", ""), "Go": goParty}
	for sender, from := range parties {
		for receiver, to := range parties {
			exchange(sender+"To"+receiver, from, to)
		}
	}
	exchange("STOMPToQpid", python.party("/queue/"), java.party("StompPeer", "amqp://"))
	exchange("QpidToSTOMP", java.party("StompPeer", "amqp://"), python.party("/queue/"))
}

// exchangeReplies has each client ask each, through another node.
func exchangeReplies(t *testing.T, java *jvm, nodes []*harness.Node) {
	parties := map[string]party{
		"Qpid": java.party("Matrix", "amqp://"), "OpenMQ": java.party("Matrix", ""), "Go": goParty,
		"STOMP": python.party("/queue/"), "Proton": proton.party(""), "rhea": rhea.party(""),
	}
	var queues []string
	for name, responder := range parties {
		queues = append(queues, "questions."+name)
		responder(t, "answer", nodes[1], "questions."+name)
	}
	for name, requester := range parties {
		t.Run(name, func(t *testing.T) { requester(t, "ask", nodes[2], queues...) })
	}
}
