package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

func TestFailuresLeaveTheCatalogInForce(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.quorumGrace = 1, 500*time.Millisecond })
	ctx := nodes[0].context()
	_, err := nodes[0].Operator.CreatePartition(ctx, controller.PartitionSpec{Name: "solo", AllowedNodes: []string{"n2"}})
	nodes[0].must(err)
	nodes[0].must(nodes[0].setUser(ctx, meta.User{Name: "app"}, meta.Always))
	nodes[0].set(queue("kept"), "max_depth=1", "partition=solo")
	nodes[0].set(queue("doomed"), "partition=solo")

	// A deletion waits for its partition, and outlives the leader that began it.
	nodes[0].must(nodes[0].Operator.TransferLeader(ctx, "metadata", "n0"))
	nodes[2].crash()
	waiting, giveUp := context.WithCancel(ctx)
	deleted := make(chan error, 1)
	go func() { deleted <- nodes[1].Editor.DeleteDestination(waiting, queue("doomed"), false) }()
	nodes[1].await("the deletion begun", func() bool { return nodes[1].Catalog().Lookup(queue("doomed")).Retirement != nil })
	if giveUp(); !errors.Is(<-deleted, context.Canceled) {
		t.Fatal("the deletion ended without its partition")
	}
	if rows, err := nodes[1].Inspector.DestinationStats(ctx, partition.StatsQuery{Address: at("kept")}); err != nil || len(rows) != 1 || rows[0].Counted {
		t.Errorf("without a leader: %+v, %v", rows, err)
	}
	nodes[0].crash()
	nodes[2].start(nodes[1]).await("the deletion", func() bool { return nodes[2].Catalog().Lookup(queue("doomed")) == nil })

	// Alone, and without its replica of the metadata, a node has only its copy.
	nodes[1].crash()
	n := nodes[2]
	n.crash()
	n.remove("metadata")
	if _, known := n.start().Catalog().User("app"); !known {
		t.Error("the node has forgotten its users")
	}
	n.send(n.open(queue("kept")), state.OK, state.Full)

	// Without that too, it must not pass for a node of a cluster without users.
	n.crash()
	n.must(os.WriteFile(filepath.Join(n.settings.DataDir, datadir.CatalogFile), []byte("rot"), 0o600))
	nodes[1].remove("metadata")
	nodes[1].start(n.start())
	n.awaitHealth(func(h readiness.Health) bool { return strings.Contains(h.Reason, "users and settings") })
	if n.Catalog().Known() {
		t.Error("the node claims to know the catalog")
	}
}

func TestAQueueInMemoryReappearsEmpty(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.quorumGrace = 1, time.Second })
	nodes[0].set(queue("ram"), "in_memory=true", "max_depth=2")
	id := nodes[0].open(queue("ram")).Partition
	// A client is on another node than the holder.
	cast := func() (holder, client *testNode) {
		g := nodes[0].cache.Layout().Groups[id]
		i := slices.IndexFunc(nodes, func(n *testNode) bool { return n.ID() == g.Preferred })
		return nodes[i], nodes[(i+1)%len(nodes)]
	}
	for life := range 3 {
		holder, n := cast()
		if life > 0 {
			n.send(n.open(queue("ram")), state.OK, state.Full)
			before := n.Session(id).Generation()
			if holder.crash(); life == 1 {
				holder.start(n)
			}
			n.await("a new life", func() bool { return n.Session(id).Generation() > before })
		}
		n.send(n.open(queue("ram")), state.OK, state.OK, state.Full)
		// Each life numbers its forwards from the start, and the target must not take them for repeats.
		_, err := n.Jobs.RunJobOnce(n.context(), partition.JobStep{Address: at("ram"), Action: partition.Move, Target: queue("disk"), Limit: 1})
		n.must(err)
		n.awaitDepth(at("disk"), life+1)
		if !n.InMemory(id) || slices.ContainsFunc(nodes, func(n *testNode) bool { return n.holds(id) }) {
			t.Fatal("the partition is on a disk")
		}
	}
}

func TestAMissingDirectoryHoldsUpNoOtherPartition(t *testing.T) {
	t.Parallel()
	n, disk := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0], filepath.Join(t.TempDir(), "disk")
	n.must(n.metadata.Leader().Decide(n.context(), func(l *meta.Layout) (meta.Amend, error) {
		up := placement.View{Nodes: map[string]placement.Liveness{n.ID(): placement.Up}}
		return meta.Amend{Groups: placement.Create(l, up, meta.Group{Name: "ledger", Want: 1, Directory: disk})}, nil
	}))
	n.awaitStatus("the directory named", func(s inspect.Status) bool {
		return strings.Contains(s.Waiting+fmt.Sprint(s.Partitions[1].Faults), disk)
	})
	n.must(n.Operator.GrowPool(n.context(), 2))
	n.open(queue("filler"))
	if got := n.locate("q", true); got != 3 {
		t.Fatalf("the queue is in partition %d", got)
	}
	n.send(n.open(queue("q")), state.OK)
	n.must(os.Mkdir(disk, 0o700))
	n.set(queue("payments"), "partition=ledger")
}

