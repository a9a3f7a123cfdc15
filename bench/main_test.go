package bench

import (
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) {
	if queues := os.Getenv(bystanderVariable); queues == "" {
		harness.Main(m)
	} else if err := runBystander(queues); err != nil {
		log.Fatal(err)
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// measurements are the results of one run, by unit.
type measurements map[string]float64

// reportMedians reports the median of each measurement over the benchmark's iterations.
func reportMedians(b *testing.B, run func(iteration int) measurements) {
	samples := map[string][]float64{}
	for i := 0; b.Loop(); i++ {
		for unit, value := range run(i) {
			samples[unit] = append(samples[unit], value)
		}
	}
	b.ReportMetric(0, "ns/op") // hides it
	for unit, values := range samples {
		b.ReportMetric(median(values), unit)
	}
}

var scale = flag.Float64("scale", 0.05, "the long benchmarks' size, as a share of that for which their targets are set")

const mebibyte = 1 << 20

func scaled(full int) int { return max(int(float64(full)**scale), 1) }

// once runs a benchmark that takes too long to repeat.
func once(b *testing.B, run func()) {
	for done := false; b.Loop(); done = true {
		if !done {
			run()
		}
	}
	b.ReportMetric(0, "ns/op")
}

func report(b *testing.B, unit string, value, target float64) {
	b.ReportMetric(value, unit)
	b.ReportMetric(target, unit+"-target")
}

func openSession(b *testing.B, address string) *client.Session {
	b.Helper()
	conn, err := client.Dial(b.Context(), address)
	harness.Check(b, err)
	b.Cleanup(func() { _ = conn.Close() }) // the cluster may be gone
	session, err := conn.NewSession(b.Context(), client.ClientAck)
	harness.Check(b, err)
	return session
}

// fill sends to a queue and waits for the confirmations.
func fill(b *testing.B, session *client.Session, queue string, count, size int) {
	b.Helper()
	producer, err := session.NewProducer(b.Context(), client.Queue(queue))
	harness.Check(b, err)
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for range count {
		_, err := producer.SendAsync(b.Context(), client.NewBytesMessage(body))
		harness.Check(b, err)
	}
	harness.Check(b, producer.Flush(b.Context()))
	harness.Check(b, producer.Close())
}
