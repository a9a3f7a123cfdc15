package openmq

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Small requests have large answers, and all of them can be read before the first is answered.
func TestBrowsingWithoutReadingIsBounded(t *testing.T) {
	t.Parallel()
	const depth, requests = 4000, 200
	queue, filler := newQueue(), start(t, Config{}).connect()
	p := filler.producer(queue)
	for range depth - 1 {
		filler.post(p.message(""))
	}
	p.send("last")

	f := start(t, Config{options: conn.Options{StallTimeout: 2 * time.Second}})
	ours, theirs := net.Pipe()
	defer ours.Close()
	go f.ServePackets(nodetest.Loopback{Conn: theirs})
	c := (&client{t: t, socket: ours, in: packet.NewReader(ours, packet.MaxSize)}).logIn(hello())
	served := f.connections.All()[0]

	_, _ = ours.Write(bytes.Repeat(c.encode(c.number(packet.New(packet.Browse).SetTarget(queue))), requests))
	f.awaitLog("stopped reading")
	if held := served.out.Browsed(); held > requests<<10 {
		t.Fatalf("the broker held %d bytes of replies for a client that read none", held)
	}
}

// browseBatches browses as the Java client does, with so many IDs in each DELIVER.
func (c *client) browseBatches(queue message.Destination, selector string, ids int) [][]*packet.Packet {
	c.t.Helper()
	return c.fetchBatches(c.ok(packet.New(packet.Browse).SetTarget(queue).SetText(packet.JMQSelector, selector)), ids)
}

func (c *client) fetchBatches(listed *packet.Packet, ids int) (batches [][]*packet.Packet) {
	c.t.Helper()
	browser := &consumer{c: c, id: listed.Int(packet.JMQConsumerID)}
	for asked := range slices.Chunk(listed.Body, ids*packet.IDSize) {
		request := c.number(packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, browser.id))
		request.Body = asked
		c.post(request)
		reply := c.await(packet.Deliver.Reply())
		if slices.ContainsFunc(c.inbox, browser.owns) {
			c.t.Fatal("a message came before the reply, or after the last")
		}
		var batch []*packet.Packet
		for more := reply.Status() == packet.StatusOK; more; more = !batch[len(batch)-1].Flags.Has(packet.FlagLast) {
			batch = append(batch, browser.next())
		}
		if batch != nil {
			batches = append(batches, batch)
		}
	}
	return batches
}

func TestBrowse(t *testing.T) {
	t.Parallel()
	c := start(t, Config{}).dial().logIn(hello())
	queue := newQueue()
	p := c.producer(queue)
	for i := range int32(4) {
		c.ok(p.message(fmt.Sprint(i)).SetInt("n", i))
	}
	if batches := c.browseBatches(queue, "", 2); len(batches) != 2 || len(batches[0]) != 2 || len(batches[1]) != 2 {
		t.Errorf("asking for two at a time gave %v", batches)
	}
	if batches := c.browseBatches(queue, "n > 9", 2); len(batches) != 0 {
		t.Errorf("a selector that matches nothing gave %v", batches)
	}
	listed := c.ok(packet.New(packet.Browse).SetTarget(queue).SetText(packet.JMQSelector, "n > 0"))

	// The last message goes, so the flag that ends the batch must move. One that comes later is not shown.
	k := c.start().subscribe(addConsumer(c.session(packet.AckModeAuto), queue).SetText(packet.JMQSelector, "n = 3"))
	c.ok(ack(k.receive("3", 1)))
	c.ok(p.message("4").SetInt("n", 4))
	if got := c.fetchBatches(listed, idsPerBatch)[0]; len(got) != 2 || string(got[0].Body)+string(got[1].Body) != "12" {
		t.Errorf("browsed %+v", got)
	}
	again := packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, listed.Int(packet.JMQConsumerID))
	again.Body = listed.Body
	c.call(again, packet.StatusGone)
	c.holdsOnly(queue, "0", "1", "2", "4")
}

// The Java client buffers a whole batch, and the list.
func TestBatchesAndTheListAreSmallBesideTheQueue(t *testing.T) {
	t.Parallel()
	const small, large, largeSize = 12_000, 8, 2 << 20
	c, queue := start(t, Config{}).connect(), newQueue()
	p := c.producer(queue)
	for range small {
		c.post(p.message(""))
	}
	for range large {
		c.ok(withBody(p.message(""), largeSize))
	}
	listed := c.ok(packet.New(packet.Browse).SetTarget(queue))
	if ids := len(listed.Body) / packet.IDSize; ids >= small {
		t.Errorf("the list has %d IDs", ids)
	}
	total := 0
	for _, batch := range c.fetchBatches(listed, idsPerBatch) {
		weight := 0
		for _, m := range batch {
			weight += partition.RecordWeight + len(m.Body)
		}
		if total += len(batch); weight > minBatch+largeSize {
			t.Errorf("a batch weighs %d", weight)
		}
	}
	if total != small+large {
		t.Errorf("browsed %d messages", total)
	}
}

// The Java client reads nothing from a PING until it has written the reply, which waits for
// any send that is being written. If the node waited for it to read first, both would wait.
func TestSendsAreReadWhileABrowsedMessageIsUnread(t *testing.T) {
	t.Parallel()
	f, queue := start(t, Config{}), newQueue()
	ours, theirs := net.Pipe()
	defer ours.Close()
	go f.ServePackets(nodetest.Loopback{Conn: theirs})
	c := (&client{t: t, socket: ours, in: packet.NewReader(ours, packet.MaxSize)}).logIn(defaultHello())
	served, p := f.connections.All()[0], c.producer(queue)
	c.ok(withBody(p.message(""), 2*maxBacklog))

	listed := c.ok(packet.New(packet.Browse).SetTarget(queue))
	fetch := packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, listed.Int(packet.JMQConsumerID))
	fetch.Body = listed.Body
	c.post(c.number(fetch))
	wait.For(t, "the browsed message waits", func() bool { return served.out.Browsed() > maxBacklog })

	last := c.number(p.message("b"))
	c.post(c.number(p.message("a")))
	c.post(last)
	c.replyTo(last, packet.StatusOK)
}
