package client_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// The broker confirms sends that it has not read, so each finds nothing in flight and the socket ever fuller.
func TestSendsThatTheSocketCannotTakeArriveWholeAndInOrder(t *testing.T) {
	const letters, buffer, size = "abcdefghijklmnopqrstuvwxyz", 16 << 10, 15_000
	m, ctx := newMock(t), testContext(t)
	session, consumer, p, id := m.consumer(client.ClientAck, queue, client.WithDialer(
		func(ctx context.Context, network, address string) (net.Conn, error) {
			socket := must(new(net.Dialer).DialContext(ctx, network, address))
			return socket, socket.(*net.TCPConn).SetWriteBuffer(buffer)
		}))
	resume, number := make(chan struct{}), make(chan int64, 1)
	m.on(packet.AddProducer, func(reply *packet.Packet) *packet.Packet {
		p.write(reply)
		number <- reply.CID
		select {
		case <-resume:
		case <-ctx.Done():
		}
		return reply
	})
	producer, last := must(session.NewProducer(ctx, queue)), <-number

	for i, letter := range strings.Split(letters, "") {
		sendAsync(t, producer, strings.Repeat(letter, size))
		p.write(packet.NewReply(packet.TextMessage, last+1+int64(i), packet.StatusOK))
		p.deliver(id, letter, 0)
		receive(t, consumer, letter) // and so the reply before it has been read
	}
	close(resume)
	for _, letter := range strings.Split(letters, "") {
		if got := string(p.expect(packet.TextMessage).Body); got != strings.Repeat(letter, size) {
			t.Fatalf("message %q came as %d bytes that begin with %.10q", letter, len(got), got)
		}
	}
}
