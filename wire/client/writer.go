package client

import (
	"runtime"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// writeSize is about the most that one system call writes. It also bounds how
// long control packets wait behind a stream of small sends.
const writeSize = 256 << 10

// output is the writing side of a link. While writing is set it is the writer's
// alone, and otherwise the Conn's lock guards it.
type output struct {
	writing  bool // guarded by the lock
	batch    batch
	buffer   []byte
	leftover []byte           // of buffer, after a direct write
	tryWrite func([]byte) int // nil if every write must be the writer's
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

// writeLoop writes all that dispatch does not. A batch is whatever was queued
// while the last was being written, so an idle link adds no delay.
func (l *link) writeLoop() error {
	for written := 0; ; {
		select {
		case <-l.done:
			return nil
		case <-l.wake:
		}
		// Whoever queued several packets last time is likely to now, and a system call costs more than a yield.
		if written > 1 {
			runtime.Gosched()
		}
		for written = 0; l.take(); written += l.batch.len() {
			if err := l.writeBatch(); err != nil {
				return err
			}
		}
	}
}

// take reports whether there is anything to write, and if so makes the output the writer's.
func (l *link) take() bool {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	l.batch.reset()
	l.fill(&l.batch)
	l.writing = l.batch.len() > 0 || len(l.leftover) > 0
	return l.writing
}

// isWriting reports whether the writer has the send with this request number in hand.
func (l *link) isWriting(request int64) bool {
	return l.writing && len(l.batch.sends) > 0 && request >= l.batch.sends[0].CID
}

func (l *link) fill(b *batch) {
	b.control, l.control = l.control, b.control
	for _, r := range b.control {
		r.written = true
	}
	l.pingQueued.Store(false)
	if l.conn.link == l {
		if l.conn.unsent.Len() > 0 {
			l.conn.hurryAcks() // they can share this write and its commit
		}
		b.acks = l.takeAcks(b.acks, len(b.control) > 0)
		b.sends = l.takeSends(b.sends)
	}
}

func (l *link) writeBatch() (err error) {
	if err := l.write(l.leftover); err != nil {
		return err
	}
	l.leftover = nil
	if l.buffer, err = l.encode(&l.batch, l.buffer[:0]); err != nil {
		return err
	}
	return l.write(l.buffer)
}

// encode appends b to buffer. A body of writeSize or more is not copied, but written with all before it.
func (l *link) encode(b *batch, buffer []byte) (_ []byte, err error) {
	for i := range b.acks {
		if buffer, err = b.acks[i].Append(buffer); err != nil {
			return nil, err
		}
	}
	for _, r := range b.control {
		buffer = append(buffer, r.data...)
	}
	for i := range b.sends {
		p := &b.sends[i]
		if buffer, err = p.AppendHead(buffer); err != nil {
			return nil, err
		}
		if len(p.Body) < writeSize {
			buffer = append(buffer, p.Body...)
			continue
		}
		if err := l.write(buffer, p.Body); err != nil {
			return nil, err
		}
		buffer = buffer[:0]
	}
	return buffer, nil
}

func (l *link) write(parts ...[]byte) error {
	for _, part := range parts {
		for chunk := range slices.Chunk(part, 2*writeSize) {
			if _, err := l.socket.Write(chunk); err != nil {
				return err
			}
			if l.pingQueued.Load() {
				l.wroteAt.Store(int64(l.age()))
			}
		}
	}
	return nil
}
