//go:build linux

package peers

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/quoratemq/quorate/bench/peers/report"
	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/peer"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

var (
	duration  = flag.Duration("duration", 3*time.Second, "how long each run sends")
	only      = flag.String("workloads", "", "run only the workloads that match this regular expression")
	reportDir = flag.String("report", "", "write peers.json and peers.svg into this directory")
)

func TestMain(m *testing.M) {
	if role := os.Getenv(ceilingVariable); role != "" {
		fmt.Fprintln(os.Stderr, runBareNode(role))
		os.Exit(1)
	}
	harness.Main(m)
}

type workload struct {
	name        string
	shape       loadgen.Shape
	clientNodes []clientNode
}

var (
	bothNodes = []clientNode{onLeader, onFollower}
	workloads = []workload{
		{"1 producer, 1,024 in flight", loadgen.Shape{Size: 1 << 10, Producers: 1, Window: 1024, Consumers: 1}, bothNodes},
		{"64 blocking producers", loadgen.Shape{Size: 1 << 10, Producers: 64, Window: 1, Consumers: 4}, bothNodes},
		{"1,000 a second", loadgen.Shape{Size: 1 << 10, Producers: 1, Window: 1024, Consumers: 1, Rate: 1000}, bothNodes},
		{"128 B bodies", loadgen.Shape{Size: 128, Producers: 1, Window: 1024, Consumers: 1}, []clientNode{onLeader}},
		{"64 KiB bodies", loadgen.Shape{Size: 64 << 10, Producers: 1, Window: 128, Consumers: 1}, []clientNode{onLeader}},
		{"1 MiB bodies", loadgen.Shape{Size: 1 << 20, Producers: 1, Window: 16, Consumers: 1}, []clientNode{onLeader}},
	}
)

type namedSystem struct {
	name string
	system
}

// startSystems starts those that are installed, with Quorate first.
func startSystems(b *testing.B) (namedSystems []namedSystem, skipped []string) {
	namedSystems = []namedSystem{{"Quorate", startQuorate(b)}}
	if program, err := peer.Find("NATS_SERVER", "nats-server"); err != nil {
		skipped = append(skipped, "NATS: "+err.Error())
	} else {
		namedSystems = append(namedSystems,
			namedSystem{"NATS default", startNATS(b, program, "")},
			namedSystem{"NATS synced", startNATS(b, program, "sync_interval: always")})
	}
	if program, err := peer.FindRabbitMQ(); err != nil {
		skipped = append(skipped, "RabbitMQ: "+err.Error())
	} else {
		namedSystems = append(namedSystems, namedSystem{"RabbitMQ", startRabbitMQ(b, program)})
	}
	return namedSystems, skipped
}

// BenchmarkPeers runs every workload once on every system in each of its iterations.
func BenchmarkPeers(b *testing.B) {
	wanted, err := regexp.Compile(*only)
	harness.Check(b, err)
	namedSystems, skipped := startSystems(b)
	results := &report.Report{Skipped: skipped, SecondsPerRun: duration.Seconds()}
	for _, e := range namedSystems {
		measure(b, e, workloads[0].shape, onLeader) // so that no system is timed while it loads its code
	}
	for round := 0; b.Loop(); round++ {
		for _, w := range workloads {
			for _, at := range w.clientNodes {
				for i := 0; i < len(namedSystems) && wanted.MatchString(w.name); i++ {
					e := namedSystems[(i+round)%len(namedSystems)] // a different one goes first each time
					results.Add(report.Case{Workload: w.name, ClientsOn: string(at), Paced: w.shape.Rate > 0}, e.name, measure(b, e, w.shape, at))
				}
			}
		}
		syscall.Sync()
		results.Ceiling = append(results.Ceiling, measureCeiling(b, *duration))
	}
	b.ReportMetric(0, "ns/op")

	fmt.Print("\n", results.Table())
	if *reportDir != "" {
		encoded, err := results.JSON()
		harness.Check(b, err)
		harness.Check(b, os.MkdirAll(*reportDir, 0o755))
		harness.Check(b, os.WriteFile(filepath.Join(*reportDir, "peers.json"), encoded, 0o644))
		harness.Check(b, os.WriteFile(filepath.Join(*reportDir, "peers.svg"), []byte(results.Chart()), 0o644))
	}
}

var queuesMade int

func measure(b *testing.B, e namedSystem, shape loadgen.Shape, at clientNode) report.Sample {
	queuesMade++
	q := e.newQueue(fmt.Sprint("q", queuesMade), at)
	// What one system left unsynced must not be written during the next one's run.
	syscall.Sync()
	shape.Duration, shape.StallTimeout = *duration, wait.Timeout
	before := harness.CPUTime(b, e.pids()...)
	result, err := loadgen.Run(b.Context(), q, shape)
	if err != nil {
		b.Fatalf("%s with %+v: %v", e.name, shape, err)
	}
	wait.For(b, e.name+"'s queue to be empty", func() bool { return q.depth() == 0 })
	cpu := harness.CPUTime(b, e.pids()...) - before
	q.remove()
	return report.Sample{
		Rate: result.Rate(), P50: result.EndToEnd.P50, P99: result.EndToEnd.P99,
		CPU: float64(cpu.Microseconds()) / float64(result.Messages),
	}
}
