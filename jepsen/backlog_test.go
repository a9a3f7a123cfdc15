package jepsen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// smallDisk is a node whose disk takes a backlog of about 25 MiB, and a client of it that does not reconnect.
type smallDisk struct {
	*testing.T
	ctx  context.Context
	node *harness.Node
	conn *client.Conn
}

func startSmallDisk(t *testing.T) smallDisk {
	t.Parallel()
	harness.Binary(t) // for the commands; it is built before the context begins
	// The lease makes a subscription stuck after four seconds.
	options := harness.Options{Nodes: 1, Config: "disk_reserve = \"16MiB\"\nsession_lease = \"2s\"\npartitions = 1\n"}
	d := smallDisk{T: t, node: harness.Start(t, options.WithDisks(t, 64<<20)).Nodes[0], ctx: wait.Context(t)}
	var err error
	d.conn, err = client.Dial(d.ctx, d.node.Address, client.WithReconnect(false))
	harness.Check(t, err)
	t.Cleanup(func() { _ = d.conn.Close() })
	return d
}

func (d smallDisk) session(mode client.AckMode) *client.Session {
	s, err := d.conn.NewSession(d.ctx, mode)
	harness.Check(d, err)
	return s
}

func (d smallDisk) consumer(mode client.AckMode, from client.Destination) *client.Consumer {
	c, err := d.session(mode).NewConsumer(d.ctx, from, client.WithPrefetch(1))
	harness.Check(d, err)
	return c
}

// fill sends until it is refused, and returns how many messages were stored.
func (d smallDisk) fill(to client.Destination) (stored int) {
	for s := d.session(client.AutoAck); ; stored++ {
		if _, err := s.Send(d.ctx, to, client.NewBytesMessage(make([]byte, 128<<10))); err != nil {
			d.wantError(err, client.ErrFull, to.Name(), "large backlog")
			return stored
		}
	}
}

func (d smallDisk) wantError(err, kind error, words ...string) {
	d.Helper()
	if !errors.Is(err, kind) {
		d.Fatalf("got %v, want %v", err, kind)
	}
	d.wantWords(err.Error(), words...)
}

func (d smallDisk) wantWords(text string, words ...string) {
	d.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			d.Fatalf("%q is missing from:\n%s", word, text)
		}
	}
}

func (d smallDisk) run(args ...string) string { return d.node.Run(d, "", args...).Stdout }

func (d smallDisk) metrics() string {
	_, text := harness.Get(d.node.Address, api.MetricsPath)
	return text
}

func TestOperatorSeesARefusedQueueAndBlockedSendsWaitForIt(t *testing.T) {
	d, queue := startSmallDisk(t), client.Queue("abandoned")
	stored := d.fill(queue)
	tx := d.session(client.Transacted)
	commit := func() error {
		_, err := tx.Send(d.ctx, queue, client.NewTextMessage("in a transaction"))
		return errors.Join(err, tx.Commit(d.ctx))
	}
	d.wantError(commit(), client.ErrRolledBack, "queue:abandoned", "large backlog")
	d.wantWords(d.run("queue", "why", "abandoned"), "sends are refused", "large backlog")
	d.wantWords(d.run("queue", "list"), "refusing sends (large-backlog)")
	d.wantWords(d.metrics(), `quorate_sends_refused{destination="queue:abandoned",partition="1",reason="large-backlog"} 1`)
	d.wantWords(d.node.Log(), "sends to a destination with a large backlog are refused", "queue:abandoned")

	d.run("queue", "set", "abandoned", "when_full=block")
	outcomes, plain := make(chan error, 2), d.session(client.AutoAck)
	go func() { outcomes <- commit() }()
	go func() {
		_, err := plain.Send(d.ctx, queue, client.NewBytesMessage(make([]byte, 1<<20)))
		outcomes <- err
	}()
	consumer := d.consumer(client.AutoAck, queue)
	for range stored + 2 {
		_, err := consumer.Receive(d.ctx)
		harness.Check(t, err)
	}
	harness.Check(t, errors.Join(<-outcomes, <-outcomes))

	// A deletion ends the consumer, and not its connection.
	d.run("queue", "delete", "abandoned", "--yes")
	_, err := consumer.Receive(d.ctx)
	d.wantError(err, client.ErrNotFound, "queue:abandoned", "deleted")
	_, err = plain.Send(d.ctx, client.Queue("other"), client.NewTextMessage("m"))
	harness.Check(t, err)
}

func TestWhyExplainsARefusalThatAWildcardCauses(t *testing.T) {
	d := startSmallDisk(t)
	_, err := d.session(client.AutoAck).NewConsumer(d.ctx, client.Topic("*"), client.WithSharedDurableSubscription("all"), client.WithPrefetch(1))
	harness.Check(t, err)
	d.fill(client.Topic("prices"))
	d.wantWords(d.run("topic", "why", "prices"), "sends are refused", "large backlog")
}

func TestStuckSubscriptionsAreEndedAndAMovingOneLosesNothing(t *testing.T) {
	d, topic := startSmallDisk(t), client.Topic("prices")
	hung, moving := d.consumer(client.ClientAck, topic), d.consumer(client.Transacted, client.Topic("*"))
	stomp, err := net.Dial("tcp", d.node.Address)
	harness.Check(t, err)
	defer stomp.Close()
	harness.Check(t, stomp.SetDeadline(time.Now().Add(wait.Timeout)))
	_, err = io.WriteString(stomp, "CONNECT\naccept-version:1.2\nhost:h\n\n\x00SUBSCRIBE\nid:1\ndestination:/topic/prices\nack:client\nprefetch-count:1\n\n\x00")
	harness.Check(t, err)
	wait.For(t, "the STOMP subscription", func() bool { return strings.Count(d.metrics(), `quorate_consumers{destination="topic:prices"`) == 2 })
	stored := d.fill(topic)

	// The moving one commits nothing, so only its node sees that it moves.
	received := 0
	receive := func() {
		_, err := moving.Receive(d.ctx)
		harness.Check(t, err)
		received++
	}
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	for want := fmt.Sprint("quorate_stuck_messages_dropped_total ", 2*stored); !strings.Contains(d.metrics(), want); <-pace.C {
		receive()
	}
	for received < stored {
		receive()
	}
	_, err = hung.Receive(d.ctx)
	d.wantError(err, client.ErrStuck, "topic:prices", "acknowledged nothing")
	frames, _ := io.ReadAll(stomp) // the node closes the socket
	_, last, _ := strings.Cut(string(frames), "ERROR\n")
	d.wantWords(last, "acknowledged nothing")
	d.wantWords(d.metrics(), "quorate_stuck_consumers_ended_total 2")
	d.wantWords(d.node.Log(), "ended a stuck consumer")
}
