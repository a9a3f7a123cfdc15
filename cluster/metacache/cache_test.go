package metacache

import (
	"context"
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
