package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// BenchmarkSlowDisk makes every sync of every node take 5 ms. The syncs of different files may overlap.
func BenchmarkSlowDisk(b *testing.B) {
	const syncTime = 5 * time.Millisecond
	binary, err := harness.Build("quorate-faults", "-tags", "faults")
	harness.Check(b, err)
	cluster := harness.Start(b, harness.Options{
		Binary: binary, Config: widePrefetch, Env: []string{faulty.SyncTimeVariable + "=" + syncTime.String()},
	})
	few := oneAtATime
	few.Producers = 4
	for _, c := range []struct {
		name  string
		shape loadgen.Shape
	}{{"pipelined", pipelined}, {"64-blocking-producers", blocking}, {"4-blocking-producers", few}, {"one-at-a-time", oneAtATime}} {
		b.Run(c.name, func(b *testing.B) {
			reportMedians(b, func(i int) measurements {
				measured := runShape(b, cluster, plainQueue(cluster.Nodes[0].Address, fmt.Sprint("d", i)), c.shape)
				if p50 := measured["p50-ms"]; p50 < syncTime.Seconds()*1000 {
					b.Fatalf("half of the messages arrived within %.1f ms, before a sync could end", p50)
				}
				return measured
			})
		})
	}
}
