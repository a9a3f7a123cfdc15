package amqp

import (
	"fmt"
	"slices"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/session"
)

// openSole opens a connection as Qpid JMS does. It returns nil if the container-id is refused.
func (f *frontEnd) openSole(id string) *peer {
	f.t.Helper()
	p, open := f.dial(), newOpen()
	open.ContainerID, open.Desired = id, []string{soleConnection}
	if failed, _ := p.open(open).Properties.Get("amqp:connection-establishment-failed").Bool(); failed {
		p.closed(frame.InvalidField)
		return nil
	}
	p.post(&frame.Begin{IncomingWindow: 1 << 20, HandleMax: 100})
	expect[*frame.Begin](p)
	return p
}

// sendAs sends messages whose bodies are their IDs, on the link of a producer of Qpid JMS, or on another if that is empty.
func (a *app) sendAs(producer, address string, ids ...string) {
	a.t.Helper()
	var options *goamqp.SenderOptions
	if producer != "" {
		options = &goamqp.SenderOptions{Name: "qpid-jms:sender:" + producer + ":" + address, SourceAddress: producer}
	}
	s := a.sender(address, options)
	for _, id := range ids {
		check(a.t, s.Send(wait.Context(a.t), &goamqp.Message{Value: id, Properties: &goamqp.MessageProperties{MessageID: id}}, nil))
	}
	check(a.t, s.Close(wait.Context(a.t)))
}

func TestOnlyAProducersOwnIDsAreRepeats(t *testing.T) {
	f, queue, other, producer := start(t, setup{}), newQueue(t), newQueue(t), "ID:"+newName()+":1:1:1"
	a, first, second, third := f.connect(nil), producer+"-1", producer+"-2", producer+"-3"
	a.sendAs(producer, queue, first, third)
	a.sendAs(producer, other, first)
	a.sendAs("", queue, first)
	a.sendAs(producer+"1", queue, first)
	f.connect(nil).sendAs(producer, queue, third, second, second, "order-1", "order-1", producer+"-01")
	f.holds(queue, first, third, first, first, second, "order-1", "order-1", producer+"-01")
	f.holds(other, first)
}

func TestARepeatToAWildcardIsStoredOnce(t *testing.T) {
	f, topic, producer := start(t, setup{}), "topic://"+newName(), "ID:"+newName()+":1:1:1"
	p := f.begin()
	p.consume(0, "a", &frame.Terminus{Address: topic + ".a"})
	p.consume(1, "b", &frame.Terminus{Address: topic + ".b"})
	for range 2 {
		f.connect(nil).sendAs(producer, topic+".*", producer+"-1")
	}
	p.drain(5, producer+"-1")
	p.drainLink(1, 5, producer+"-1")
}

// A drain does not wait for a suspect's isolation, so it shows how many come at once.
func TestOnlyARestartedClientGetsItsMessagesOneAtATime(t *testing.T) {
	f := start(t, setup{})
	for restarted, want := range map[string][]string{"": {"a", "b", "c"}, "restarted": {"a"}} {
		queue, id := newQueue(t), newName()
		f.connect(nil).send(queue, "a", "b", "c")
		p := f.openSole(id)
		p.consume(0, "qpid-jms:receiver:"+id, &frame.Terminus{Address: queue})
		p.drain(5, "a", "b", "c")
		check(t, p.conn.Close())
		wait.For(t, "the connection to end", func() bool {
			return !slices.ContainsFunc(f.config.Broker.Connections(), func(c session.ConnectionInfo) bool { return c.ClientID == id })
		})
		p = f.openSole(id)
		p.consume(0, "qpid-jms:receiver:"+id+restarted, &frame.Terminus{Address: queue})
		p.drain(5, want...)
	}
}

func TestThreeNodes(t *testing.T) {
	t.Parallel()
	var nodes []*cluster.Node
	var fronts []*frontEnd
	var seeds []string
	for i := range 3 {
		// No lease ends during the test.
		n, err := cluster.Start(cluster.Config{Name: fmt.Sprint("n", i), DataDir: t.TempDir(), Listen: "127.0.0.1:0", Expect: 3, Join: seeds, SessionLease: time.Hour})
		check(t, err)
		t.Cleanup(func() { n.Close() })
		nodes, seeds = append(nodes, n), append(seeds, n.Address())
	}
	for _, n := range nodes {
		fronts = append(fronts, serve(t, setup{broker: session.Config{Cluster: n, Peers: n.RPC}}))
	}

	// A drain through any node finds a send through another. These queues are in different partitions.
	queues := []string{"q0", "q1", "q2"}
	holder, limit := fronts[0].openSole("app"), uint32(0)
	for i, queue := range queues {
		holder.consume(uint32(i), queue, &frame.Terminus{Address: queue})
		holder.drainLink(uint32(i), 5)
		fronts[1].connect(nil).send(queue, "held")
		holder.drainLink(uint32(i), 10, "held")
	}

	idle := fronts[2].beginTransacted()
	idle.consume(0, "idle", &frame.Terminus{Address: "idle"})
	logged := func() (entries uint64) {
		for _, n := range nodes {
			for _, r := range n.Metrics().Replicas {
				if r.Group != meta.MetadataGroup {
					entries += r.LastIndex
				}
			}
		}
		return entries
	}
	wait.For(t, "an idle listener to write nothing", func() bool { // an election may write meanwhile
		before := logged()
		for i := range 10 {
			tx := idle.declare()
			limit += 1000
			idle.drain(limit)
			idle.discharge(tx, i%2 == 0, "")
		}
		return logged() == before
	})

	if fronts[1].openSole("app") != nil {
		t.Fatal("a live connection was taken over")
	}
	cut := fronts[1].openSole("cut")
	check(t, cut.conn.Close())
	if fronts[2].openSole("cut") == nil {
		t.Fatal("a closed socket keeps its client ID")
	}

	const producer = "ID:app:1:1:1"
	fronts[0].connect(nil).sendAs(producer, "sent", producer+"-1")
	check(t, nodes[0].Close()) // under its connections, which give nothing back
	idle.drain(limit + 1)
	back := fronts[1].openSole("app")
	if back == nil {
		t.Fatal("a dead node's connection keeps its client ID")
	}
	for i, queue := range queues {
		back.consume(uint32(i), queue, &frame.Terminus{Address: queue})
		back.post(back.credit(uint32(i), 1))
		back.receive("held")
		var m goamqp.Message
		if check(t, m.UnmarshalBinary(back.payload)); m.Header == nil || m.Header.DeliveryCount != 1 {
			t.Errorf("its header is %+v", m.Header)
		}
	}
	fronts[2].connect(nil).sendAs(producer, "sent", producer+"-1", producer+"-2")
	fronts[2].holds("sent", producer+"-1", producer+"-2")
}
