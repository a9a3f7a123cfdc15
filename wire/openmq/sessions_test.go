package openmq

import (
	"errors"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/session"
)

// cacheTest is a connection's sessions, used without a socket.
type cacheTest struct {
	*testing.T
	*sessions
	conn *session.Connection
}

func (c cacheTest) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func newCacheTest(t *testing.T) cacheTest {
	c := cacheTest{T: t, sessions: newSessions()}
	guest, err := shared.Broker.Guard().Guest(auth.Peer{Local: true})
	c.must(err)
	c.conn, err = shared.Broker.Connect(session.ConnectOptions{ID: session.NewConnectionID(), Identity: guest}, session.Client{Drop: func(error) {}})
	c.must(err)
	t.Cleanup(c.conn.Evict)
	c.conn.SetStarted(true)
	return c
}

func (c cacheTest) open(mode session.AckMode) *openSession {
	s, err := c.conn.NewSession(mode)
	c.must(err)
	c.add(s)
	open, err := c.find(s.ID())
	c.must(err)
	return open
}

func (c cacheTest) send(producer int64, d message.Destination, tx *session.Transaction, label string) error {
	outcome := make(chan error, 1)
	m := &message.Message{Destination: d, CorrelationID: label, BodyKind: message.BytesBody}
	c.producer(producer, d).Send(session.Send{Transaction: tx, Message: m}, func(err error) { outcome <- err })
	return <-outcome
}

func (c cacheTest) expectFirst(d message.Destination, want string) {
	c.Helper()
	got := make(chan string, 1)
	r, err := c.open(session.NoAck).NewReceiver(c.Context(), session.ReceiverOptions{Destination: d}, func(d *session.Delivery) { got <- d.Message.CorrelationID })
	c.must(err)
	r.SetCredit(session.Credit{Messages: 1})
	wait.For(c.T, "a delivery", func() bool { return len(got) > 0 })
	if label := <-got; label != want {
		c.Fatalf("got %q, want %q", label, want)
	}
}

func TestEvictedProducerKeepsItsSession(t *testing.T) {
	c, replies := newCacheTest(t), message.Destination{Kind: message.Queue, Name: message.TemporaryPrefix + "queue/evicted"}
	c.must(c.conn.CreateDestination(t.Context(), replies))
	own, other := c.open(session.Transacted), c.open(session.AutoAck)
	evicted := c.addProducer(own, replies, own.LazySender(replies))
	for range maxReplyProducers + 10 {
		c.addProducer(other, replies, other.LazySender(replies))
	}
	if len(c.producers) != maxReplyProducers || c.producers[evicted] != nil {
		t.Fatalf("%d producers are in memory", len(c.producers))
	}
	if err := c.send(evicted, replies, nil, "outside"); !errors.Is(err, session.ErrRolledBack) {
		t.Fatalf("a send outside a transaction gave %v", err)
	}
	for _, label := range []string{"undone", "kept"} {
		tx, err := own.Begin()
		c.must(err)
		if c.must(c.send(evicted, replies, tx, label)); label == "undone" {
			tx.Rollback()
		} else {
			c.must(tx.Commit(t.Context()))
		}
	}
	c.expectFirst(replies, "kept")
	if c.must(c.close(t.Context(), own.ID())); c.producer(evicted, replies) != nil {
		t.Fatal("a producer has outlived its session")
	}
}

func TestProducersOfOrdinaryQueuesHaveNoLimit(t *testing.T) {
	c := newCacheTest(t)
	s, q := c.open(session.AutoAck), message.Destination{Kind: message.Queue, Name: "cached.producers"}
	first := c.addProducer(s, q, s.LazySender(q))
	for range maxProducers + 10 {
		c.addProducer(s, q, s.LazySender(q))
	}
	if len(c.producers) > maxProducers || c.producers[first] != nil {
		t.Fatalf("%d producers are in memory", len(c.producers))
	}
	c.must(c.send(first, q, nil, "a"))
	c.expectFirst(q, "a")
}
