package client

import (
	"runtime"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// writeSize is about the most that one system call writes. It also bounds how
// long control packets wait behind a stream of small sends.
const writeSize = 256 << 10

// output is the state of a socket's writing side. While writing is set, only the writer goroutine may use it. Otherwise
// the Conn's lock guards it.
type output struct {
	writing   bool            // guarded by the lock
	batch     []packet.Packet // taken under the lock, to encode and write without it
	firstSend int64           // the batch's sends have request numbers from this one up
	buffer    []byte
	leftover  []byte           // the part of buffer that a direct write did not send
	tryWrite  func([]byte) int // nil if the socket cannot be written without waiting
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
		for written = 0; sock.takeBatch(); written += len(sock.batch) {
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
	sock.clearBatch()
	sock.fill()
	sock.writing = len(sock.batch) > 0 || len(sock.leftover) > 0
	return sock.writing
}

// isWriting reports whether the writer may still read the body of the send with this request number.
func (o *output) isWriting(request int64) bool { return o.writing && request >= o.firstSend }

// clearBatch keeps the batch's memory, but not the bodies that it refers to.
func (o *output) clearBatch() { o.batch = slices.Delete(o.batch, 0, len(o.batch)) }

// fill puts into the empty batch the acknowledgements, then the control packets, and then the sends.
func (sock *socket) fill() {
	c := sock.conn
	control := sock.control.Len() // an acknowledgement that fails here may queue more, for the next batch
	sock.pingQueued.Store(false)
	if c.socket == sock {
		if c.unsent.Len() > 0 {
			c.endAckLinger() // they can share this write and its commit
		}
		sock.batch = sock.takeAcks(sock.batch, control > 0)
	}
	for range control {
		p := sock.control.Pop()
		if r := sock.requests[p.CID]; r != nil {
			r.written = true
		}
		sock.batch = append(sock.batch, p)
	}
	sock.firstSend = c.lastRequest + 1
	if c.socket == sock {
		sock.batch = sock.takeSends(sock.batch)
	}
}

func (sock *socket) writeBatch() (err error) {
	if err := sock.write(sock.leftover); err != nil {
		return err
	}
	sock.leftover = nil
	if sock.buffer, err = sock.encode(sock.batch, sock.buffer[:0]); err != nil {
		return err
	}
	return sock.write(sock.buffer)
}
