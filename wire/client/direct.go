package client

// maxDirectSize is the largest message that the sending goroutine writes itself. For a larger one, waking the writer is
// a small part of the cost.
const maxDirectSize = 16 << 10

// dispatch starts writing a send that has just been queued. If nothing else is in progress, there is nothing to batch
// it with, so the caller writes it and saves a switch to the writer goroutine. That never waits: what the network does
// not take at once is left to the writer.
func (sock *socket) dispatch(s *send) {
	if sock.tryWrite == nil || sock.writing || len(sock.sends) > 0 || sock.control.Len() > 0 || sock.conn.unsent.Len() > 1 || s.size > maxDirectSize {
		sock.wakeWriter()
		return
	}
	sock.fill()
	data, err := sock.encode(sock.batch, sock.buffer[:0])
	if err != nil {
		sock.fail(err)
		return
	}
	sock.clearBatch()
	sock.buffer = data
	if sock.leftover = data[sock.tryWrite(data):]; len(sock.leftover) > 0 {
		sock.writing = true
		sock.wakeWriter()
	}
}
