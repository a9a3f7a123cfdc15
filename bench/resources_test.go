package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func largest(c *harness.Cluster, measure func(*harness.Node) float64) (most float64) {
	for _, node := range c.Nodes {
		most = max(most, measure(node))
	}
	return most
}

func diskUse(node *harness.Node) (bytes float64) {
	_ = filepath.WalkDir(node.DataDir, func(_ string, e fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // files come and go during the walk
		}
		if info, err := e.Info(); err == nil {
			bytes += float64(info.Size())
		}
		return nil
	})
	return bytes
}

// procFields returns the words of a node's file under /proc that follow a label.
func procFields(b *testing.B, node *harness.Node, file, label string) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", node.Pid(), file))
	_, rest, found := strings.Cut(string(text), label)
	if err != nil || !found {
		b.Skipf("this needs Linux's /proc/PID/%s: %v", file, err)
	}
	return strings.Fields(rest)
}

func number(b *testing.B, text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	harness.Check(b, err)
	return value
}

// memory returns the most bytes that any node has resident: now for VmRSS, ever for VmHWM.
func memory(b *testing.B, c *harness.Cluster, label string) float64 {
	return largest(c, func(node *harness.Node) float64 { return 1024 * number(b, procFields(b, node, "status", label+":")[0]) })
}

func cpuSeconds(b *testing.B, node *harness.Node) float64 {
	return harness.CPUTime(b, node.Pid()).Seconds()
}

func clusterCPU(b *testing.B, c *harness.Cluster) (busy float64) {
	for _, node := range c.Nodes {
		busy += cpuSeconds(b, node)
	}
	return busy
}

// logSyncs returns how many writes a node has made to its logs, each with a sync.
func logSyncs(b *testing.B, node *harness.Node) (syncs float64) {
	_, metrics := harness.Get(node.Address, "/metrics")
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "quorate_sync_duration_seconds_count") {
			syncs += number(b, strings.Fields(line)[1])
		}
	}
	if syncs == 0 {
		b.Fatalf("%s reports no syncs: %.200s", node.Name, metrics)
	}
	return syncs
}

// idleCPU returns the busiest node's percentage of a core over the time between a client's pings.
func idleCPU(b *testing.B, c *harness.Cluster) float64 {
	const span = 30 * time.Second
	busy := func(node *harness.Node) float64 { return cpuSeconds(b, node) }
	time.Sleep(2 * time.Second)
	before := map[*harness.Node]float64{}
	for _, node := range c.Nodes {
		before[node] = busy(node)
	}
	time.Sleep(span)
	return largest(c, func(node *harness.Node) float64 {
		return 100 * (busy(node) - before[node]) / span.Seconds()
	})
}
