package route

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

// countedSocket counts the bytes that are read. If breakEvery is set, it breaks after so many.
type countedSocket struct {
	net.Conn
	total            *atomic.Int64
	read, breakEvery int
}

func (s *countedSocket) Read(p []byte) (int, error) {
	if s.breakEvery > 0 && s.read > s.breakEvery {
		return 0, net.ErrClosed
	}
	n, err := s.Conn.Read(p)
	s.read += n
	s.total.Add(int64(n))
	return n, err
}

func (r *rig) openCounted(breakEvery int) (s *Session, read *atomic.Int64) {
	read = new(atomic.Int64)
	s = Open(Config{Node: "outsider", Replicas: func() []string { return r.names }, Dial: func(_ context.Context, node string) (net.Conn, error) {
		socket, err := r.connect(node, Serve)
		return &countedSocket{Conn: socket, total: read, breakEvery: breakEvery}, err
	}})
	r.t.Cleanup(s.Close)
	return s, read
}

func TestBodyCrossesOnceForAllSubscribers(t *testing.T) {
	const subscribers = 50
	s, read := newRig(t, partition.Config{SessionLease: timeout}).openCounted(0)
	c, news := connect(t, s, 1), message.Destination{Kind: message.Topic, Name: "news"}
	arrived := make(chan partition.Event, subscribers)
	for id := range uint64(subscribers) {
		c.ch.Listen(id+1, func(e partition.Event) { arrived <- e })
		c.call(&state.Subscribe{Consumer: id + 1, Subscription: state.Subscription{Topic: news.Name}})
		c.ch.Credit(id+1, unlimited)
	}
	c.call(&state.Claim{Name: "the leader has the credit"})
	for size, crosses := range map[int]int{10 << 10: 10 << 10, 200 << 10: 200 << 10, 2 << 20: 0} {
		before := read.Load()
		c.ch.SubmitEncoded(nil, c.ch.EncodeSend(nil, state.Send{Destination: news}, &message.Message{Destination: news, Body: make([]byte, size)})...)
		for range subscribers {
			if e := <-arrived; int(e.Body.Size) < size || len(e.Data) < crosses {
				t.Fatalf("a message of %d bytes came as %+v with %d bytes", size, e.Body, len(e.Data))
			}
		}
		if crossed := int(read.Load() - before); crossed > crosses+4<<10 {
			t.Errorf("%d bytes crossed for a message of %d", crossed, size)
		}
	}
}

func TestResultsAndOtherConsumersPassABacklog(t *testing.T) {
	const count, size = 600, 30 << 10
	r := newRig(t, partition.Config{SessionLease: timeout})
	c := connect(t, r.open("outsider"), 1)
	for n := range count {
		c.send(n, make([]byte, size))
	}
	c.awaitConfirmed(count)
	// The node reads nothing from the first delivery on, until the leader has applied another connection's send.
	var delivered atomic.Int64
	stopped, gate := make(chan struct{}), make(chan struct{})
	stop := sync.OnceFunc(func() { close(stopped); <-gate })
	c.ch.Listen(1, func(partition.Event) { stop(); delivered.Add(1) })
	passed, other := make(chan int64, 2), message.Destination{Kind: message.Queue, Name: "other"}
	c.ch.Listen(2, func(partition.Event) { passed <- delivered.Load() })
	c.call(&state.Consume{Consumer: 1, Queue: orders.Name})
	c.call(&state.Consume{Consumer: 2, Queue: other.Name})
	c.ch.Credit(2, unlimited)
	c.ch.Credit(1, unlimited)
	<-stopped
	c.ch.SubmitSend(func(state.Result) { passed <- delivered.Load() }, &state.Send{Destination: other}, &message.Message{Destination: other})
	wait.For(t, "the send to be applied", func() bool { return len(r.replica(r.leader()).Queries.Stats().Queues) == 2 && r.held() == count+1 })
	close(gate)
	for range 2 {
		if ahead := <-passed; ahead > count/3 {
			t.Errorf("it waited for %d of %d deliveries", ahead, count)
		}
	}
	wait.For(t, "the backlog", func() bool { return delivered.Load() == count })
}

func (r *rig) held() (held int) {
	for _, q := range r.replica(r.leader()).Queries.Stats().Queues {
		held += q.Held
	}
	return held
}

func TestFetchSurvivesBrokenSocketsAndLeaders(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout})
	r.moveLeader("a")
	s, _ := r.openCounted(600 << 10)
	c, body := connect(t, s, 1), make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // it never fails
	c.consume(unlimited)
	c.send(0, body)
	wait.For(t, "the delivery", func() bool { _, received, _ := c.counts(); return received == 1 })
	r.stop("a")
	if !bytes.Equal(c.expect(1, 1)[0].Body, body) {
		t.Error("the body has changed")
	}
	c.call(&state.Settle{Consumer: 1, Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: 1}}})
	if err := s.Fetch(t.Context(), c.received[0].Body, make([]byte, c.received[0].Body.Size)); !errors.Is(err, partition.ErrBodyGone) {
		t.Errorf("a consumed message gave %v", err)
	}
}
