package jepsen

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

func TestClientsAndStrangersCannotTakeEveryDescriptor(t *testing.T) {
	t.Parallel()
	const limit = 512
	c := harness.Start(t, harness.Options{Binary: harness.BinaryWithDescriptors(t, limit)})
	node := c.Nodes[0]
	awaitAdvertised(t, node, c.Nodes[1], c.Nodes[2], node)
	said := regexp.MustCompile(`file descriptors allows .* clients=(\d+)`).FindAllStringSubmatch(node.Log(), -1)
	if said == nil {
		t.Fatal("the start does not say how many clients the limit allows")
	}
	allowed, _ := strconv.Atoi(said[len(said)-1][1])

	var first *client.Conn
	for i := range allowed + 1 {
		conn, at := connect(t, node.Address)
		if (at == node.Address) != (i < allowed) {
			t.Fatalf("client %d is on %s, and %d are allowed on %s", i, at, allowed, node.Address)
		} else if i == 0 {
			first = conn
		}
	}
	harness.OpenIdle(t, "127.0.1.1", node.ClusterAddress, limit, "")
	harness.OpenIdle(t, "127.0.1.2", node.Address, limit/2, "")
	harness.OpenIdle(t, "127.0.1.3", node.Address, limit/2, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	harness.OpenIdle(t, "127.0.0.1", node.Address, limit/2, "CONNECT\n")

	if code, text := harness.Get(node.Address, "/healthz"); code != http.StatusOK {
		t.Errorf("the health check got %d %s", code, text)
	}
	node.Run(t, "", "status")
	if _, at := connect(t, node.Address); at == node.Address {
		t.Error("a further client was not sent on")
	}
	// The node opens new files and new connections to the others, and its oldest client is still there.
	ctx := wait.Context(t)
	session, err := first.NewSession(ctx, client.AutoAck)
	harness.Check(t, err)
	producer, err := session.NewProducer(ctx, client.Queue("orders"))
	harness.Check(t, err)
	_, err = producer.Send(ctx, client.NewBytesMessage(make([]byte, 33<<20)))
	harness.Check(t, errors.Join(err, producer.Close()))
	if log := node.Log(); strings.Contains(log, "too many open files") {
		t.Error(log)
	}
}