func TestADirectoryAndTheCatalogSurviveRestoreAndRecover(t *testing.T) {
	t.Parallel()
	old, disk := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0], filepath.Join(t.TempDir(), "disk")
	ctx := old.context()
	_, err := old.Operator.CreatePartition(ctx, controller.PartitionSpec{Name: "ledger", Directory: "relative"})
	old.refuses(err, "absolute")
	_, err = old.Operator.CreatePartition(ctx, controller.PartitionSpec{Name: "ledger", Directory: disk})
	old.refuses(err, "must exist")
	old.must(os.Mkdir(disk, 0o700))
	id, err := old.Operator.CreatePartition(ctx, controller.PartitionSpec{Name: "ledger", Directory: disk})
	old.must(err)
	old.set(queue("ram"), "in_memory=true", "max_depth=1")
	old.set(queue("payments"), "partition=ledger", "max_depth=2")
	old.must(old.setUser(ctx, meta.User{Name: "app"}, meta.Always))
	old.send(old.open(queue("payments")), state.OK)
	old.send(old.open(queue("ram")), state.OK)
	paths, err := datadir.OutlyingReplicas(old.settings.DataDir)
	hasFiles := func(dir string) bool { files, _ := os.ReadDir(dir); return len(files) > 0 }
	if err != nil || len(paths) != 1 || !strings.HasPrefix(paths[0], disk) || !hasFiles(paths[0]) || old.holds(id) {
		t.Fatalf("the partition is not in its directory, but in %v: %v", paths, err)
	}
	cut, err := old.Capture(ctx)
	old.must(err)
	var file bytes.Buffer
	old.must(cut.Write(ctx, &file))
	cut.Close()
	old.crash()

	restored := newNode(t, "n0", func(c *Config) { c.Expect = 1 })
	image, _, err := backup.Open(&file)
	succeeds(t, err)
	_, err = backup.Restore(ctx, restored.settings.DataDir, image, backup.Rebuild{})
	succeeds(t, err)

	old.remove("metadata") // which leaves the node's copy of the catalog
	survivor, err := backup.OpenSurvivor(old.settings.DataDir)
	succeeds(t, err)
	_, _, err = survivor.Recover(ctx, backup.Rebuild{})
	survivor.Close()
	succeeds(t, err)

	for _, n := range []*testNode{restored, old} {
		awaitReady(n.start())
		if _, known := n.Catalog().User("app"); !known {
			t.Error("the users are gone")
		}
		n.send(n.open(queue("payments")), state.OK, state.Full)
		n.send(n.open(queue("ram")), state.OK, state.Full)
		n.set(queue("payments"), "max_depth=3")
		n.send(n.open(queue("payments")), state.OK, state.Full)
	}
}

func TestRecoverFollowsAMoveThatItsCatalogMissed(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0]
	_, err := n.Operator.CreatePartition(n.context(), controller.PartitionSpec{Name: "ledger"})
	n.must(err)
	n.set(queue("ram"), "in_memory=true")
	n.set(queue("pooled"), "max_depth=1")
	layout, stale := n.cache.Layout(), n.Catalog()
	for _, name := range []string{"ram", "pooled"} {
		n.set(queue(name), "in_memory", "partition=ledger")
		n.send(n.open(queue(name)), state.OK)
	}
	n.crash()
	n.remove("metadata")
	n.must(n.dir().SaveCatalog(n.ClusterID(), layout, stale))
	n.recover()
	for _, name := range []string{"ram", "pooled"} {
		if d := n.open(queue(name)); d.Settings.Partition != "ledger" || d.Settings.InMemory {
			t.Fatalf("%s is in partition %d, and its message in the ledger", name, d.Partition)
		}
		n.awaitDepth(at(name), 1)
	}
}

