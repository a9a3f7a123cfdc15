package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

func (n *testNode) destinations(kind message.DestinationKind) (names []message.Destination, _ error) {
	c, err := n.Refresh(n.context())
	for d := range c.Destinations(kind, "") {
		names = append(names, d.Name)
	}
	return names, err
}

func TestNodesAgreeOnDestinationsAndSpreadThem(t *testing.T) {
	t.Parallel()
	const count = 30
	nodes := startCluster(t, 3, func(c *Config) { c.destinations = count + 1 })
	var (
		found [3][count]uint32
		wg    sync.WaitGroup
	)
	for i, n := range nodes {
		for q := range count {
			wg.Go(func() {
				var err error
				if found[i][q], err = n.Locate(n.context(), queue(fmt.Sprintf("q%02d", q)), true); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	var load [4]int
	for _, partition := range found[0] {
		load[partition]++
	}
	if found[0] != found[1] || found[0] != found[2] || load != [4]int{0, 10, 10, 10} {
		t.Fatalf("found %v", found)
	}

	n, ctx := nodes[2], nodes[2].context()
	topic := message.Destination{Kind: message.Topic, Name: "q00"}
	if _, err := n.Locate(ctx, topic, false); !errors.Is(err, catalog.ErrNoDestination) {
		t.Errorf("a missing topic: %v", err)
	}
	if _, err := nodes[1].Locate(ctx, topic, true); err != nil {
		t.Error(err)
	}
	if got, err := n.destinations(message.Topic); !slices.Equal(got, []message.Destination{topic}) {
		t.Errorf("topics are %v, %v", got, err)
	}
	if _, err := n.Locate(ctx, queue("extra"), true); !errors.Is(err, catalog.ErrTooManyDestinations) {
		t.Errorf("one too many: %v", err)
	}
	for _, d := range []message.Destination{{}, queue("no\ttabs"), {Kind: message.Topic, Name: "a.*"}} {
		if _, err := n.Locate(ctx, d, true); err == nil || errors.Is(err, catalog.ErrTooManyDestinations) {
			t.Errorf("%q: %v", d, err)
		}
	}
	if name := message.TemporaryPrefix + "x"; n.locate(name, true) != nodes[0].Home(name) {
		t.Error("a temporary queue is not at its home")
	}
	n.awaitStatus("every queue counted", func(s inspect.Status) bool {
		return len(s.Queues) == count && s.Queues[7] == inspect.QueueStatus{QueueStats: state.QueueStats{Name: "q07"}, Partition: found[0][7], Counted: true}
	})
}

func TestMetadataIsCompactedAndSentToALaggingNode(t *testing.T) {
	t.Parallel()
	const count = 2 * metagroup.TrailingEntries
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.snapshotBytes = 1, 1 })
	n, lagging := nodes[0], nodes[2]
	lagging.crash()
	var wg sync.WaitGroup
	for q := range count {
		wg.Go(func() {
			if _, err := n.Locate(n.context(), queue(fmt.Sprint("q", q)), true); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, n := range nodes[:2] {
		n.await("its log compacted", func() bool {
			first, _ := n.replicas.Get(meta.MetadataGroup).Store.Log.FirstIndex()
			return first > 50
		})
	}
	lagging.start().await("all queues applied", func() bool { return len(slices.Collect(lagging.Catalog().Destinations(message.Queue, ""))) == count })
	lagging.crash()
	lagging.remove("metadata")
	lagging.start()
	n.awaitSettled(3, 3, nodes...) // an empty replica starts from a snapshot too

	for _, n := range nodes {
		n.crash()
	}
	n.remove(datadir.CatalogFile)
	var restored int
	_ = n.start().metadata.Read(func(s *meta.State) { restored = s.Catalog().Count() })
	if restored < metagroup.TrailingEntries || n.Catalog().Known() {
		t.Errorf("its own snapshot gave a node %d queues, or was taken for current", restored)
	}
	nodes[1].start(n)
	if got, err := n.destinations(message.Queue); len(got) != count {
		t.Errorf("%d queues, %v", len(got), err)
	}
}
