package metacache

import (
	"bytes"
	"context"
	"os"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
)

var decision = meta.Plan("cluster", []meta.Node{{ID: "a"}}, 1, 1)

func load(dir string) *Cache {
	c := New(datadir.Dir(dir), hclog.NewNullLogger(), func(*meta.Layout) {})
	c.Load(&decision, decision.Layout())
	return c
}

// stateWith returns the metadata after the creation of some queues.
func stateWith(queues ...string) *meta.State {
	s := meta.New()
	s.Apply(meta.RecordBootstrap{Bootstrap: decision})
	for _, name := range queues {
		s.Apply(meta.CreateDestination{Destination: message.Destination{Kind: message.Queue, Name: name}, Limit: 9})
	}
	return s
}

func TestTheLocalReplicaCountsOnlyAfterTheFirstCatalog(t *testing.T) {
	c, leader := load(t.TempDir()), load(t.TempDir())
	leader.Applied(stateWith("a"), true)
	if c.Applied(stateWith("a", "b"), false); c.Catalog().Known() {
		t.Fatal("a replica that may be replaying gave the first catalog")
	}
	if err := c.Merge(leader.UpdateSince(c.Position(), true), true); err != nil || c.Catalog().Count() != 2 {
		t.Fatalf("%d destinations, and the replica has 2: %v", c.Catalog().Count(), err)
	}
	if c.Applied(stateWith("a"), true); c.Catalog().Count() != 2 {
		t.Error("the catalog went back")
	}
}

func TestTheCatalogIsSavedWhenItChangesAndAtTheEnd(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		c := load(dir)
		ctx, stop := context.WithCancel(t.Context())
		go c.KeepSaved(ctx)
		synctest.Wait()
		c.Applied(stateWith("a"), true)
		clock.Sleep(ctx, 2*savePause)
		if saved := load(dir).Catalog().Count(); saved != 1 {
			t.Errorf("%d destinations are saved after the change", saved)
		}
		c.Applied(stateWith("a", "b"), true)
		stop()
		synctest.Wait()
		if saved := load(dir).Catalog().Count(); saved != 2 {
			t.Errorf("%d destinations are saved at the end", saved)
		}
	})
}

func TestALargeCatalogIsSavedInDeltas(t *testing.T) {
	dir, s := datadir.Dir(t.TempDir()), stateWith()
	c := load(string(dir))
	// grow creates queues, and reports whether the save after that has replaced the catalog file.
	grow := func(count int) (whole bool) {
		t.Helper()
		for range count {
			name := message.Destination{Kind: message.Queue, Name: strconv.Itoa(s.Catalog().Count())}
			s.Apply(meta.CreateDestination{Destination: name, Limit: 100_000})
		}
		before, _ := os.ReadFile(dir.Path(datadir.CatalogFile))
		c.Applied(s, true)
		if !c.Save() || !bytes.Equal(load(string(dir)).Catalog().AppendSince(nil, 0), s.Catalog().AppendSince(nil, 0)) {
			t.Fatalf("a restart would not find the %d queues", s.Catalog().Count())
		}
		after, _ := os.ReadFile(dir.Path(datadir.CatalogFile))
		return !bytes.Equal(before, after)
	}
	for i, step := range []struct {
		count int
		whole bool
	}{{1, true}, {1, true}, {2 * smallCatalog, false}, {1, false}, {maxDeltaBytes / 8, false}, {1, true}, {1, false}} {
		if whole := grow(step.count); whole != step.whole {
			t.Fatalf("step %d saved the whole catalog: %v", i, whole)
		}
	}
	if err := os.WriteFile(dir.Path(datadir.DeltaFile), []byte("rot"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c = load(string(dir)); c.Catalog().Known() {
		t.Error("a catalog was used without its damaged delta")
	}
	grow(0)
}
