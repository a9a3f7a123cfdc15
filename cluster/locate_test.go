package cluster

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func (n *testNode) destinations(kind message.DestinationKind) (names []message.Destination, _ error) {
	c, err := n.Refresh(n.patient())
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
				if found[i][q], err = n.Locate(n.patient(), queue(fmt.Sprintf("q%02d", q)), true); err != nil {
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

	n, ctx := nodes[2], nodes[2].patient()
	topic := message.Destination{Kind: message.Topic, Name: "q00"}
	if _, err := n.Locate(ctx, topic, false); !errors.Is(err, ErrNoDestination) {
		t.Errorf("a missing topic: %v", err)
	}
	if _, err := nodes[1].Locate(ctx, topic, true); err != nil {
		t.Error(err)
	}
	if got, err := n.destinations(message.Topic); !slices.Equal(got, []message.Destination{topic}) {
		t.Errorf("topics are %v, %v", got, err)
	}
	if _, err := n.Locate(ctx, queue("extra"), true); !errors.Is(err, ErrTooManyDestinations) {
		t.Errorf("one too many: %v", err)
	}
	for _, d := range []message.Destination{{}, queue("no spaces"), {Kind: message.Topic, Name: "a.*"}} {
		if _, err := n.Locate(ctx, d, true); err == nil || errors.Is(err, ErrTooManyDestinations) {
			t.Errorf("%q: %v", d, err)
		}
	}
	if name := message.TemporaryPrefix + "x"; n.locate(name, true) != nodes[0].Home(name) {
		t.Error("a temporary queue is not at its home")
	}
	n.awaitStatus("every queue counted", func(s Status) bool {
		return len(s.Queues) == count && s.Queues[7] == QueueStatus{Name: "q07", Partition: found[0][7], Counted: true}
	})
}

func TestMetadataIsCompactedAndSentToALaggingNode(t *testing.T) {
	t.Parallel()
	const count = 2 * trailingEntries
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.snapshotBytes = 1, 1 })
	n, lagging := nodes[0], nodes[2]
	lagging.crash()
	var wg sync.WaitGroup
	for q := range count {
		wg.Go(func() {
			if _, err := n.Locate(n.patient(), queue(fmt.Sprint("q", q)), true); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, n := range nodes[:2] {
		n.await("its log compacted", func() bool {
			first, _ := n.member.replica(metadataGroup).store.Log.FirstIndex()
			return first > 50
		})
	}
	lagging.start().await("all queues applied", func() bool { return len(lagging.member.recordedQueues()) == count })
	lagging.crash()
	lagging.remove("metadata")
	lagging.start()
	n.awaitSettled(3, 3, nodes...) // an empty replica starts from a snapshot too

	for _, n := range nodes {
		n.crash()
	}
	n.remove(catalogFile)
	var restored int
	_ = n.start().member.machine.read(func(s *meta.State) { restored = s.Catalog().Count() })
	if restored < trailingEntries || n.Catalog().Known() {
		t.Errorf("its own snapshot gave a node %d queues, or was taken for current", restored)
	}
	nodes[1].start(n)
	if got, err := n.destinations(message.Queue); len(got) != count {
		t.Errorf("%d queues, %v", len(got), err)
	}
}

func TestStatusBelievesOnlyTheLatestLeader(t *testing.T) {
	reports := map[string]report{
		"deposed": {
			groups: map[uint32]groupReport{1: {term: 4, leading: true, unfinished: 9}},
			queues: []QueueStatus{{Name: "busy", Partition: 1, Counted: true, Ready: 9}},
		},
		"leader": {
			groups: map[uint32]groupReport{1: {term: 5, leading: true, unfinished: 2}},
			queues: []QueueStatus{{Name: "busy", Partition: 1, Counted: true, Ready: 3}, {Topic: "t", Partition: 1}, {Topic: "t", Partition: 1}},
		},
	}
	founding := meta.Plan("c", []meta.Node{{ID: "leader"}, {ID: "deposed"}, {ID: "dead"}}, 1, 3)
	s := newSurvey(founding.Layout(), reports, nil)
	p := s.groupStatus(s.layout.Groups[1])
	if p.Leader != "leader" || p.Term != 5 || p.Unfinished != 2 || p.Missing != nil {
		t.Errorf("partition is %+v", p)
	}
	recorded := []*meta.Destination{{Name: queue("busy"), Partition: 1}, {Name: queue("idle"), Partition: 1}, {Name: queue("away"), Partition: 2}}
	queues, subscriptions := queueStatuses(recorded, []PartitionStatus{p, {ID: 2}}, reports)
	want := []QueueStatus{{Name: "away", Partition: 2}, {Name: "busy", Partition: 1, Counted: true, Ready: 3}, {Name: "idle", Partition: 1, Counted: true}}
	if !slices.Equal(queues, want) || len(subscriptions) != 2 {
		t.Errorf("queues are %+v and subscriptions %+v", queues, subscriptions)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(request{kind: createDestination, destination: queue("a")}.encode())
	f.Add(request{kind: describeNode, member: meta.Member{Node: meta.Node{ID: "i", Name: "n"}, Zone: "z"}}.encode())
	f.Add(request{kind: takeStep, version: 1, partition: 2, basis: 3, step: placement.Step{Action: placement.Add, Replica: meta.ReplicaID{Node: "i", Number: 4}}}.encode())
	f.Add(request{kind: obeyOrder, order: order{verb: createPartition, partition: "p", count: 1, allowed: []string{"n"}}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		q, err := decodeRequest(data)
		if err != nil {
			return
		}
		if again, err := decodeRequest(q.encode()); err != nil || !reflect.DeepEqual(again, q) {
			t.Fatalf("%+v became %+v, %v", q, again, err)
		}
		command := map[requestKind]meta.Command{
			describeNode:      meta.Amend{Members: []meta.Member{q.member}},
			createDestination: meta.CreateDestination{Destination: q.destination},
		}[q.kind]
		if command != nil {
			if _, err := meta.Decode(command.Encode()); err != nil {
				t.Fatalf("%+v would put an unreadable entry in the log: %v", q, err)
			}
		}
	})
}

func FuzzReply(f *testing.F) {
	founding := meta.Plan("c", []meta.Node{{ID: "i"}}, 1, 3)
	sample := reply{reason: "r", layout: founding.Layout(), news: []byte("n"), payload: []byte("p"), report: report{
		draining: true,
		groups: map[uint32]groupReport{1: {
			seat: 7, fault: "f", lost: true, term: 2, leading: true, applied: 3, unfinished: 4, configuration: 5,
			peers: []peerReport{{seat: meta.ReplicaID{Node: "i", Number: 1}, voter: true, installing: true, behind: 6}},
		}},
		queues: []QueueStatus{{
			Name: "a", Topic: "t", Partition: 2, Counted: true, Ready: 1, Held: 2, Scheduled: 3, Consumers: 4, Bytes: 5,
			Totals: state.Totals{Enqueued: 1, Acknowledged: 2, Redelivered: 3, Expired: 4, Dead: 5, Duplicates: 6, Dropped: 7},
		}},
	}}
	if got, err := decodeReply(sample.encode()); err != nil || !reflect.DeepEqual(got, sample) {
		f.Fatalf("%+v became %+v, %v", sample, got, err)
	}
	f.Add(sample.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if p, err := decodeReply(data); err == nil {
			if again, err := decodeReply(p.encode()); err != nil || !reflect.DeepEqual(again, p) {
				t.Fatalf("%+v became %+v, %v", p, again, err)
			}
		}
	})
}
