package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// BenchmarkStorageOneSurvivor passes 10 GiB by one unacknowledged message, and reports the peak size of a data directory.
func BenchmarkStorageOneSurvivor(b *testing.B) {
	const size, window = 64 << 10, 256
	once(b, func() {
		c := harness.Start(b, harness.Options{})
		fill(b, openSession(b, c.AddressList()), "busy", 1, size)
		holder, err := openSession(b, c.AddressList()).NewConsumer(b.Context(), client.Queue("busy"))
		harness.Check(b, err)
		_, err = holder.Receive(b.Context())
		harness.Check(b, err)
		harness.Check(b, holder.Close()) // its session keeps the message

		session, peak := openSession(b, c.AddressList()), 0.0
		consumer, err := session.NewConsumer(b.Context(), client.Queue("busy"))
		harness.Check(b, err)
		for range scaled(10 << 30 / size / window) {
			fill(b, session, "busy", window, size)
			for range window {
				m, err := consumer.Receive(b.Context())
				harness.Check(b, err)
				m.AckAsync()
			}
			peak = max(peak, largest(c, diskUse))
		}
		harness.Check(b, consumer.Flush(b.Context()))
		if counts := c.Nodes[0].Status().Queues[0].Counts; counts == nil || counts.Ready+counts.InProcess != 1 {
			b.Fatalf("the queue holds %+v, not one message", counts)
		}
		report(b, "disk-MiB", peak/mebibyte, 512)
	})
}

// BenchmarkStorageIdle measures the nodes of an empty cluster.
func BenchmarkStorageIdle(b *testing.B) {
	once(b, func() {
		c := harness.Start(b, harness.Options{})
		report(b, "%-core", idleCPU(b, c), 2)
		report(b, "MiB", memory(b, c, "VmRSS")/mebibyte, 30)
	})
}

// BenchmarkStorageMany measures idle nodes with half and then all of 10,000
// queues or 5,000 connections. Growth is linear if the second half costs no more than the first.
func BenchmarkStorageMany(b *testing.B) {
	b.Run("queues", func(b *testing.B) {
		var session *client.Session
		inHalves(b, scaled(10_000), func(c *harness.Cluster, i int) {
			if session == nil {
				session = openSession(b, c.AddressList())
			}
			fill(b, session, fmt.Sprint("queue", i), 1, 256)
		})
	})
	b.Run("connections", func(b *testing.B) {
		inHalves(b, scaled(5_000), func(c *harness.Cluster, _ int) {
			_, err := openSession(b, c.Nodes[0].Address).NewConsumer(b.Context(), client.Queue("empty"))
			harness.Check(b, err)
		})
	})
}

func inHalves(b *testing.B, count int, add func(c *harness.Cluster, i int)) {
	once(b, func() {
		c := harness.Start(b, harness.Options{})
		add(c, 2*count) // so that one-off costs are not counted
		before := memory(b, c, "VmRSS")
		for half, name := range []string{"first", "second"} {
			for i := range count / 2 {
				add(c, half*count+i)
			}
			b.ReportMetric(idleCPU(b, c), "%-core-after-"+name+"-half")
			after := memory(b, c, "VmRSS")
			b.ReportMetric((after-before)/1024/float64(max(count/2, 1)), "KiB-each-in-"+name+"-half")
			before = after
		}
		b.ReportMetric(before/mebibyte, "MiB")
	})
}

// BenchmarkStorageWipedNode restarts a node with an empty directory, beside a
// backlog of 2 GiB and under load. It reports the longest gap between confirmed sends.
func BenchmarkStorageWipedNode(b *testing.B) {
	const size = 4 << 10
	once(b, func() {
		s := startTopology(b, harness.Options{Env: []string{"QUORATE_PARTITIONS=1"}})
		fill(b, openSession(b, s.leader.Address), "backlog", scaled(2<<30/size), size)
		load := harness.Spawn(b, harness.Command{Args: []string{"bench", "--address", s.leader.Address, "--duration", "1h", "--rate", "10000"}})
		p := startProbe(b, s.leader.Address)
		p.awaitMore()
		p.forgetGaps()

		former := s.follower.ID()
		s.follower.Kill()
		harness.Check(b, os.Rename(s.follower.DataDir, s.follower.DataDir+".wiped")) // deleting it would stall the disk that the nodes share here
		start := time.Now()
		s.follower.Start()
		s.follower.WaitReady()
		p.await("the node to catch up", func() bool {
			time.Sleep(100 * time.Millisecond) // frequent requests for the status would disturb the measurement
			status := s.leader.Status()
			return status.Controller.Settled && !slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.ID == former }) &&
				len(status.Partitions[0].Replicas) == 3 && len(status.Partitions[0].Joining) == 0
		})
		b.ReportMetric(time.Since(start).Seconds(), "catch-up-s")
		b.ReportMetric(diskUse(s.follower)/mebibyte, "rebuilt-MiB")
		p.awaitMore()
		if !load.Running() {
			b.Fatalf("the load ended: %s", load.Stderr())
		}
		report(b, "longest-pause-ms", float64(p.finish().Milliseconds()), 1000)
	})
}
