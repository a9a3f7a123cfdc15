package bench

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// figures is what one run measured, by unit.
type figures map[string]float64

// reportMedians reports the median of each figure over the benchmark's iterations.
func reportMedians(b *testing.B, run func(iteration int) figures) {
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

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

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
	check(b, err)
	b.Cleanup(func() { _ = conn.Close() }) // the cluster may be gone
	session, err := conn.NewSession(b.Context(), client.ClientAck)
	check(b, err)
	return session
}

// fill sends to a queue and waits for the confirmations.
func fill(b *testing.B, session *client.Session, queue string, count, size int) {
	b.Helper()
	producer, err := session.NewProducer(b.Context(), client.Queue(queue))
	check(b, err)
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for range count {
		_, err := producer.SendAsync(b.Context(), client.NewBytesMessage(body))
		check(b, err)
	}
	check(b, producer.Flush(b.Context()))
	check(b, producer.Close())
}
