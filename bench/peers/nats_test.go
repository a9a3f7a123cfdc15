//go:build linux

package peers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/peer"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

const natsConfig = `server_name: %s
listen: %s
max_payload: 2MB
jetstream { store_dir: %q
%s }
cluster { name: bench, listen: %s, routes: [%s] }
`

type natsCluster struct {
	t         testing.TB
	names     []string
	addresses []string
	processes []int
	conn      *nats.Conn
	js        jetstream.JetStream
}

// startNATS starts JetStream with its defaults and the given setting.
func startNATS(t testing.TB, program, setting string) system {
	c, base := &natsCluster{t: t}, harness.ReservePorts(t)
	var routes []string
	for i := range nodes {
		c.names = append(c.names, fmt.Sprint("nats", i))
		c.addresses = append(c.addresses, harness.Loopback(base+10*i))
		routes = append(routes, "nats://"+harness.Loopback(base+10*i+1))
	}
	for i := range nodes {
		dir := t.TempDir()
		config := fmt.Sprintf(natsConfig, c.names[i], c.addresses[i], dir, setting, harness.Loopback(base+10*i+1), strings.Join(routes, ", "))
		harness.Check(t, os.WriteFile(filepath.Join(dir, "nats.conf"), []byte(config), 0o600))
		c.processes = append(c.processes, peer.Spawn(t, dir, nil, program, "-c", "nats.conf").Pid())
	}
	wait.For(t, "NATS to listen", func() bool {
		var err error
		c.conn, c.js, err = connectNATS(c.addresses[0], 1)
		return err == nil
	})
	t.Cleanup(c.conn.Close)
	return c
}

func connectNATS(address string, window int) (*nats.Conn, jetstream.JetStream, error) {
	conn, err := nats.Connect("nats://"+address, nats.NoReconnect())
	if err != nil {
		return nil, nil, err
	}
	// The driver keeps the window, so the library's own must never fill.
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(2*window+1))
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, js, nil
}

func (c *natsCluster) pids() []int { return c.processes }

func (c *natsCluster) newQueue(name string, at clientNode) queue {
	q := &natsQueue{natsCluster: c, name: name}
	var consumer jetstream.Consumer
	wait.For(c.t, "a NATS stream and its consumer", func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), 15*time.Second)
		defer cancel()
		var err error
		q.stream, err = c.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{name}, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage, Replicas: nodes,
		})
		if err == nil {
			consumer, err = q.stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: name, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1, AckWait: wait.Timeout,
			})
		}
		if err != nil {
			c.t.Log("NATS:", err)
		}
		return err == nil
	})
	// A consumer is a Raft group of its own. Led beside its stream, it saves NATS a hop.
	var leader string
	wait.For(c.t, "the consumer to be led beside its stream", func() bool {
		ofStream, streamErr := q.stream.Info(c.t.Context())
		ofConsumer, consumerErr := consumer.Info(c.t.Context())
		if streamErr != nil || consumerErr != nil || ofStream.Cluster.Leader == "" || ofConsumer.Cluster.Leader == "" {
			return false
		}
		if leader = ofStream.Cluster.Leader; ofConsumer.Cluster.Leader != leader {
			request := fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, leader)
			_, _ = c.conn.Request("$JS.API.CONSUMER.LEADER.STEPDOWN."+name+"."+name, request, time.Second) // the next poll tells
		}
		return ofConsumer.Cluster.Leader == leader
	})
	q.address = c.addresses[at.node(slices.Index(c.names, leader))]
	return q
}

type natsQueue struct {
	*natsCluster
	name, address string
	stream        jetstream.Stream
}

func (q *natsQueue) depth() int {
	info, err := q.stream.Info(q.t.Context())
	harness.Check(q.t, err)
	return int(info.State.Msgs)
}

func (q *natsQueue) remove() { harness.Check(q.t, q.js.DeleteStream(q.t.Context(), q.name)) }

func (q *natsQueue) NewProducer(_ context.Context, shape loadgen.Shape, _ int) (loadgen.Producer, error) {
	conn, js, err := connectNATS(q.address, shape.Window)
	return &natsProducer{natsClient{conn}, js, q.name}, err
}

func (q *natsQueue) NewConsumer(ctx context.Context, shape loadgen.Shape, _ int) (loadgen.Consumer, error) {
	conn, js, err := connectNATS(q.address, 1)
	if err != nil {
		return nil, err
	}
	c := &natsConsumer{natsClient: natsClient{conn}}
	consumer, err := js.Consumer(ctx, q.name, q.name)
	if err == nil {
		// More than 32 MiB on its way would make the server drop this client as slow.
		c.messages, err = consumer.Messages(jetstream.PullMaxMessages(min(4096, 32<<20/shape.Size)))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

type natsClient struct{ conn *nats.Conn }

func (c natsClient) Close() { c.conn.Close() }

// Flush waits only for the server to read the acknowledgements, not for it to commit them.
func (c natsClient) Flush(context.Context) error { return c.conn.FlushTimeout(wait.Timeout) }

type natsProducer struct {
	natsClient
	js      jetstream.JetStream
	subject string
}

func (p *natsProducer) Send(_ context.Context, body []byte) (loadgen.Confirmation, error) {
	// Without retries the library does not look at the body again, so it needs no copy.
	future, err := p.js.PublishAsync(p.subject, body, jetstream.WithRetryAttempts(0))
	return natsConfirmation{future}, err
}

type natsConfirmation struct{ jetstream.PubAckFuture }

func (c natsConfirmation) Wait(ctx context.Context) error {
	select {
	case <-c.Ok():
		return nil
	case err := <-c.Err():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type natsConsumer struct {
	natsClient
	messages jetstream.MessagesContext
}

func (c *natsConsumer) Consume(ctx context.Context, take func([]byte) error) error {
	defer context.AfterFunc(ctx, c.messages.Stop)()
	for {
		m, err := c.messages.Next()
		if err != nil {
			return errors.Join(err, ctx.Err())
		}
		if err := errors.Join(take(m.Data()), m.Ack()); err != nil {
			return err
		}
	}
}
