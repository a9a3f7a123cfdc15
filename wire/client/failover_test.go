package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/client"
)

// produce sends the numbers below count, and then "end". It returns its errors,
// since a panic in the background would hide why the test ended.
func produce(ctx context.Context, conn *client.Conn, to client.Destination, count int) error {
	session, err := conn.NewSession(ctx, client.AutoAck)
	if err != nil {
		return err
	}
	producer, err := session.NewProducer(ctx, to)
	for i := 0; i < count && err == nil; i++ {
		_, err = producer.SendAsync(ctx, client.NewTextMessage(strconv.Itoa(i)))
	}
	if err != nil {
		return err
	}
	_, err = producer.Send(ctx, client.NewTextMessage("end"))
	return errors.Join(err, producer.Flush(ctx))
}

func browse(t *testing.T, q client.Destination, selector string) (texts []string) {
	ctx := testContext(t)
	browser := must(must(dial(t, address).NewSession(ctx, client.AutoAck)).NewBrowser(ctx, q, selector))
	for m, err := range browser.Messages(ctx) {
		texts = append(texts, must(must(m, err).Text()))
	}
	return texts
}

func TestExactlyOnceThroughCutConnections(t *testing.T) {
	for name, test := range map[string]struct {
		mode            client.AckMode
		count, ackEvery int
	}{
		"auto":           {client.AutoAck, 300, 0},
		"dups-ok":        {client.DupsOKAck, 1000, 0},
		"client":         {client.ClientAck, 1000, 1},
		"client batches": {client.ClientAck, 1000, 40},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, q := testContext(t), client.Queue(uniqueName())
			toProducer, toConsumer := newCuttingProxy(t, 20_000), newCuttingProxy(t, 20_000)
			sender := toProducer.dial(t, client.WithSendWindow(50, 1<<20))
			produced := background(func() error { return produce(ctx, sender, q, test.count) })

			receiver := toConsumer.dial(t, client.WithConsumerFlowLimit(20))
			consumer := must(must(receiver.NewSession(ctx, test.mode)).NewConsumer(ctx, q))
			var unacknowledged []*client.Message
			for i := range test.count {
				unacknowledged = append(unacknowledged, receive(t, consumer, strconv.Itoa(i)))
				if len(unacknowledged) == test.ackEvery {
					for _, m := range unacknowledged {
						m.AckAsync()
					}
					unacknowledged = nil
				}
			}
			check(receive(t, consumer, "end").Ack(ctx))
			check(errors.Join(<-produced, consumer.Flush(ctx), receiver.Close()))
			equal(t, "left in the queue", fmt.Sprint(browse(t, q, "")), "[]")
			if toProducer.cuts.Load() == 0 || toConsumer.cuts.Load() == 0 {
				t.Error("a connection was never cut")
			}
		})
	}
}

func TestTransactionsThroughCutConnections(t *testing.T) {
	t.Parallel()
	const count = 150
	ctx, from, to := testContext(t), client.Queue(uniqueName()), client.Queue(uniqueName())
	check(produce(ctx, dial(t, address), from, count))
	want := browse(t, from, "")

	session := must(newCuttingProxy(t, 10_000).dial(t, client.WithConsumerFlowLimit(4)).NewSession(ctx, client.Transacted))
	consumer, producer := must(session.NewConsumer(ctx, from)), must(session.NewProducer(ctx, to))
	rollbacks := 0
	for moved := 0; moved < len(want); {
		m, err := consumer.Receive(ctx)
		if err == nil {
			equal(t, "next message", must(m.Text()), want[moved])
			_, err = producer.SendAsync(ctx, m)
		}
		if err = errors.Join(err, session.Commit(ctx)); err == nil {
			moved++
			continue
		}
		wantError(t, err, client.ErrRolledBack)
		rollbacks++
	}
	equal(t, "moved", fmt.Sprint(browse(t, to, "")), fmt.Sprint(want))
	equal(t, "left", len(browse(t, from, "")), 0)
	if rollbacks == 0 {
		t.Error("no transaction was cut")
	}
}

func TestFailoverToALearnedNode(t *testing.T) {
	t.Parallel()
	const count = 3000
	first := startNode(cluster.Config{Name: "n0", Expect: 3})
	t.Cleanup(first.stop)
	for _, name := range []string{"n1", "n2"} {
		t.Cleanup(startNode(cluster.Config{Name: name, Expect: 3, Join: []string{first.Address()}}).stop)
	}
	ctx := testContext(t)
	conn := dial(t, first.address, client.WithSendWindow(100, 1<<20), client.WithConsumerFlowLimit(100))
	consumer := must(must(conn.NewSession(ctx, client.DupsOKAck)).NewConsumer(ctx, queue))
	produced := background(func() error { return produce(ctx, conn, queue, count) })
	for i := range count {
		if receive(t, consumer, strconv.Itoa(i)); i == 200 {
			first.stop()
		}
	}
	check(receive(t, consumer, "end").Ack(ctx))
	check(<-produced)
}

func TestABrowsersCursorOutlastsItsSocket(t *testing.T) {
	ctx, q, sender := testContext(t), client.Queue(uniqueName()), newSession(t, client.AutoAck)
	sendTexts(t, sender, q, "abcdefg")
	var socket atomic.Pointer[net.Conn]
	conn := dial(t, solo.address, with("imqQueueBrowserMaxMessagesPerRetrieve=2"), client.WithReconnectInterval(time.Millisecond),
		client.WithDialer(func(ctx context.Context, network, to string) (net.Conn, error) {
			c, err := new(net.Dialer).DialContext(ctx, network, to)
			if err == nil {
				socket.Store(&c)
			}
			return c, err
		}))
	texts := ""
	for m, err := range must(must(conn.NewSession(ctx, client.AutoAck)).NewBrowser(ctx, q, "")).Messages(ctx) {
		if texts += must(must(m, err).Text()); len(texts)%2 == 0 { // at the end of a page
			(*socket.Load()).Close()
			sendTexts(t, sender, q, "z") // too late for this browser
		}
	}
	equal(t, "browsed", texts, "abcdefg")
}
