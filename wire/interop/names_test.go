//go:build interop

package interop

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

func TestJavaUsesEscapedNames(t *testing.T) {
	t.Parallel()
	stock.classPath(t)
	address := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0].Address
	ctx, queue, topic := t.Context(), client.Queue("1st order-events/eu:%#"), client.Topic("eu-west.9")
	conn, err := client.Dial(ctx, address)
	harness.Check(t, err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, client.AutoAck)
	harness.Check(t, err)
	replies, err := session.NewConsumer(ctx, topic)
	harness.Check(t, err)
	request := client.NewTextMessage("request")
	request.ReplyTo = topic
	_, err = session.Send(ctx, queue, request)
	harness.Check(t, err)

	stock.run(t, "Names.escaped", address, queue.Name())
	reply, err := replies.Receive(wait.Context(t))
	harness.Check(t, err)
	if reply.Destination != topic || reply.ReplyTo != queue {
		t.Errorf("the reply went to %q, with the reply-to %q", reply.Destination, reply.ReplyTo)
	}
}