func TestRecoverFindsAQueueThatItsCatalogHasAsAnAlias(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 2 })[0]
	n.set(queue("orders"), "aliases=refunds,purchases,sales")
	layout, stale := n.cache.Layout(), n.Catalog()
	n.set(queue("orders"), "aliases=purchases,sales")
	n.send(n.open(queue("refunds")), state.OK, state.OK)
	n.crash()
	n.remove("metadata")
	n.must(n.dir().SaveCatalog(n.ClusterID(), layout, stale))
	n.recover()
	for name, want := range map[string]string{"refunds": "refunds", "purchases": "orders", "sales": "orders"} {
		if got := n.open(queue(name)).Name; got != queue(want) {
			t.Fatalf("%s leads to %s", name, got)
		}
	}
	n.awaitDepth(at("refunds"), 2)
}

func TestAWildcardSubscriptionOutlivesALostPartition(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 2 })[0]
	sub := state.Subscription{Key: "k", Topic: "news.>", Durable: true}
	for _, id := range n.InitialPartitions() {
		channel, ctx := n.connect(id)
		if result, err := channel.Start(&state.Subscribe{Consumer: 1, Subscription: sub}).Wait(ctx); err != nil || result.Status != state.OK {
			t.Fatal(result, err)
		}
	}
	news := n.open(topic("news.eu"))
	n.crash()
	n.remove(datadir.GroupName(news.Partition))
	n.recover()
	n.send(n.open(news.Name), state.OK)
	n.awaitDepth(state.Address{Destination: topic(sub.Topic), Subscription: sub.Key}, 1)
}

// recover makes a stopped node the first of a new cluster, and starts it.
func (n *testNode) recover() {
	survivor, err := backup.OpenSurvivor(n.settings.DataDir)
	n.must(err)
	_, _, err = survivor.Recover(n.context(), backup.Rebuild{})
	survivor.Close()
	n.must(err)
	awaitReady(n.start())
}

func TestAQueueThatLeftRefusesAStaleNodeForGood(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0]
	_, err := n.Operator.CreatePartition(n.context(), controller.PartitionSpec{Name: "ledger"})
	n.must(err)
	unused, news, before := n.open(queue("unused")), n.open(topic("news")), n.open(queue("mover"))
	n.set(before.Name, "partition=ledger")
	doomed := n.open(queue("doomed"))
	n.must(n.Editor.DeleteDestination(n.context(), doomed.Name, false))
	pool := n.replicas.Get(before.Partition)
	n.await("the pool to be told of the others", func() bool { return len(pool.Partition.Queries.Versions()) >= 4 })

	n.passADay(pool)
	if _, kept := pool.Partition.Queries.Versions()[before.Name]; kept {
		t.Fatal("the tombstone is still there")
	}
	for range 2 {
		n.send(before, state.Gone)
		n.send(doomed, state.Gone)
		n.send(unused, state.OK)
		n.send(news, state.OK)
		n.send(n.open(queue("new")), state.OK)
		n.must(n.replicas.Get(before.Partition).Group.Snapshot(n.context(), 0))
		n.crash()
		awaitReady(n.start())
	}
	n.set(before.Name, "partition")
	n.send(n.open(before.Name), state.OK)
}

// Until something is deleted, a new destination with default settings is Plain.
func TestANewQueueTakesItsFirstSendADayAfterAMove(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0]
	_, err := n.Operator.CreatePartition(n.context(), controller.PartitionSpec{Name: "ledger"})
	n.must(err)
	mover := n.open(queue("mover"))
	n.set(mover.Name, "partition=ledger")
	pool := n.replicas.Get(mover.Partition)
	n.passADay(pool)
	for i := range 20 {
		d := n.open(queue(fmt.Sprint("new", i)))
		if _, told := pool.Partition.Queries.Versions()[d.Name]; !told {
			t.Fatalf("%s is open, and its partition would refuse a send as gone", d.Name)
		}
		n.send(d, state.OK)
	}
}

// passADay lets a partition's tombstones lapse.
func (n *testNode) passADay(r *replicas.Replica) {
	day := state.NewEntry(0, 0)
	for range 24 * state.RememberedCleanups {
		day.Cleanup()
	}
	n.must(r.Group.Leading().Propose(n.context(), day.Bytes()))
}

func TestANodeThatStartedAloneStillWaitsToHearOfItsUsers(t *testing.T) {
	t.Parallel()
	const grace = 2 * time.Second
	nodes := startCluster(t, 2, func(c *Config) { c.Partitions, c.quorumGrace = 1, grace })
	n, late := nodes[0], nodes[1]
	n.crash()
	late.crash()
	late.remove("metadata") // so that no leader can confirm the catalog
	n.start().awaitHealth(func(h readiness.Health) bool { return h.Cause == readiness.CauseNoQuorum })
	began := time.Now()
	late.start(n)
	if awaitReady(n); time.Since(began) < grace {
		t.Errorf("it was ready with its old catalog after %v", time.Since(began))
	}
}
