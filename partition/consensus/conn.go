package consensus

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"
)

// readBuffer is small because there are many connections, mostly idle. Large
// entries are read past it.
const readBuffer = 4 << 10

// conn carries one request and its reply at a time.
type conn struct {
	ctx     context.Context
	socket  net.Conn
	reader  *bufio.Reader
	scratch []byte
	detach  func() bool
	admit   func(size int) error // see readMessage
}

// newConn wraps a socket, which is closed when ctx ends.
func newConn(ctx context.Context, socket net.Conn) *conn {
	return &conn{
		ctx:    ctx,
		socket: socket,
		reader: bufio.NewReaderSize(socket, readBuffer),
		detach: context.AfterFunc(ctx, func() { _ = socket.Close() }),
	}
}

func (c *conn) close() {
	c.detach()
	_ = c.socket.Close()
}

func (c *conn) send(m *message, limit time.Duration) error {
	// The socket closes a moment after ctx ends. Nothing may be sent in that moment, because the reply of a
	// stopped raft may rely on a write that failed.
	if c.ctx.Err() != nil {
		return ErrStopped
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	buffers := m.encode(c.scratch)
	c.scratch = buffers[0]
	_, err := buffers.WriteTo(c.socket)
	return err
}

func (c *conn) receive(limit time.Duration) (*message, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return nil, err
	}
	return readMessage(c.reader, c.admit)
}

// receiveRequest waits any time for a message to start, and limit for it to end.
func (c *conn) receiveRequest(limit time.Duration) (*message, error) {
	if err := c.socket.SetReadDeadline(time.Time{}); err != nil {
		return nil, err
	}
	if _, err := c.reader.Peek(1); err != nil {
		return nil, err
	}
	return c.receive(limit)
}

func (c *conn) receiveReply(limit time.Duration) (*message, error) {
	m, err := c.receive(limit)
	switch {
	case err != nil:
		return nil, err
	case m.kind == kindError:
		return nil, fmt.Errorf("the peer answered %q", m.detail)
	case m.kind < kindReply:
		return nil, fmt.Errorf("the peer answered with a request of kind %d", m.kind)
	}
	return m, nil
}

func (c *conn) exchange(request *message, limit time.Duration) (*message, error) {
	if err := c.send(request, limit); err != nil {
		return nil, err
	}
	reply, err := c.receiveReply(limit)
	if err == nil && reply.kind != kindReply {
		return nil, fmt.Errorf("the peer answered with a message of kind %d", reply.kind)
	}
	return reply, err
}
