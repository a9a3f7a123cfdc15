package bench

import (
	"net/http"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// useQueue creates a queue, and leaves a message in it.
func (t *trial) useQueue(session *client.Session, name string) error {
	producer, err := session.NewProducer(t.Context(), client.Queue(name))
	if err != nil {
		return err
	}
	if _, err := producer.Send(t.Context(), client.NewBytesMessage([]byte{1})); err != nil {
		return err
	}
	return producer.Close()
}

// cpuOfNodesAndCommands returns the seconds that the nodes, and the commands that have ended, have used.
func (t *trial) cpuOfNodesAndCommands() float64 {
	var ended syscall.Rusage
	harness.Check(t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &ended))
	return clusterCPU(t.B, t.cluster) + time.Duration(ended.Utime.Nano()+ended.Stime.Nano()).Seconds()
}

// BenchmarkNeighboursDestinations fills the cluster with queues that hold a message each, and then asks about them.
// For a question, its milliseconds are the CPU of all three nodes and of the command together.
func BenchmarkNeighboursDestinations(b *testing.B) {
	const creators, spare, extra = 128, 200, 20
	beside(b, harness.Options{}, func(t *trial) {
		node := t.cluster.Nodes[0]
		newSession := func() *client.Session {
			session, err := t.dial(node).NewSession(t.Context(), client.AutoAck)
			harness.Check(t, err)
			return session
		}
		// cost leaves out what the nodes spend anyway.
		cost := func(name string, times int, work func(int)) {
			const calibration = 2 * time.Second
			before := t.cpuOfNodesAndCommands()
			time.Sleep(calibration)
			began, idle := time.Now(), t.cpuOfNodesAndCommands()
			for i := range times {
				work(i)
			}
			rate := (idle - before) / calibration.Seconds()
			t.results[name] = 1000 * max(t.cpuOfNodesAndCommands()-idle-rate*time.Since(began).Seconds(), 0) / float64(times)
			t.results["idle-%core"] = 100 * rate / float64(len(t.cluster.Nodes))
		}
		session := newSession()
		// A creation takes too little CPU to tell from an idle node's, so this is its median time by the clock.
		create := func(name string) {
			var times []float64
			for i := range extra {
				time.Sleep(300 * time.Millisecond) // so that creations do not share the work that follows them
				began := time.Now()
				harness.Check(t, t.useQueue(session, name[:3]+strconv.Itoa(i)))
				times = append(times, 1000*time.Since(began).Seconds())
			}
			t.results[name] = median(times)
		}
		scrape := func(int) {
			code, text := harness.Get(node.Address, "/metrics")
			if code != http.StatusOK {
				t.Fatalf("/metrics answered %d", code)
			}
			t.results["metrics-MB"] = max(t.results["metrics-MB"], float64(len(text))/1e6)
		}
		create("first-ms")
		var filling errgroup.Group
		for first := range creators {
			session := newSession()
			filling.Go(func() (err error) {
				for i := first; i < t.size(catalog.MaxDestinations-spare) && err == nil; i += creators {
					err = t.useQueue(session, "tenant.n"+strconv.Itoa(i))
				}
				return err
			})
		}
		harness.Check(t, filling.Wait())
		create("one-more-ms")
		cost("metrics-ms", 3, scrape)
		cost("status-ms", 1, func(int) { node.Run(t, "", "status") })
		cost("status-json-ms", 1, func(int) { node.Run(t, "", "status", "--json") })
		cost("top-ten-ms", 1, func(int) { node.Run(t, "", "queue", "list", "--sort", "depth", "--limit", "10") })
		cost("list-all-ms", 1, func(int) { node.Run(t, "", "queue", "list") })
		t.measure(func() int {
			var asking errgroup.Group
			for range 10 {
				for _, path := range []string{"/metrics", "/api/v1/status", "/api/v1/overview", "/api/v1/destinations?sort=depth"} {
					asking.Go(func() error {
						if code, text := harness.Get(node.Address, path); code != http.StatusOK {
							t.Errorf("%s answered %d: %.200s", path, code, text)
						}
						return nil
					})
				}
			}
			harness.Check(t, asking.Wait())
			return 0
		})
		delete(t.results, "CPU-µs/message")
	})
}
