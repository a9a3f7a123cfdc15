package jepsen

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

// workload is one pipelined producer and one consumer of a queue, each on its
// own connection, with a record of what they were told.
type workload struct {
	t        *testing.T
	cluster  *harness.Cluster
	queue    string
	producer *client.Producer
	consumer *client.Consumer
	// producerBreaks and consumerBreaks count lost sockets.
	producerBreaks, consumerBreaks atomic.Int64

	sends []*client.Confirmation

	stopConsuming func()
	received      []int // belongs to the consuming goroutine until that stops
}

// newWorkload connects the producer. Messages pile up until consume is called.
func newWorkload(t *testing.T, c *harness.Cluster, addresses, queue string) *workload {
	t.Helper()
	w := &workload{t: t, cluster: c, queue: queue}
	var err error
	if w.producer, err = openSession(t, addresses, &w.producerBreaks).NewProducer(wait.Context(t), client.Queue(queue)); err != nil {
		t.Fatal(err)
	}
	return w
}

func openSession(t *testing.T, addresses string, breaks *atomic.Int64) *client.Session {
	t.Helper()
	conn, err := client.Dial(wait.Context(t), addresses, client.WithEventHook(func(event client.Event) {
		if event.Kind == client.EventDisconnected {
			breaks.Add(1)
		}
	}))
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(wait.Context(t), client.ClientAck)
	harness.Check(t, err)
	return session
}

// bodyOf varies in length and content, so that a body from the wrong place shows.
func bodyOf(number int) string {
	return strings.Repeat(strconv.Itoa(number)+" ", 1+number%23)
}

// queueNext queues the next message. After an error, that message was not sent.
func (w *workload) queueNext(ctx context.Context) error {
	confirmation, err := w.producer.SendAsync(ctx, client.NewTextMessage(bodyOf(len(w.sends))))
	if err == nil {
		w.sends = append(w.sends, confirmation)
	}
	return err
}

// send queues more messages and returns while the last are still in flight.
func (w *workload) send(count int) {
	w.t.Helper()
	ctx := wait.Context(w.t)
	for range count {
		if err := w.queueNext(ctx); err != nil {
			w.t.Fatalf("send %d to %s: %v", len(w.sends), w.queue, err)
		}
	}
}

// inFlight counts the latest sends that have no outcome yet.
func (w *workload) inFlight() (count int) {
	for _, send := range slices.Backward(w.sends) {
		select {
		case <-send.Done():
			return count
		default:
			count++
		}
	}
	return count
}

func (w *workload) consume(addresses string) {
	w.t.Helper()
	var err error
	if w.consumer, err = openSession(w.t, addresses, &w.consumerBreaks).NewConsumer(wait.Context(w.t), client.Queue(w.queue)); err != nil {
		w.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	ended := make(chan struct{})
	go func() {
		err := w.receiveAll(ctx)
		if ctx.Err() == nil {
			w.t.Errorf("receiving from %s: %v", w.queue, err)
		}
		close(ended)
	}()
	w.stopConsuming = func() {
		cancel()
		<-ended
	}
	w.t.Cleanup(w.stopConsuming)
}

func (w *workload) receiveAll(ctx context.Context) error {
	for {
		m, err := w.consumer.Receive(ctx)
		if err != nil {
			return err
		}
		text, _ := m.Text()
		first, _, _ := strings.Cut(text, " ")
		number, err := strconv.Atoi(first)
		if err != nil || number < 0 || text != bodyOf(number) {
			return fmt.Errorf("a corrupt body arrived: %.200q", text)
		}
		w.received = append(w.received, number)
		m.AckAsync()
	}
}

// finish waits for every outcome and for the queue to empty, and checks that
// each message came once and in order. No fault here outlasts the client's
// resends, so every send and every acknowledgement must end confirmed.
func (w *workload) finish() {
	w.t.Helper()
	ctx, failures := wait.Context(w.t), 0
	for number, send := range w.sends {
		if err := send.Wait(ctx); err != nil {
			if failures++; failures == 1 {
				w.t.Errorf("send %d to %s: %v", number, w.queue, err)
			}
		}
	}

	defer func() { // also when the queue never empties, to show what is missing
		w.stopConsuming()
		for i := range max(len(w.received), len(w.sends)) {
			if i >= min(len(w.received), len(w.sends)) || w.received[i] != i {
				w.t.Errorf("%s: after %d messages in order came %v", w.queue, i, w.received[i:min(i+10, len(w.received))])
				break
			}
		}
		w.t.Logf("%s: %d sent, %d unconfirmed, %d received; the producer lost %d sockets and the consumer %d",
			w.queue, len(w.sends), failures, len(w.received), w.producerBreaks.Load(), w.consumerBreaks.Load())
	}()
	wait.For(w.t, w.queue+" to be empty", func() bool {
		counts := queueStatus(w.cluster, w.queue).Counts
		return counts != nil && counts.Ready+counts.InProcess+counts.Scheduled == 0
	})
	if err := w.consumer.Flush(wait.Context(w.t)); err != nil {
		w.t.Errorf("acknowledging on %s: %v", w.queue, err)
	}
}

func anyStatus(c *harness.Cluster) api.Status { return c.Others()[0].Status() }

func queueStatus(c *harness.Cluster, name string) api.Queue {
	for _, queue := range anyStatus(c).Queues {
		if queue.Name == name {
			return queue
		}
	}
	return api.Queue{}
}
