package stomp

import (
	"io"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func (f *frontEnd) awaitSlowed(cause session.Cause, count int) {
	f.t.Helper()
	wait.For(f.t, "connections to be slowed: "+string(cause), func() bool {
		return len(slices.DeleteFunc(f.config.Broker.Connections(), func(c session.ConnectionInfo) bool { return c.Slowed != cause })) >= count
	})
}

// The sends are 24 MiB, and the budget has 9 MiB for sends.
func TestEveryKindOfSendWaitsForMemory(t *testing.T) {
	const size, count = 1 << 20, 8
	t.Parallel()
	budget, name, body := memory.New(memory.Config{Total: 32 << 20}), uniqueName(), pad(size)
	f := start(t, setup{broker: session.Config{Memory: budget}})
	full := f.set("/queue/"+name, "max_depth", "1", "when_full", "block", "max_message_size", "2MiB")
	f.connect().send(full, body)
	var producers sync.WaitGroup
	for _, headers := range [][]string{nil, {frame.ContentLength, strconv.Itoa(size)}} {
		p, data := f.connect(), sendFrame(full, body, headers...).Append(nil, frame.V12)
		producers.Go(func() {
			for range count {
				_, _ = p.conn.Write(data) // the count below finds a failure
			}
		})
	}
	producer, err := f.goSession().NewProducer(t.Context(), client.Queue(name))
	check(t, err)
	producers.Go(func() {
		for range count {
			_, _ = producer.SendAsync(t.Context(), client.NewTextMessage(body))
		}
	})
	f.awaitSlowed(session.DestinationFull, 3)
	wait.For(t, "the readers to wait", func() bool { return budget.Waiting(memory.Sends) == 3 })
	f.connect().send(newQueue(), pad(2*size), frame.ContentLength, "", "long", pad(50<<10))
	if budget.Over(memory.Sends) {
		t.Fatalf("sends hold %d bytes", budget.Used(memory.Sends))
	}
	consumer := f.connect().subscribe(full)
	for range 1 + 3*count {
		consumer.receive(body)
	}
	producers.Wait()
	wait.For(t, "the memory to come back", func() bool { return budget.Used(memory.Sends) == 0 })
}

func TestAClientThatStopsInALargeMessageMakesWay(t *testing.T) {
	t.Parallel()
	budget, queue := memory.New(memory.Config{Total: 32 << 20}), newQueue()
	f := start(t, setup{broker: session.Config{Memory: budget}})
	announce := "SEND\ndestination:" + queue + "\ncontent-length:67108864\n\n"
	f.connect().raw(announce) // this reserves nothing
	stopped := f.connect()
	stopped.raw(announce + pad(100<<10))
	wait.For(t, "its memory to be reserved", func() bool { return budget.Used(memory.Sends) > 0 })
	f.connect().send(queue, "small")
	f.connect().send(queue, pad(4<<20), frame.ContentLength, "")
	f.awaitLog("others wait for its memory")
	_, _ = io.Copy(io.Discard, stopped.conn) // it ends, in order or with a reset
}

func TestAClientThatDoesNotReadIsListed(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	f.connect().subscribe(queue)
	f.connect().send(queue, pad(12<<20))
	f.awaitSlowed(session.NotReading, 1)
}
