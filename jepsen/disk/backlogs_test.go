package disk

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/consensus"
)

// smallFollower returns a group in which one follower's disk has twice the reserve to spare.
func smallFollower(t *testing.T) (r *group, follower string) {
	r = newGroup(t, withReserve())
	follower = r.follower()
	r.disks[follower].SetCapacity(3 * reserve)
	return r, follower
}

func (c *client) try(to message.Destination, bodySize int) state.Status {
	c.group.t.Helper()
	m := messageOf(to.Name, 1)
	m.Destination, m.Body = to, make([]byte, bodySize)
	return c.call(c.channel.EncodeSend(nil, state.Send{Destination: to}, m)...)
}

// awaitHeadroomKnown waits until the leader has heard roughly what its followers' disks can spare. That comes with
// heartbeats, and these disks are so small that a sender could fill a third of one between two.
func (r *group) awaitHeadroomKnown() {
	r.t.Helper()
	wait.For(r.t, "the leader to hear of the disks", func() bool {
		return !slices.ContainsFunc(r.replica(r.leader()).Group().Status().Peers, func(p consensus.Peer) bool {
			free, _ := r.disks[p.Node].Free(replicaDir)
			return p.Headroom-reserve/16 > max(free-reserve, 0)
		})
	})
}

// fill sends to some destinations in turn until all are refused for their backlog, and returns the bytes stored.
func (c *client) fill(bodySize int, all ...message.Destination) (bytes int) {
	c.group.t.Helper()
	wait.For(c.group.t, "the destinations to be refused", func() bool {
		before := bytes
		for _, to := range all {
			c.group.awaitHeadroomKnown()
			switch status := c.try(to, bodySize); status {
			case state.OK:
				bytes += bodySize
			case state.Backlogged:
			default:
				c.group.t.Fatalf("after %d bytes, a send to %v gave %v", bytes, to, status)
			}
		}
		return bytes == before
	})
	return bytes
}

// pass takes more messages through a queue that is consumed than the disk has space for.
func (c *client) pass() {
	c.group.t.Helper()
	for range 4 * reserve / (16 * 1000) {
		c.sendAll(passing, 16)
		wait.For(c.group.t, "the consumer to keep up", func() bool { return c.count(stored) < 16 })
	}
	if n := c.count(refused); n > 0 {
		c.group.t.Fatalf("%d sends to a queue that is consumed were refused", n)
	}
}

func queueNamed(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func TestAbandonedQueueIsRefusedAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	r, follower := smallFollower(t)
	c, abandoned := newHistory().connect(r), queueNamed("abandoned")
	c.consume()
	if held := c.fill(32<<10, abandoned); held < reserve/2 {
		t.Fatalf("it was refused at %d bytes", held)
	}
	retry := func(when string) {
		t.Helper()
		before := r.disks[follower].Used()
		for range 8 {
			if status := c.try(abandoned, reserve); status != state.Backlogged {
				t.Fatalf("%s, a send in chunks gave %v", when, status)
			}
		}
		if grown := r.disks[follower].Used() - before; grown > reserve/2 {
			t.Fatalf("%s, refused sends took %d bytes", when, grown)
		}
	}
	retry("at first")
	for range 2 {
		r.moveLeader(r.follower())
		retry("after an election")
	}
	c.pass()
	harness.Check(t, r.failure())

	if status := c.call(c.channel.Encode(&state.Delete{Destination: abandoned, Version: 1})); status != state.OK {
		t.Fatalf("the deletion gave %v", status)
	}
	wait.For(t, "the refusal to end with the backlog", func() bool { return c.try(abandoned, 1) == state.Gone })
	wait.For(t, "the space to be freed", func() bool { c.try(abandoned, 1); return r.disks[follower].Used() < reserve/2 })
}

func TestManyAbandonedQueuesLeaveSpaceForTheRest(t *testing.T) {
	t.Parallel()
	r, _ := smallFollower(t)
	c := newHistory().connect(r)
	c.consume()
	var queues []message.Destination
	for i := range 40 {
		queues = append(queues, queueNamed(fmt.Sprint("abandoned", i)))
	}
	c.fill(8<<10, queues...)
	c.pass()
}

func TestAbandonedWildcardSubscriptionRefusesOnlyItsTopics(t *testing.T) {
	t.Parallel()
	r, _ := smallFollower(t)
	c := newHistory().connect(r)
	topic := func(name string) message.Destination { return message.Destination{Kind: message.Topic, Name: name} }
	// Ten subscriptions share the bodies, so they may hold as much as one.
	for i := range uint64(10) {
		c.call(c.channel.Encode(&state.Subscribe{Consumer: i, Subscription: state.Subscription{Key: fmt.Sprint(i), Topic: "prices.*", Durable: true}}))
		c.call(c.channel.Encode(&state.CloseConsumer{Consumer: i}))
	}
	if held := c.fill(32<<10, topic("prices.oil")); held < reserve/2 {
		t.Fatalf("it was refused at %d bytes", held)
	}
	if covered, other := c.try(topic("prices.gas"), 1), c.try(topic("news.oil"), 1); covered != state.Backlogged || other != state.OK {
		t.Fatalf("a topic that it covers gave %v, and another %v", covered, other)
	}
}

// Nothing forwards here, so the expired messages stay in the outbox, as they do behind a refused dead message queue.
func TestMessagesInAnOutboxCountAgainstTheirOrigin(t *testing.T) {
	t.Parallel()
	r, _ := smallFollower(t)
	c, m := newHistory().connect(r), messageOf("expiring", 1)
	m.Body, m.Expiration = make([]byte, 32<<10), 1
	status := state.OK
	wait.For(t, "a refusal", func() bool {
		status = c.call(c.channel.EncodeSend(nil, state.Send{Destination: m.Destination}, m)...)
		return status != state.OK
	})
	if status != state.Backlogged {
		t.Fatalf("a send gave %v", status)
	}
}
