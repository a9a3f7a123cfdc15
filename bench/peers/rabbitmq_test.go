//go:build linux

package peers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/peer"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// rabbitPrefetch is the most that a quorum queue allows.
const rabbitPrefetch = 2000

const consumerTag = "bench"

const rabbitConfig = `listeners.tcp.1 = %s
cluster_formation.peer_discovery_backend = classic_config
cluster_formation.classic_config.nodes.1 = rabbit0@localhost
cluster_formation.classic_config.nodes.2 = rabbit1@localhost
cluster_formation.classic_config.nodes.3 = rabbit2@localhost
`

type rabbitCluster struct {
	t         testing.TB
	addresses []string
	processes []int
	channel   *amqp.Channel
}

func startRabbitMQ(t testing.TB, program string) system {
	c, rabbit := &rabbitCluster{t: t}, peer.NewRabbitMQ(t, program)
	var dirs []string
	for i := range nodes {
		dirs = append(dirs, t.TempDir())
		rabbit.Start(i, dirs[i], fmt.Sprintf(rabbitConfig, rabbit.Address(i)))
	}
	for i := range nodes {
		dir, address := dirs[i], rabbit.Address(i)
		wait.For(t, "RabbitMQ to listen", func() bool {
			conn, _, err := connectRabbit(address)
			return err == nil && conn.Close() == nil
		})
		text, err := os.ReadFile(filepath.Join(dir, "pid"))
		harness.Check(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		harness.Check(t, err)
		c.addresses, c.processes = append(c.addresses, address), append(c.processes, pid)
	}
	conn, channel, err := connectRabbit(c.addresses[0])
	harness.Check(t, err)
	t.Cleanup(rabbitClient{conn: conn}.Close)
	c.channel = channel
	return c
}

func connectRabbit(address string) (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial("amqp://guest:guest@" + address)
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, channel, nil
}

func (c *rabbitCluster) pids() []int { return c.processes }

// newQueue declares through the first node, which therefore leads.
func (c *rabbitCluster) newQueue(name string, at clientNode) queue {
	_, err := c.channel.QueueDeclare(name, true, false, false, false, amqp.Table{
		"x-queue-type": "quorum", "x-quorum-initial-group-size": nodes, "x-queue-leader-locator": "client-local",
	})
	harness.Check(c.t, err)
	// A node outside the cluster would not know the queue.
	for _, address := range c.addresses {
		wait.For(c.t, "every RabbitMQ node to know the queue", func() bool {
			conn, channel, err := connectRabbit(address)
			harness.Check(c.t, err)
			defer conn.Close()
			_, err = channel.QueueDeclarePassive(name, true, false, false, false, nil)
			return err == nil
		})
	}
	return &rabbitQueue{c, name, c.addresses[at.node(0)]}
}

type rabbitQueue struct {
	*rabbitCluster
	name, address string
}

// depth counts ready messages, among which are those that a closed consumer had not acknowledged.
func (q *rabbitQueue) depth() int {
	declared, err := q.channel.QueueDeclarePassive(q.name, true, false, false, false, nil)
	harness.Check(q.t, err)
	return declared.Messages + declared.Consumers
}

func (q *rabbitQueue) remove() {
	_, err := q.channel.QueueDelete(q.name, false, false, false)
	harness.Check(q.t, err)
}

func (q *rabbitQueue) NewProducer(context.Context, loadgen.Shape, int) (loadgen.Producer, error) {
	conn, channel, err := connectRabbit(q.address)
	if err != nil {
		return nil, err
	}
	if err := channel.Confirm(false); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &rabbitProducer{rabbitClient{conn, channel}, q.name}, nil
}

func (q *rabbitQueue) NewConsumer(_ context.Context, shape loadgen.Shape, _ int) (loadgen.Consumer, error) {
	conn, channel, err := connectRabbit(q.address)
	if err != nil {
		return nil, err
	}
	c := &rabbitConsumer{rabbitClient: rabbitClient{conn, channel}}
	if err = channel.Qos(min(rabbitPrefetch, 64<<20/shape.Size), 0, false); err == nil {
		c.deliveries, err = channel.Consume(q.name, consumerTag, false, false, false, false, nil)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

type rabbitClient struct {
	conn    *amqp.Connection
	channel *amqp.Channel
}

func (c rabbitClient) Close() { _ = c.conn.Close() } // the run has its outcome

type rabbitProducer struct {
	rabbitClient
	queue string
}

func (p *rabbitProducer) Send(ctx context.Context, body []byte) (loadgen.Confirmation, error) {
	confirmation, err := p.channel.PublishWithDeferredConfirmWithContext(ctx, "", p.queue, false, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	return rabbitConfirmation{confirmation}, err
}

func (p *rabbitProducer) Flush(context.Context) error { return nil }

type rabbitConfirmation struct{ deferred *amqp.DeferredConfirmation }

func (c rabbitConfirmation) Wait(ctx context.Context) error {
	taken, err := c.deferred.WaitContext(ctx)
	if err == nil && !taken {
		return errors.New("RabbitMQ refused a message")
	}
	return err
}

type rabbitConsumer struct {
	rabbitClient
	deliveries <-chan amqp.Delivery
}

func (c *rabbitConsumer) Consume(ctx context.Context, take func([]byte) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case m, open := <-c.deliveries:
			if !open {
				return amqp.ErrClosed
			}
			if err := errors.Join(take(m.Body), m.Ack(false)); err != nil {
				return err
			}
		}
	}
}

// Flush cancels, since a busy channel holds acknowledgements back and would drop them if it were just closed.
func (c *rabbitConsumer) Flush(context.Context) error { return c.channel.Cancel(consumerTag, false) }
