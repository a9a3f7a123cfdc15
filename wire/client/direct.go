package client

// maxDirectSize is the largest message that its sender writes. For a larger
// one, waking the writer is a small part of the cost.
const maxDirectSize = 16 << 10

// dispatch gets a send that has just been queued on its way. Where nothing else is under
// way there is nothing to batch it with, so the caller writes it and spares the writer a
// turn. That never waits: what the socket does not take at once is left to the writer.
func (l *link) dispatch(s *send) {
	if l.tryWrite == nil || l.writing || l.sends.len() > 0 || len(l.control) > 0 || l.conn.unsent.Len() > 1 || s.size > maxDirectSize {
		l.wakeWriter()
		return
	}
	l.fill(&l.batch)
	data, err := l.encode(&l.batch, l.buffer[:0])
	if err != nil {
		l.fail(err)
		return
	}
	l.batch.reset()
	l.buffer = data
	if l.leftover = data[l.tryWrite(data):]; len(l.leftover) > 0 {
		l.writing = true
		l.wakeWriter()
	}
}
