package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// bystanderVariable makes the test binary a bystander. Its value is the queues to use, by node address, in JSON.
const bystanderVariable = "QUORATE_BYSTANDER"

// bystander is a client of each node. Fifty times a second, each sends one byte through a queue in each partition.
// It has its own process, or it would measure the load's garbage collector and scheduler too.
type bystander struct {
	t       *trial
	process *harness.Process
}

// startBystander starts a bystander on the given nodes, or on all.
func (t *trial) startBystander(nodes []*harness.Node) *bystander {
	if nodes == nil {
		nodes = t.cluster.Nodes
	}
	queues := map[string][]string{}
	for _, node := range nodes {
		queues[node.Address] = t.queueInEachPartition("bystander." + node.Name)
	}
	text, err := json.Marshal(queues)
	harness.Check(t, err)
	self, err := os.Executable()
	harness.Check(t, err)
	process := harness.Spawn(t, harness.Command{Binary: self, Env: []string{bystanderVariable + "=" + string(text)}})
	wait.For(t, "the bystander to connect", func() bool { return process.Output() != "" })
	return &bystander{t, process}
}

func (t *trial) queueInEachPartition(prefix string) (queues []string) {
	node, seen := t.cluster.Nodes[0], map[uint32]bool{}
	for i := 0; len(seen) < initialPartitions; i++ {
		name := prefix + ".n" + strconv.Itoa(i)
		_, err := api.CreateDestination.Call(t.Context(), api.Client{Address: node.Address},
			api.NewDestination{DestinationRef: api.DestinationRef{Destination: "queue:" + name}})
		harness.Check(t, err)
		var partition uint32
		wait.For(t, name+" to be listed", func() bool {
			partition = harness.PartitionOf(node.Status(), name).ID
			return partition != 0
		})
		if !seen[partition] {
			seen[partition], queues = true, append(queues, name)
		}
	}
	return queues
}

const initialPartitions = 3

func (by *bystander) forgetWaits() { by.process.Input("\n") }

// stop returns the worst wait, from a send until it was both confirmed and received.
func (by *bystander) stop() time.Duration {
	by.process.CloseInput()
	result := by.process.Wait()
	worst, err := time.ParseDuration(strings.TrimPrefix(result.Stdout, "connected\n"))
	if err != nil {
		by.t.Fatalf("the bystander saw an error: %s", result.Stderr)
	}
	return worst
}

// runBystander is the bystander's process. A line of input forgets the waits so far, and at the input's end it prints the worst.
func runBystander(queuesJSON string) error {
	var queues map[string][]string
	if err := json.Unmarshal([]byte(queuesJSON), &queues); err != nil {
		return err
	}
	var (
		workers errgroup.Group
		mu      sync.Mutex
		worst   time.Duration
	)
	running, stop := context.WithCancel(context.Background())
	defer stop()
	for address, names := range queues {
		conn, err := client.Dial(running, address, client.WithReconnect(false)) // a lost connection must fail the benchmark
		if err != nil {
			return err
		}
		for _, name := range names {
			exchange, err := newExchange(running, conn, client.Queue(name))
			if err != nil {
				return err
			}
			workers.Go(func() (err error) {
				for err == nil && clock.Sleep(running, 20*time.Millisecond) {
					began := time.Now()
					err = exchange()
					mu.Lock()
					worst = max(worst, time.Since(began))
					mu.Unlock()
				}
				return err
			})
		}
	}
	fmt.Println("connected")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		mu.Lock()
		worst = 0
		mu.Unlock()
	}
	stop()
	err := workers.Wait()
	if err == nil {
		fmt.Print(worst)
	}
	return err
}

// newExchange returns a function that sends one byte to a queue and receives it.
func newExchange(ctx context.Context, conn *client.Conn, queue client.Destination) (func() error, error) {
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err != nil {
		return nil, err
	}
	producer, err := session.NewProducer(ctx, queue)
	if err != nil {
		return nil, err
	}
	consumer, err := session.NewConsumer(ctx, queue)
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if _, err := producer.Send(ctx, client.NewBytesMessage([]byte{1})); err != nil {
			return err
		}
		m, err := consumer.Receive(ctx)
		if err == nil {
			m.AckAsync()
		}
		return err
	}, err
}
