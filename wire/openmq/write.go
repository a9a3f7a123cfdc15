package openmq

import (
	"time"

	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// writer queues packets on a connection. Its methods never block. A large body is not copied, so it must stay unchanged.
type writer struct{ *conn.Conn }

// encode appends p to b. A packet that cannot be encoded ends the connection.
func (w writer) encode(b *conn.Batch, p *packet.Packet) {
	var err error
	if b.Data, err = p.AppendHead(b.Data); err != nil {
		w.End(err)
		return
	}
	b.AppendBody(p.Body)
}

// send queues a packet that answers no accepted request.
func (w writer) send(p *packet.Packet) { w.Send(func(b *conn.Batch) { w.encode(b, p) }) }

// sendBrowsed queues one of a browser's messages. The reader must not wait for these: after a PING,
// the Java client reads nothing until its own sends have been written.
func (w writer) sendBrowsed(p *packet.Packet) { w.SendBrowsed(func(b *conn.Batch) { w.encode(b, p) }) }

// reply answers an accepted request.
func (w writer) reply(p *packet.Packet) { w.Reply(0, func(b *conn.Batch) { w.encode(b, p) }) }

// replyWithList answers an accepted request with a packet whose body, of the given size, is made while it is written.
func (w writer) replyWithList(p *packet.Packet, size int, writeBody func(conn.Transport) error) {
	w.SendBrowsed(func(b *conn.Batch) {
		start := len(b.Data)
		w.encode(b, p)
		packet.AddBodySize(b.Data[start:], size)
		b.Defer(writeBody)
	})
	w.Reply(0, nil)
}

// replyOK answers an accepted request with a bare success. If next is not nil, it follows in the same write.
func (w writer) replyOK(request packet.Type, cid int64, next *packet.Packet) {
	w.Reply(0, func(b *conn.Batch) {
		if b.Data = packet.AppendOK(b.Data, request, cid); next != nil {
			w.encode(b, next)
		}
	})
}

// dismiss closes the connection in order, with last as the closing frame if it is not nil. Only the first call counts.
func (w writer) dismiss(last *packet.Packet, grace time.Duration) {
	if w.Closing() {
		return
	}
	w.Dismiss(func(b *conn.Batch) {
		if last != nil {
			w.encode(b, last)
		}
	}, grace)
}
