package workload

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	hostileName = "hostile"
	// hostileBody is the size of its messages. One producer's window of them is more than a node lets it hold.
	hostileBody = 320 << 10
)

// hostile is the careless neighbours of the other workloads. They flood a full queue, stop reading, hoard and idle.
// The messages that were confirmed to them must still arrive, like any others.
var hostile = Workload{Name: hostileName, Check: checker.Delivery, start: func(t *application) {
	const flood, noise = "flood", "noise"
	t.create(flood, map[string]string{"max_depth": "4", "when_full": "block"})
	for i := range 2 {
		// A node that holds a client back does not read its pings either.
		p := t.connect("flooder"+strconv.Itoa(i), client.ClientAck, client.WithPingTimeout(5*time.Second))
		p.produce(client.Queue(flood), window/2, func() *outgoing { return p.nextMessage(p.name, flood) })
	}
	t.connect("consumer", client.ClientAck).consume(subscription{source: flood, from: client.Queue(flood), late: true})

	topic := client.Topic("noise.loud")
	t.connect("listener", client.ClientAck).consume(subscription{
		source: noise, from: topic, options: []client.ConsumerOption{client.WithSharedDurableSubscription(noise)},
	})
	speaker := t.connect("speaker", client.ClientAck)
	speaker.produce(topic, 1, func() *outgoing { return speaker.nextMessage(speaker.name, noise) })

	const login = "CONNECT\naccept-version:1.2\n\n\x00"
	subscribe := "SUBSCRIBE\nid:%d\nack:client\ndestination:"
	for i, frames := range []string{
		"", // never logs in
		login + repeatFrame(12, subscribe+"/topic/noise.loud\n\n\x00"),
		login + repeatFrame(40, subscribe+"/topic/noise.*\nselector:JMSMessageID LIKE '%%x%%y%%z%%'\n\n\x00"),
		login + repeatFrame(4, subscribe+"/queue/flood\nbrowser:true\n\n\x00"),
		login + "SEND\ndestination:/topic/void\ncontent-length:4000000\n\nand no more",
		login + "BEGIN\ntransaction:t\n\n\x00" +
			repeatFrame(8, "SEND\ndestination:/topic/void\ntransaction:t\nn:%d\n\n"+strings.Repeat("x", hostileBody)+"\x00"),
	} {
		t.goProduce(func() { t.stall(i, frames) })
	}
}}

// repeatFrame numbers copies of a frame.
func repeatFrame(count int, format string) string {
	var frames strings.Builder
	for i := range count {
		fmt.Fprintf(&frames, format, i)
	}
	return frames.String()
}

// stall is a STOMP client that writes some frames and then neither reads nor writes. Every few seconds it starts again
// on the next node. It expects nothing of the nodes, so it ignores errors.
func (t *application) stall(first int, frames string) {
	const span = 4 * time.Second
	for i := first; t.working.Err() == nil; i++ {
		socket, err := new(net.Dialer).DialContext(t.working, "tcp", t.Addresses[i%len(t.Addresses)])
		if err != nil {
			clock.Sleep(t.working, pace)
			continue
		}
		_ = socket.SetWriteDeadline(time.Now().Add(span))
		_, _ = io.WriteString(socket, frames)
		clock.Sleep(t.working, span)
		_ = socket.Close()
	}
}
