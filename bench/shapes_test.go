package bench

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

var runTime = flag.Duration("duration", 2*time.Second, "how long each run of a shape sends")

// widePrefetch lets one consumer keep up with a full window of sends.
const widePrefetch = "\n[[queue]]\nname = \">\"\nconsumer_flow_limit = 4096\n"

var (
	pipelined  = loadgen.Shape{Size: 1 << 10, Producers: 1, Window: 1024, Consumers: 1}
	blocking   = loadgen.Shape{Size: 1 << 10, Producers: 64, Window: 1, Consumers: 4}
	oneAtATime = loadgen.Shape{Size: 1 << 10, Producers: 1, Window: 1, Consumers: 1}
)

func target(address string, d client.Destination) *loadgen.Quorate {
	return &loadgen.Quorate{Destination: d, Dial: func(ctx context.Context, options ...client.Option) (*client.Conn, error) {
		return client.Dial(ctx, address, options...)
	}}
}

func plainQueue(address, name string) loadgen.Target { return target(address, client.Queue(name)) }

// BenchmarkShapes looks for cliffs: each case differs from the first in one way.
// Clients connect to the first node, and each run has a new destination.
func BenchmarkShapes(b *testing.B) {
	fanOut, selective, many, json := pipelined, pipelined, pipelined, pipelined
	fanOut.Consumers, fanOut.FanOut, fanOut.Window = 100, true, 64
	selective.Consumers = 100
	many.Producers, many.Consumers, many.Window = 64, 64, 64
	deep := many
	deep.Window = 512
	json.Fill = jsonFiller()

	for _, c := range []struct {
		name              string
		shape             loadgen.Shape
		target            func(address, name string) loadgen.Target
		nodeKey, queueKey string
	}{
		{name: "pipelined", shape: pipelined, target: plainQueue},
		{name: "one-at-a-time", shape: oneAtATime, target: plainQueue},
		{name: "64-blocking-producers", shape: blocking, target: plainQueue},
		{name: "fan-out-to-100", shape: fanOut, target: func(address, name string) loadgen.Target { return target(address, client.Topic(name)) }},
		{name: "100-consumers", shape: selective, target: plainQueue},
		{name: "100-selectors", shape: selective, target: selectiveQueue("shard = %d")},
		{name: "100-range-selectors", shape: selective, target: selectiveQueue("shard BETWEEN %[1]d AND %[1]d")},
		{name: "one-queue-in-64-partitions", shape: pipelined, target: plainQueue, nodeKey: "partitions = 64"},
		{name: "64-queues-in-3-partitions", shape: many, target: queueForEachClient},
		{name: "64-queues-in-8-partitions", shape: many, target: queueForEachClient, nodeKey: "partitions = 8"},
		{name: "64-queues-in-24-partitions", shape: many, target: queueForEachClient, nodeKey: "partitions = 24"},
		{name: "64-queues-in-64-partitions", shape: many, target: queueForEachClient, nodeKey: "partitions = 64"},
		{name: "64-deep-queues-in-3-partitions", shape: deep, target: queueForEachClient},
		{name: "64-deep-queues-in-64-partitions", shape: deep, target: queueForEachClient, nodeKey: "partitions = 64"},
		{name: "json", shape: json, target: plainQueue},
		{name: "json-compressed", shape: json, target: plainQueue, queueKey: "compress = true"},
	} {
		b.Run(c.name, func(b *testing.B) {
			cluster := harness.Start(b, harness.Options{Config: c.nodeKey + widePrefetch + c.queueKey})
			reportMedians(b, func(i int) measurements {
				return runShape(b, cluster, c.target(cluster.Nodes[0].Address, fmt.Sprint("d", i)), c.shape)
			})
		})
	}
}

func runShape(b *testing.B, c *harness.Cluster, t loadgen.Target, shape loadgen.Shape) measurements {
	return runShapeFor(b, c, t, shape, *runTime)
}

