package cluster

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage/vfs"
)

// aside returns the former names of what the node has set aside.
func (n *testNode) aside() (names []string) {
	entries, _ := os.ReadDir(n.dir().Path(datadir.AsideDir))
	for _, e := range entries {
		name, _, _ := strings.Cut(e.Name(), ".")
		names = append(names, name)
	}
	return names
}

// files returns the contents of the files at or under a name in the data directory.
func (n *testNode) files(name string) map[string]string {
	files := make(map[string]string)
	n.must(filepath.WalkDir(filepath.Join(n.settings.DataDir, name), func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	}))
	return files
}

// spoil flips a bit in the first occurrence of text under a name, or with no text in the middle of that file.
func (n *testNode) spoil(name, text string) {
	for path, content := range n.files(name) {
		at := strings.Index(content, text)
		if text == "" {
			at = len(content) / 2
		}
		if at >= 0 {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			n.must(err)
			defer f.Close()
			_, err = f.WriteAt([]byte{content[at] ^ 1}, int64(at))
			n.must(err)
			return
		}
	}
	n.t.Fatalf("%q is nowhere under %s", text, name)
}

func TestDamagedAndMissingReplicasAreRebuiltUnderNewIDs(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	n, hurt := nodes[1], nodes[0]
	load := startTraffic(n)
	id := hurt.ID()
	hurt.crash()
	hurt.spoil("metadata/manifest", "")
	hurt.spoil("partition-1/manifest", "")
	hurt.remove("partition-2")
	damaged := slices.Sorted(maps.Values(hurt.files("partition-1")))
	hurt.start(n)
	n.awaitSettled(3, 3, nodes...)

	if got := hurt.aside(); !slices.Equal(got, []string{"metadata", "partition-1"}) || hurt.ID() != id || hurt.Err() != nil {
		t.Fatalf("set aside %v; the node's error is %v", got, hurt.Err())
	}
	kept, _ := filepath.Glob(filepath.Join(hurt.settings.DataDir, datadir.AsideDir, "partition-1.*"))
	if !slices.Equal(slices.Sorted(maps.Values(hurt.files(filepath.Join(datadir.AsideDir, filepath.Base(kept[0]))))), damaged) {
		t.Error("the damaged files were changed")
	}
	for _, r := range hurt.replicas.Running() {
		rebuilt := r.GroupID != 3
		conn, err := n.peers.Dial(n.context(), id, transport.Route{Service: transport.Raft, Group: r.GroupID})
		if err == nil {
			conn.Close()
		}
		if voters := n.replicas.Get(r.GroupID).Group.Status().Voters; slices.Contains(voters, id) == rebuilt || (err != nil) != rebuilt {
			t.Errorf("%s has voters %v, and a dial to its first replica ID gave %v", datadir.GroupName(r.GroupID), voters, err)
		}
	}
	load.verifyCopies(hurt)
}

func TestRotFoundWhileRunningIsRepaired(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.CacheBytes = 1, 1 })
	n, hurt := nodes[1], nodes[0]
	n.awaitSettled(3, 3, nodes...)
	load := startTraffic(n)
	n.await("some messages", func() bool { return n.Inspector.Status(t.Context()).Queues[0].Ready > 3 })
	hurt.spoil("partition-1", "message 0")
	load.verify(n) // the leader reads the body
	hurt.awaitLog("damaged or missing")
	n.awaitSettled(3, 3, nodes...)
	if !slices.Equal(hurt.aside(), []string{"partition-1"}) {
		t.Errorf("set aside %v", hurt.aside())
	}
	load.verifyCopies(hurt)
}

func TestALostIdentityHealsAsANewNode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions = 1 })
	n := nodes[0]
	n.awaitSettled(3, 3, nodes...)
	load := startTraffic(n)
	for i, want := range [][]string{{"metadata", "node", "partition-1"}, {"metadata", "partition-1"}} {
		hurt := nodes[i+1]
		hurt.crash()
		if hurt.settings.Listen = hurt.Address(); i == 0 {
			hurt.spoil(datadir.RecordFile, "")
		} else {
			hurt.remove(datadir.RecordFile)
		}
		hurt.start(n)
		if s := n.awaitSettled(3, 3, nodes...); len(s.Nodes) != 3 || !slices.Equal(hurt.aside(), want) {
			t.Fatalf("set aside %v among %+v", hurt.aside(), s.Nodes)
		}
	}
	load.verifyCopies(nodes[2])
}

func TestALostIdentityLeavesAnOnlyCopyAlone(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions = 1 })
	n, hurt := nodes[0], nodes[2]
	_, err := n.Operator.CreatePartition(n.context(), controller.PartitionSpec{Name: "own", AllowedNodes: []string{"n2"}})
	n.must(err)
	n.awaitSettled(3, 3, nodes...)
	hurt.crash()
	hurt.remove(datadir.RecordFile)
	before := hurt.files("partition-2")
	hurt.settings.Listen = hurt.Address()
	hurt.start(n)
	n.awaitStatus("all else repaired", func(s inspect.Status) bool {
		return hurt.in(s).Voter && slices.Contains(s.Partitions[0].Replicas, hurt.ID()) && strings.Contains(s.Waiting, "partition-2 has no majority")
	})
	if !maps.Equal(hurt.files("partition-2"), before) {
		t.Error("the only copy was changed")
	}
}

func TestAReplicaThatCannotBeCreatedIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n0", func(c *Config) { c.Partitions = 1 }).start()
	n.must(n.Operator.SetPaused(n.context(), true))
	late := n.join("n1")
	n.await("the new node's record", func() bool {
		saved, _ := late.dir().LoadRecord()
		return saved.Layout != nil && len(saved.Layout.Members) == 2
	})
	obstruction := filepath.Join(late.settings.DataDir, datadir.RecordFile+".tmp")
	n.await("its record blocked", func() bool { return os.Mkdir(obstruction, 0o700) == nil })
	n.must(n.Operator.SetPaused(n.context(), false))
	n.awaitStatus("the reason", func(s inspect.Status) bool { return strings.Contains(s.Waiting, "n1 cannot run its replica") })
	if late.holds(1) {
		t.Error("a replica was made that the record does not know of")
	}
	n.must(os.Remove(obstruction))
	n.awaitSettled(2, 2, n, late)
}

func TestALostIdentityWithoutAClusterLeavesTheFilesAlone(t *testing.T) {
	t.Parallel()
	n := newNode(t, "solo", func(c *Config) { c.Partitions = 1 }).start()
	n.crash()
	n.spoil(datadir.RecordFile, "")
	before := n.files("")
	if _, err := Start(n.settings); err == nil || !strings.Contains(err.Error(), "identity is lost") {
		t.Errorf("start: %v", err)
	}
	// With itself as its seed, a fresh node would create a cluster at once.
	n.settings.Listen, n.settings.Join, n.settings.Expect = n.Address(), []string{n.Address()}, 1
	n.start().awaitHealth(func(h readiness.Health) bool { return strings.Contains(h.Reason, "files are left alone") })
	if n.crash(); !maps.Equal(n.files(""), before) {
		t.Error("the files were changed")
	}
}

func TestADamagedMajorityIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.quorumGrace = 2, 500*time.Millisecond })
	n := nodes[0]
	load := startTraffic(n)
	load.end()
	for _, n := range nodes {
		n.crash()
		n.settings.Listen = n.Address()
	}
	manifests, before := make(map[string][]byte), make([]map[string]string, 2)
	for i, hurt := range nodes[1:] {
		path := filepath.Join(hurt.settings.DataDir, "partition-2", "manifest")
		manifests[path] = []byte(hurt.files("partition-2")[path])
		hurt.spoil("partition-2/manifest", "")
		before[i] = hurt.files("partition-2")
	}
	for _, n := range nodes {
		n.start()
	}
	awaitReady(nodes...)
	n.await("the controller's complaint", func() bool {
		return slices.ContainsFunc(nodes, func(n *testNode) bool { return strings.Contains(n.log.String(), "cannot repair") })
	})
	s := n.Inspector.Status(t.Context())
	if p := s.Partitions[1]; !strings.Contains(s.Waiting, "partition-2 has no majority") || len(p.Faults) != 2 || len(p.Missing) != 2 || !s.Queues[0].Counted || s.Queues[1].Counted {
		t.Errorf("status is %+v", s)
	}
	for i, hurt := range nodes[1:] {
		if hurt.crash(); !maps.Equal(hurt.files("partition-2"), before[i]) || hurt.aside() != nil {
			t.Errorf("the files of %s were changed", hurt.Name())
		}
	}

	// So an operator who mends them gets the partition back.
	for path, content := range manifests {
		n.must(os.WriteFile(path, content, 0o600))
	}
	nodes[1].start()
	load.verify(n)
}

// flakyDisk fails the syncs of files while it is broken.
type flakyDisk struct {
	vfs.FS
	broken atomic.Bool
}

type flakyFile struct {
	vfs.File
	disk *flakyDisk
}

func (d *flakyDisk) wrap(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return flakyFile{f, d}, nil
}

func (d *flakyDisk) Create(path string) (vfs.File, error) { return d.wrap(d.FS.Create(path)) }
func (d *flakyDisk) Open(path string) (vfs.File, error)   { return d.wrap(d.FS.Open(path)) }

func (f flakyFile) Sync() error {
	if f.disk.broken.Load() {
		return syscall.EIO
	}
	return f.File.Sync()
}

func TestAFailingDiskLosesTheLeadAndIsReopened(t *testing.T) {
	t.Parallel()
	disk := &flakyDisk{FS: vfs.OS}
	nodes := startCluster(t, 3, func(c *Config) {
		if c.Partitions = 1; c.Name == "n0" {
			c.fs = disk
		}
	})
	n := nodes[0]
	n.awaitSettled(3, 3, nodes...)
	load := startTraffic(n)
	disk.broken.Store(true)
	n.awaitStatus("the fault, and another leader", func(s inspect.Status) bool {
		p := s.Partitions[0]
		return p.Leader != "" && p.Leader != n.ID() && len(p.Faults) == 1 && strings.Contains(p.Faults[0].Reason, syscall.EIO.Error())
	})
	disk.broken.Store(false)
	n.awaitSettled(3, 3, nodes...)
	if n.Err() != nil || n.aside() != nil || n.replicas.Get(1).ID != (meta.ReplicaID{Node: n.ID()}) {
		t.Errorf("a sound replica was given up: %v, %v", n.Err(), n.aside())
	}
	load.verifyCopies(n)
}
