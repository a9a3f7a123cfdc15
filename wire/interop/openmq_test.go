//go:build interop

package interop

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/peer"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// openMQVariable names the folder mq of an unpacked OpenMQ distribution.
const openMQVariable = "OPENMQ_HOME"

var (
	runMessages = flag.Int("messages", 20_000, "how many messages each run of BenchmarkStockClient sends")
	warmUps     = flag.Int("warm-ups", 3, "how many runs of each workload go untimed, while the JVMs compile")
)

// BenchmarkStockClient puts the same load from the stock Java client on three Quorate
// nodes and on one OpenMQ broker, in turns. Both have their default settings.
func BenchmarkStockClient(b *testing.B) {
	brokers := []loadedBroker{newLoadedBroker(b, "quorate", harness.Start(b, harness.Options{}).Nodes[0].Address)}
	if home := os.Getenv(openMQVariable); home != "" {
		brokers = append(brokers, newLoadedBroker(b, "openmq", startOpenMQ(b, home)))
	} else {
		fmt.Printf("OpenMQ is skipped: %s is not set\n", openMQVariable)
	}
	for _, w := range []workload{{"32-blocking-producers", 32, false}, {"1-asynchronous-producer", 1, true}} {
		b.Run(w.name, func(b *testing.B) {
			for range *warmUps {
				for _, broker := range brokers {
					broker.run(b, w)
				}
			}
			samples := map[string][]float64{}
			for b.Loop() {
				slices.Reverse(brokers)
				for _, broker := range brokers {
					sends, messages := broker.run(b, w)
					for unit, rate := range map[string]float64{broker.name + "-sends/s": sends, broker.name + "-msgs/s": messages} {
						samples[unit] = append(samples[unit], rate)
					}
				}
			}
			b.ReportMetric(0, "ns/op") // hides it
			for unit, rates := range samples {
				b.ReportMetric(median(rates), unit)
			}
		})
	}
}

type workload struct {
	name         string
	producers    int
	asynchronous bool
}

// loadedBroker is a broker with a client JVM of its own.
type loadedBroker struct {
	name   string
	client jvm
}

func newLoadedBroker(b *testing.B, name, address string) loadedBroker {
	client := stock.startWith(b, nil, "Load.serve", address)
	client.await("ready")
	return loadedBroker{name: name, client: *client}
}

// run returns the rates up to the last confirmation of a send, and up to that of an acknowledgement.
func (l loadedBroker) run(b *testing.B, w workload) (sends, messages float64) {
	l.client.t = b
	l.client.answer(fmt.Sprintf("load %d %t %d", w.producers, w.asynchronous, *runMessages))
	var sent, consumed time.Duration
	line := l.client.read()
	if _, err := fmt.Sscan(line, &sent, &consumed); err != nil {
		b.Fatalf("%s: %s", l.name, line)
	}
	return float64(*runMessages) / sent.Seconds(), float64(*runMessages) / consumed.Seconds()
}

func startOpenMQ(b *testing.B, home string) (address string) {
	port := harness.ReservePorts(b)
	broker := harness.Spawn(b, harness.Command{Binary: "java", Args: peer.OpenMQArguments(home, b.TempDir(), port)})
	address = harness.Loopback(port)
	wait.For(b, "OpenMQ to be ready", func() bool {
		if !broker.Running() {
			b.Fatalf("OpenMQ has ended:\n%s%s", broker.Stdout(), broker.Stderr())
		}
		return strings.Contains(broker.Output(), peer.OpenMQReady)
	})
	return address
}
