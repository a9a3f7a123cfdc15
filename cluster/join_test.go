package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
)

func (n *testNode) holds(group uint32) bool {
	_, err := os.Stat(filepath.Join(n.settings.DataDir, datadir.GroupName(group)))
	return !errors.Is(err, fs.ErrNotExist)
}

func TestOneNodeKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	n := newNode(t, "solo").start()
	awaitReady(n)
	id, cluster, at, home := n.ID(), n.ClusterID(), n.locate("a", true), n.Home("key")
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	if h, _ := n.Health(); h.Ready || h.Cause != readiness.CauseDraining {
		t.Errorf("health after Close is %+v", h)
	}
	if _, err := n.Locate(t.Context(), queue("b"), true); !errors.Is(err, rpc.ErrClosed) {
		t.Errorf("Locate after Close: %v", err)
	}
	n.settings.Partitions = 7
	awaitReady(n.start())
	n.awaitLog("count only when a cluster is created")
	if n.ID() != id || n.ClusterID() != cluster || n.locate("a", false) != at || n.Home("key") != home {
		t.Error("the node changed with a restart")
	}
	if got := n.Partitions(); !slices.Equal(got, []uint32{1, 2, 3}) || n.Session(3) == nil || n.Session(4) != nil {
		t.Errorf("partitions are %v", got)
	}
}

func TestThreeNodesFormAndSpreadTheirLeaders(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Secret = "sixteen bytes or more" })
	for _, n := range nodes {
		s := n.awaitStatus("spread leaders", leadersSpread)
		if s.ClusterID != nodes[0].ClusterID() || len(s.Nodes) != 3 || len(s.Partitions[2].Replicas) != 3 {
			t.Errorf("status is %+v", s)
		}
		n.await("all client addresses", func() bool { return len(n.ClientAddresses()) == 3 })
		if got := n.ClientAddresses(); got[2] != n.settings.ClientAddress {
			t.Errorf("%s is not last in %v", n.Name(), got)
		}
	}
}

func TestANodeWithoutPeersSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	n := newNode(t, "early", func(c *Config) { c.Expect = 3 }).start()
	h := n.awaitHealth(func(h readiness.Health) bool { return strings.Contains(h.Reason, "waiting for 3 nodes") })
	if h.Cause != readiness.CauseStarting || n.ClusterID() != "" || len(n.Partitions()) != 0 || len(n.Inspector.Status(t.Context()).Nodes) != 1 {
		t.Errorf("health is %+v", h)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := n.Locate(ctx, queue("a"), true); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), h.Reason) {
		t.Errorf("Locate: %v", err)
	}
	newNode(t, "other", func(c *Config) { c.Expect = 5 }).start(n)
	n.awaitHealth(func(h readiness.Health) bool { return strings.Contains(h.Reason, "other has expect 5") })
}

func TestBootstrapResumesAfterACrash(t *testing.T) {
	t.Parallel()
	n := newNode(t, "solo")
	dir, decision := n.settings.DataDir, meta.Plan("cluster", []meta.Node{{ID: "id", Name: "solo"}}, 3, 1)
	half := decision
	half.Partitions = half.Partitions[:1]
	saved := datadir.Record{ID: "id", State: bootstrap.State{Phase: bootstrap.Decided, Bootstrap: decision}}
	if err := errors.Join(os.Mkdir(dir, 0o700), n.dir().CreateInitialReplicas("id", &half), n.dir().SaveRecord(saved)); err != nil {
		t.Fatal(err)
	}
	n.start().awaitStatus("a leader of every partition", func(s inspect.Status) bool {
		return s.ClusterID == "cluster" && !slices.ContainsFunc(s.Partitions, func(p inspect.PartitionStatus) bool { return p.Leader == "" })
	})
}

func TestCrashesWhileFormingGiveOneCluster(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{0, 5 * time.Millisecond, 30 * time.Millisecond} {
		var nodes []*testNode
		for i := range 3 {
			nodes = append(nodes, newNode(t, fmt.Sprint("n", i), func(c *Config) { c.Expect, c.Partitions = 3, 1 }).start(nodes...))
		}
		time.Sleep(delay) // moves the crash through the protocol; any moment must do
		for _, n := range nodes {
			n.crash()
		}
		for i, n := range nodes {
			n.start(nodes[:i]...)
		}
		awaitReady(nodes...)
		for _, n := range nodes {
			if n.ClusterID() != nodes[0].ClusterID() || !n.holds(1) {
				t.Fatalf("%s is in %s, and n0 in %s", n.Name(), n.ClusterID(), nodes[0].ClusterID())
			}
		}
		for _, n := range nodes {
			n.crash()
		}
	}
}

func TestAllNodesReturnAtNewAddresses(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	at := nodes[0].locate("a", true)
	for _, n := range nodes {
		n.crash()
	}
	// Each knows only the one before it.
	nodes[0].start()
	nodes[1].start(nodes[0])
	nodes[2].start(nodes[1])
	awaitReady(nodes...)
	if got := nodes[2].locate("a", false); got != at {
		t.Errorf("the queue moved from %d to %d", at, got)
	}

	// Without seeds, a node finds the others where it last saw them.
	n := nodes[2]
	n.await("the addresses stored", func() bool {
		saved, err := n.dir().LoadRecord()
		return err == nil && saved.State.Peers[0].Address == nodes[0].Address()
	})
	n.crash()
	n.settings.Join = nil
	awaitReady(n.start())
	nodes[0].awaitStatus("spread leaders", leadersSpread)
}

