package jepsen

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

var everyDamage = flag.Bool("every-damage", false, "damage each kind of file in all three ways, not in one")

var damages = []struct {
	name string
	do   func(path string, data []byte) error
}{
	{"flip a bit in", func(path string, data []byte) error {
		at := len(data) / 2
		if strings.HasSuffix(path, ".db") {
			at = 32 // most of such a file is unused
		}
		for data[at] == 0 && strings.HasSuffix(path, ".seg") {
			at-- // padding means nothing
		}
		data[at] ^= 4
		return os.WriteFile(path, data, 0o600)
	}},
	{"truncate", func(path string, data []byte) error { return os.Truncate(path, int64(min(len(data)/2, 5000))) }},
	{"delete", func(path string, _ []byte) error { return os.Remove(path) }},
}

// The victims take turns, so in the end every copy descends from rebuilt ones.
func TestNodeHealsFromDamageToAnyFile(t *testing.T) {
	const usual = "partitions = 1\nscrub_interval = \"1s\"\n"
	c := harness.Start(t, harness.Options{Config: usual})
	w := newWorkload(t, c, c.AddressList(), "orders")
	store := func(count int) {
		w.send(count)
		if err := w.producer.Flush(wait.Context(t)); err != nil {
			t.Fatal(err)
		}
	}
	store(300)
	sealSegment(t, c)
	// A low disk makes the replicas snapshot and compact at once, which otherwise takes hundreds of megabytes.
	restartWith(t, c, usual+"disk_reserve = \"1000000GiB\"\n")
	for _, node := range c.Nodes {
		wait.For(t, "a pack", func() bool { return len(filesOf(node, "partition-1/*.pack")) > 0 })
	}
	restartWith(t, c, usual)

	turn := 0
	for i, file := range []struct {
		pattern  string
		harmless bool
		sealed   bool
	}{
		{pattern: "partition-1/*.pack"}, {pattern: "partition-1/*.snap"}, {pattern: "partition-1/*.seg"},
		{pattern: "partition-1/manifest"}, {pattern: "partition-1/stable.db"}, {pattern: "partition-1/watermark", harmless: true},
		{pattern: "metadata/log.db"}, {pattern: "metadata/stable.db"}, {pattern: "metadata/manifest"},
		{pattern: "metadata/watermark", harmless: true}, {pattern: "lock", harmless: true}, {pattern: "node"},
		{pattern: "partition-1/*.seg", sealed: true},
	} {
		for j, damage := range damages {
			if !*everyDamage && j != i%len(damages) {
				continue
			}
			turn++
			victim := c.Nodes[turn%len(c.Nodes)]
			if store(20); file.sealed {
				sealSegment(t, c)
			}
			path := stopAndPick(t, victim, file.pattern, file.sealed)
			t.Log(damage.name, path)
			data, err := os.ReadFile(path)
			if err := errors.Join(err, damage.do(path, data)); err != nil {
				t.Fatal(err)
			}
			if result := harness.Run(t, "", "verify", victim.DataDir); (result.Code == 0) != file.harmless {
				t.Fatalf("after the damage, verify gave %+v", result)
			}
			setAside := len(filesOf(victim, "set-aside/*"))
			victim.Start()
			store(20)
			wait.For(t, victim.Name+" to heal", func() bool {
				return victim.Ready() && (file.harmless || len(filesOf(victim, "set-aside/*")) > setAside) && isWhole(victim.Status())
			})
		}
	}
	w.consume(c.AddressList())
	w.finish()
	for _, node := range c.Nodes {
		stopAndPick(t, node, "node", false)
	}
}

func filesOf(node *harness.Node, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(node.DataDir, pattern)) // the patterns are well formed
	return found
}

// stopAndPick stops a node, checks that its data is sound, and returns the last file that matches, or the last but one.
func stopAndPick(t *testing.T, node *harness.Node, pattern string, butOne bool) string {
	t.Helper()
	skip := map[bool]int{true: 1}[butOne]
	wait.For(t, pattern+" on "+node.Name, func() bool { return len(filesOf(node, pattern)) > skip })
	node.Stop()
	if result := harness.Run(t, "", "verify", node.DataDir); result.Code != 0 {
		t.Fatalf("%s is not sound: %+v", node.Name, result)
	}
	found := filesOf(node, pattern)
	return found[len(found)-1-skip]
}

func sealSegment(t *testing.T, c *harness.Cluster) {
	t.Helper()
	if result := harness.Run(t, "", "bench", "--address", c.AddressList(), "--count", "36", "--size", "1MiB", "--window", "2"); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
}

func restartWith(t *testing.T, c *harness.Cluster, config string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(filepath.Dir(c.Nodes[0].DataDir), "quorate.toml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	c.RestartAll()
}

func isWhole(status api.Status) bool {
	return status.Controller.Settled && len(status.Nodes) == 3 && !slices.ContainsFunc(append(status.Partitions, status.Metadata), func(p api.Partition) bool {
		return len(p.Replicas) != 3 || len(p.Missing)+len(p.Joining)+len(p.Leaving)+len(p.Faults) > 0
	})
}