func runShapeFor(b *testing.B, c *harness.Cluster, t loadgen.Target, shape loadgen.Shape, duration time.Duration) measurements {
	shape.Duration, shape.StallTimeout = duration, wait.Timeout
	busy, syncs := clusterCPU(b, c), logSyncs(b, c.Nodes[0])
	result, err := loadgen.Run(b.Context(), t, shape)
	harness.Check(b, err)
	return measurements{
		"msgs/s": result.Rate(), "p50-ms": result.EndToEnd.P50, "p99-ms": result.EndToEnd.P99,
		"cpu-µs/msg": (clusterCPU(b, c) - busy) * 1e6 / float64(result.Messages),
		"msgs/sync":  float64(result.Messages) / (logSyncs(b, c.Nodes[0]) - syncs), "resident-MiB": memory(b, c, "VmRSS") / mebibyte,
	}
}

// selectiveQueue gives each of 100 consumers the hundredth of the messages that only it matches.
func selectiveQueue(format string) func(address, name string) loadgen.Target {
	return func(address, name string) loadgen.Target {
		q := target(address, client.Queue(name))
		q.Subscription = func(index int) []client.ConsumerOption {
			return []client.ConsumerOption{client.WithSelector(fmt.Sprintf(format, index))}
		}
		random := rand.New(rand.NewPCG(1, 0)) // the shapes with selectors have one producer
		q.Label = func(m *client.Message) { m.SetProperty("shard", client.IntValue(random.Int32N(100))) }
		return q
	}
}

// manyQueues pairs each producer with a consumer on a queue of their own.
type manyQueues struct{ address, prefix string }

func queueForEachClient(address, prefix string) loadgen.Target { return manyQueues{address, prefix} }

func (m manyQueues) queue(index int) loadgen.Target {
	return plainQueue(m.address, fmt.Sprint(m.prefix, "_", index))
}

func (m manyQueues) NewProducer(ctx context.Context, shape loadgen.Shape, index int) (loadgen.Producer, error) {
	return m.queue(index).NewProducer(ctx, shape, index)
}

func (m manyQueues) NewConsumer(ctx context.Context, shape loadgen.Shape, index int) (loadgen.Consumer, error) {
	return m.queue(index).NewConsumer(ctx, shape, index)
}

// jsonFiller returns a function, for one producer, that writes order lines with pseudo-random numbers in them.
func jsonFiller() func(content []byte) {
	random := rand.New(rand.NewPCG(1, 0))
	return func(content []byte) {
		var line [128]byte
		for len(content) > 0 {
			n := random.Uint32()
			content = content[copy(content, fmt.Appendf(line[:0], `{"order":%d,"currency":"EUR","quantity":%d,"status":"accepted","warehouse":"north"},`, n, n%50)):]
		}
	}
}

// BenchmarkDrain receives a backlog of 16 times a replica's cache, from the disk unless writes go through the system's cache.
func BenchmarkDrain(b *testing.B) {
	const count = 256 << 10
	c := harness.Start(b, harness.Options{})
	reportMedians(b, func(int) measurements {
		fill(b, openSession(b, c.Nodes[0].Address), "backlog", count, 1<<10)
		start := time.Now()
		drain(b, c, "backlog", count)
		return measurements{"msgs/s": count / time.Since(start).Seconds()}
	})
}

func drain(b *testing.B, c *harness.Cluster, queue string, count int) {
	shape := pipelined
	shape.StallTimeout = wait.Timeout
	consumer, err := plainQueue(c.Nodes[0].Address, queue).NewConsumer(b.Context(), shape, 0)
	harness.Check(b, err)
	defer consumer.Close()
	ctx, stop := context.WithTimeout(b.Context(), wait.Timeout)
	defer stop()
	err = consumer.Consume(ctx, func([]byte) error {
		if count--; count == 0 {
			stop()
		}
		return nil
	})
	if count != 0 {
		b.Fatalf("%d messages are missing from %s: %v", count, queue, err)
	}
	harness.Check(b, consumer.Flush(b.Context()))
}
