package jepsen

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

func TestLargestMessagesDisturbNothing(t *testing.T) {
	// One partition, so that large and small share a log, and no leader has anywhere better to go.
	c := harness.Start(t, harness.Options{Env: []string{"QUORATE_PARTITIONS=1"}})
	newWorkload(t, c, c.AddressList(), "small") // creates the queue
	leader := c.LeaderOf("small")
	follower := c.Nodes[0]
	if follower == leader {
		follower = c.Nodes[1]
	}
	small := newWorkload(t, c, follower.Address, "small")
	small.consume(follower.Address)
	large := newWorkload(t, c, follower.Address, "large")
	term := leader.Status().Partitions[0].Term

	body := make([]byte, client.MaxBodySize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	confirmation, err := large.producer.SendAsync(wait.Context(t), client.NewBytesMessage(body))
	harness.Check(t, err)
	for pending := true; pending; {
		small.send(1)
		if err := small.producer.Flush(wait.Context(t)); err != nil {
			t.Fatal(err)
		}
		select {
		case <-confirmation.Done():
			pending = false
		default:
		}
	}
	if err := confirmation.Wait(wait.Context(t)); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d small messages were confirmed, one at a time, while the large one was stored", len(small.sends))
	if len(small.sends) < 8 {
		t.Error("the small messages waited for the large one")
	}

	consumer, err := openSession(t, follower.Address, &large.consumerBreaks).NewConsumer(wait.Context(t), client.Queue("large"))
	harness.Check(t, err)
	m, err := consumer.Receive(wait.Context(t))
	harness.Check(t, err)
	if got, err := m.Body(); err != nil || !bytes.Equal(got, body) || m.Redelivered {
		t.Errorf("got %d bytes, redelivered %v: %v", len(got), m.Redelivered, err)
	}
	if now := leader.Status().Partitions[0].Term; now != term {
		t.Errorf("the partition went from term %d to %d", term, now)
	}
	small.finish()
}
