package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

// traffic sends numbered messages to some queues through one node. Any refusal or break fails the test.
type traffic struct {
	via     *testNode
	stop    context.CancelFunc
	senders sync.WaitGroup
	sent    map[string]*int // confirmed, by queue
}

// startTraffic returns once each queue has a message. Without names it makes a queue for each partition.
func startTraffic(via *testNode, names ...string) *traffic {
	if len(names) == 0 {
		for _, id := range via.Partitions() {
			names = append(names, fmt.Sprint("traffic", id))
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	tr := &traffic{via: via, stop: stop, sent: make(map[string]*int)}
	via.t.Cleanup(tr.end)
	for _, name := range names {
		channel, err := via.Session(via.locate(name, true)).Connect(state.Connect{Connection: lastConnection.Add(1), Epoch: 1}, func(error) {})
		if err != nil {
			via.t.Fatal(err)
		}
		sent := new(int)
		send := func() bool {
			limit, cancel := context.WithTimeout(context.Background(), timeout)
			defer cancel()
			m := &message.Message{Destination: queue(name), BodyKind: message.TextBody, Body: fmt.Append(nil, "message ", *sent)}
			r, err := channel.StartEncoded(channel.EncodeSend(nil, state.Send{Destination: m.Destination}, m)...).Wait(limit)
			if err != nil || r.Status != state.OK {
				via.t.Errorf("send %d to %s: %v, %v", *sent, name, r.Status, err)
				return false
			}
			*sent++
			return true
		}
		tr.sent[name] = sent
		send()
		tr.senders.Go(func() {
			for clock.Sleep(ctx, 25*time.Millisecond) && send() {
				continue
			}
		})
	}
	return tr
}

func (tr *traffic) end() {
	tr.stop()
	tr.senders.Wait()
}

// verify ends the traffic, and checks through a node that the leaders have every message, once and in order.
func (tr *traffic) verify(via *testNode) {
	via.t.Helper()
	tr.end()
	for name, sent := range tr.sent {
		browse := func(q partition.Query) partition.Page {
			page, err := via.Browse(via.context(), via.locate(name, false), q)
			if err != nil || page.More {
				via.t.Fatalf("browsing %s: %v", name, err)
			}
			return page
		}
		items := browse(partition.Query{Queue: name}).Items
		if len(items) != *sent {
			via.t.Fatalf("%s has %d messages of %d", name, len(items), *sent)
		}
		for i, item := range items {
			var m message.Message
			if err := m.Decode(item.Data); err != nil || string(m.Body) != fmt.Sprint("message ", i) {
				via.t.Fatalf("message %d of %s is %q: %v", i, name, m.Body, err)
			}
		}
	}
}

// verifyCopies is verify of a node's own replicas, which it makes the leaders.
func (tr *traffic) verifyCopies(n *testNode) {
	n.t.Helper()
	for _, r := range n.replicas.Running() {
		n.must(n.Operator.TransferLeader(n.context(), map[bool]string{true: "metadata", false: fmt.Sprint(r.GroupID)}[r.GroupID == meta.MetadataGroup], n.ID()))
	}
	tr.verify(n)
}

func (n *testNode) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("%s: %v", n.Name(), err)
	}
}

// join starts another node with this one as its seed.
func (n *testNode) join(name string) *testNode {
	return newNode(n.t, name).start(n)
}

// awaitSettled waits until every group is settled on some of these nodes, with the given numbers of voters.
func (n *testNode) awaitSettled(voters, replicas int, on ...*testNode) inspect.Status {
	n.t.Helper()
	var ids []string
	for _, other := range on {
		ids = append(ids, other.ID())
	}
	fits := func(p inspect.PartitionStatus, count int) bool {
		return (len(p.Replicas) == count || p.Name != "") && p.Leader == p.Preferred &&
			!slices.ContainsFunc(p.Replicas, func(id string) bool { return !slices.Contains(ids, id) })
	}
	return n.awaitStatus(fmt.Sprintf("%d voters and %d replicas", voters, replicas), func(s inspect.Status) bool {
		for _, other := range on {
			if _, admitted := n.cache.Layout().Member(other.ID()); !admitted {
				return false
			}
		}
		return s.Settled && fits(s.Metadata, voters) && !slices.ContainsFunc(s.Partitions, func(p inspect.PartitionStatus) bool { return !fits(p, replicas) })
	})
}

func (n *testNode) in(s inspect.Status) inspect.NodeStatus {
	for _, node := range s.Nodes {
		if node.ID == n.ID() {
			return node
		}
	}
	return inspect.NodeStatus{}
}
