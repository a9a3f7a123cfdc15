package client

import (
	"runtime"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// writeSize is about the most that one system call writes. It also bounds how
// long control packets wait behind a stream of small sends.
const writeSize = 256 << 10

// output is the state of a socket's writing side. While writing is set, only the writer goroutine may use it. Otherwise
// the Conn's lock guards it.
type output struct {
	writing  bool // guarded by the lock
	batch    batch
	buffer   []byte
	leftover []byte           // the part of buffer that a direct write did not send
	tryWrite func([]byte) int // nil if the socket cannot be written without waiting
}

// batch is what the writer takes under the lock, to encode and write without it.
type batch struct {
	acks    []packet.Packet
	control []*request
	sends   []packet.Packet
}

func (b *batch) len() int { return len(b.acks) + len(b.control) + len(b.sends) }

func (b *batch) reset() {
	clear(b.acks)
	clear(b.control)
	clear(b.sends)
	b.acks, b.control, b.sends = b.acks[:0], b.control[:0], b.sends[:0]
}

// writeLoop writes everything that dispatch does not. A batch is whatever was queued while the previous one was being
// written, so an idle socket adds no delay.
func (sock *socket) writeLoop() error {
	for written := 0; ; {
		select {
		case <-sock.done:
			return nil
		case <-sock.wake:
		}
		// If several packets were queued last time, more are probably coming. Yielding lets them join this write, and
		// costs less than a system call.
		if written > 1 {
			runtime.Gosched()
		}
		for written = 0; sock.takeBatch(); written += sock.batch.len() {
			if err := sock.writeBatch(); err != nil {
				return err
			}
		}
	}
}

// takeBatch fills the batch and reports whether there is anything to write. If so, the output belongs to the writer
// until the next call.
func (sock *socket) takeBatch() bool {
	sock.conn.mu.Lock()
	defer sock.conn.mu.Unlock()
	sock.batch.reset()
	sock.fill(&sock.batch)
	sock.writing = sock.batch.len() > 0 || len(sock.leftover) > 0
	return sock.writing
}

// isWriting reports whether the writer may still read the body of the send with this request number.
func (o *output) isWriting(request int64) bool {
	return o.writing && len(o.batch.sends) > 0 && request >= o.batch.sends[0].CID
}

func (sock *socket) fill(b *batch) {
	b.control, sock.control = sock.control, b.control
	for _, r := range b.control {
		r.written = true
	}
	sock.pingQueued.Store(false)
	if sock.conn.socket == sock {
		if sock.conn.unsent.Len() > 0 {
			sock.conn.endAckLinger() // they can share this write and its commit
		}
		b.acks = sock.takeAcks(b.acks, len(b.control) > 0)
		b.sends = sock.takeSends(b.sends)
	}
}

func (sock *socket) writeBatch() (err error) {
	if err := sock.write(sock.leftover); err != nil {
		return err
	}
	sock.leftover = nil
	if sock.buffer, err = sock.encode(&sock.batch, sock.buffer[:0]); err != nil {
		return err
	}
	return sock.write(sock.buffer)
}
