package session

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func (c *client) cachedProducers() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.producers)
}

func TestEvictedProducerKeepsItsSession(t *testing.T) {
	n := startNode(t)
	replies := queue(message.TemporaryPrefix + "queue/replies")
	asker, responder := n.connect(AutoAck), n.connect(Transacted)
	check(t, asker.CreateDestination(t.Context(), replies))
	evicted, other := responder.producer(replies), responder.id(responder.CreateSession(AutoAck))
	for range maxReplyProducers + 10 {
		responder.id(responder.AddProducer(t.Context(), other, replies))
	}
	if cached := responder.cachedProducers(); cached != maxReplyProducers {
		t.Fatalf("%d producers are in memory", cached)
	}
	refused(t, responder.try(Send{Message: labelled(replies, "outside")}), ErrRolledBack)
	for _, label := range []string{"undone", "kept"} {
		tx := responder.id(responder.Begin(responder.own))
		if responder.send(tx, replies, label); label == "undone" {
			responder.Rollback(tx)
		} else {
			check(t, responder.Commit(t.Context(), tx))
		}
	}
	asker.expect(asker.consume(replies), "kept")

	check(t, responder.DestroySession(t.Context(), responder.own))
	refused(t, responder.outcome(func(done Done) { responder.Send(Send{Producer: evicted, Message: labelled(replies, "late")}, done) }), ErrNoSuchID)
}

func TestProducersOfOrdinaryQueuesHaveNoLimit(t *testing.T) {
	c := startNode(t).connect(AutoAck)
	c.producer(queue("first"))
	for range maxProducers + 10 {
		c.id(c.AddProducer(t.Context(), c.own, queue("other")))
	}
	if cached := c.cachedProducers(); cached > maxProducers {
		t.Fatalf("%d producers are in memory", cached)
	}
	c.send(0, queue("first"), "a")
	c.expect(c.consume(queue("first")), "a")
}

func TestDeletedDestinationsAreNotRememberedForEver(t *testing.T) {
	c := startNode(t).connect(AutoAck)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range int64(2 * maxGone) {
		d := queue(fmt.Sprint("q", i))
		c.producers[i] = &producer{destination: d, targets: []target{{place: place{name: d}}}}
		c.noteGone(d)
		delete(c.producers, i)
	}
	if len(c.gone) == 0 || len(c.gone) > maxGone {
		t.Errorf("%d are remembered", len(c.gone))
	}
}