func TestAFirstNodeThatLostItsDiskCreatesNoSecondCluster(t *testing.T) {
	t.Parallel()
	small := func(c *Config) { c.Partitions, c.Secret = 1, "sixteen bytes or more" }
	first := newNode(t, "first", small).start()
	awaitReady(first)
	others := []*testNode{newNode(t, "second", small).start(first), newNode(t, "third", small).start(first)}
	awaitReady(others...)
	others[0].awaitStatus("three replicas", func(s inspect.Status) bool {
		return len(s.Metadata.Replicas) == 3 && len(s.Partitions) == 1 && len(s.Partitions[0].Replicas) == 3
	})

	first.settings.Listen = first.Address()
	first.crash()
	first.remove("")
	awaitReady(first.start())
	if first.ClusterID() != others[0].ClusterID() {
		t.Error("it created a cluster of its own")
	}
}

func TestForeignNodesAreRefused(t *testing.T) {
	t.Parallel()
	small := func(c *Config) { c.Partitions, c.Secret = 1, "sixteen bytes or more" }
	ours, theirs := newNode(t, "ours", small).start(), newNode(t, "theirs", small).start()
	awaitReady(ours, theirs)
	theirs.crash()
	theirs.start(ours).awaitLog("different clusters")
	ours.awaitLog("different clusters")

	for secret, want := range map[string]string{"": "this one has none", "a different secret": "different cluster secret"} {
		n := newNode(t, "stranger", func(c *Config) { c.Secret, c.Expect = secret, 1 }).start(ours)
		n.awaitHealth(func(h readiness.Health) bool { return strings.Contains(h.Reason, want) })
	}
	if s := ours.Inspector.Status(t.Context()); len(s.Nodes) != 1 || theirs.ClusterID() == s.ClusterID {
		t.Errorf("status is %+v", s)
	}
}

func TestStartExplainsFailuresInOneLine(t *testing.T) {
	t.Parallel()
	running := newNode(t, "running", func(c *Config) { c.Expect = 3 }).start()
	for want, adjust := range map[string]func(*Config){
		"address already in use":        func(c *Config) { c.Listen = running.Address() },
		running.settings.DataDir:        func(c *Config) { c.DataDir = running.settings.DataDir },
		"no data directory":             func(c *Config) { c.DataDir = "" },
		"printable":                     func(c *Config) { c.Name = "a\nb" },
		"needs a cluster secret":        func(c *Config) { c.Listen = ":0" },
		"needs at least 16":             func(c *Config) { c.Secret = "short" },
		`join address "host" must be`:   func(c *Config) { c.Join = []string{"host"} },
		"must name one host":            func(c *Config) { c.Advertise = "0.0.0.0:7677" },
		"advertised client address":     func(c *Config) { c.ClientAddress = "host:0" },
		`cluster address "127.0.0.1": `: func(c *Config) { c.Listen = "127.0.0.1" },
		"expect is -1":                  func(c *Config) { c.Expect = -1 },
		"partitions is 1000":            func(c *Config) { c.Partitions = 1000 },
		"replicas is 8":                 func(c *Config) { c.Replicas = 8 },
		"repair_after cannot":           func(c *Config) { c.RepairAfter = -1 },
		"must be PRIORITY or RANDOM":    func(c *Config) { c.AddressListBehavior = "first" },
		`zone "\n"`:                     func(c *Config) { c.Zone = "\n" },
		"cannot be negative":            func(c *Config) { c.SessionLease = -1 },
	} {
		n, err := Start(newNode(t, "bad", adjust).settings)
		if err == nil {
			_ = n.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, want)
		}
	}
}

func TestSoleAddress(t *testing.T) {
	var interfaces []net.Addr
	for _, c := range [][2]string{{"127.0.0.1", "<nil>"}, {"fe80::1", "<nil>"}, {"192.0.2.1", "192.0.2.1"}, {"192.0.2.2", "<nil>"}} {
		interfaces = append(interfaces, &net.IPNet{IP: net.ParseIP(c[0])})
		if got := soleAddress(interfaces).String(); got != c[1] {
			t.Errorf("of %v got %s, want %s", interfaces, got, c[1])
		}
	}
}

// BenchmarkStart times three nodes from their start until all are ready.
func BenchmarkStart(b *testing.B) {
	b.Run("fresh", func(b *testing.B) {
		for b.Loop() {
			nodes := startCluster(b, 3)
			b.StopTimer()
			for _, n := range nodes {
				n.crash()
			}
			b.StartTimer()
		}
	})
	b.Run("restart", func(b *testing.B) {
		nodes := startCluster(b, 3)
		for b.Loop() {
			b.StopTimer()
			for _, n := range nodes {
				n.crash()
				n.settings.Listen = n.Address()
			}
			b.StartTimer()
			for _, n := range nodes {
				n.start()
			}
			awaitReady(nodes...)
		}
	})
}
