package amqp

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/conn"
)

const (
	// maxChunk bounds the pieces of memory in which a message is collected.
	maxChunk = 1 << 20
	// maxIncomplete bounds the incomplete messages of one connection together.
	maxIncomplete = 2 * (maxMessageSize + maxChunk)
)

// assembly collects a message that comes in several transfers.
type assembly struct {
	chunks     [][]byte
	size, held int
}

// assemblies takes the memory for a connection's incomplete messages from the node's budget, as they grow.
// It belongs to the reader.
type assemblies struct {
	conn      *connection
	memory    *memory.Holder
	overdrawn bool
	received  atomic.Int64 // bytes, ever
}

// overdraft lets one connection at a time go beyond the budget. Nobody knows how large an incomplete message will
// become, so all may hold memory and need more. The one with the overdraft can finish, and that frees memory for the next.
type overdraft struct {
	turn   chan struct{}
	holder atomic.Pointer[assemblies]
}

// add copies a transfer's payload. It may wait for memory.
func (all *assemblies) add(a *assembly, payload []byte) error {
	if a.size+len(payload) > maxMessageSize {
		return frame.Errorf(frame.MessageSizeExceeded, "a message may have %d bytes", maxMessageSize)
	}
	all.received.Add(int64(len(payload)))
	for len(payload) > 0 {
		last := len(a.chunks) - 1
		if last < 0 || len(a.chunks[last]) == cap(a.chunks[last]) {
			size := max(len(payload), min(a.size, maxChunk))
			if err := all.acquire(size); err != nil {
				return err
			}
			a.chunks, a.held, last = append(a.chunks, make([]byte, 0, size)), a.held+size, last+1
		}
		n := min(len(payload), cap(a.chunks[last])-len(a.chunks[last]))
		a.chunks[last], a.size, payload = append(a.chunks[last], payload[:n]...), a.size+n, payload[n:]
	}
	return nil
}

// join returns the whole message, in the memory of a send. The caller then discards the assembly.
func (all *assemblies) join(a *assembly, to message.Destination) ([]byte, error) {
	if err := all.conn.out.Reserve(to, a.size); err != nil {
		return nil, err
	}
	return slices.Concat(a.chunks...), nil
}

func (all *assemblies) acquire(size int) error {
	if all.memory.Held()+size > maxIncomplete {
		return frame.Errorf(frame.ResourceLimitExceeded, "the incomplete messages of a connection may have %d MiB together", maxIncomplete>>20)
	}
	if all.memory.TryAcquire(size) {
		return nil
	}
	if got, err := all.await(size); got || err != nil {
		return err
	}
	all.memory.Force(size)
	return nil
}

// await waits until it has got the memory, or else has the overdraft. Meanwhile it closes a connection that keeps the overdraft and does not use it.
func (all *assemblies) await(size int) (got bool, _ error) {
	c, o := all.conn, &all.conn.server.overdraft
	check := time.NewTicker(c.server.config.stallTimeout)
	defer check.Stop()
	watched, before := o.progress()
	for !all.overdrawn {
		freed := c.server.config.Broker.Memory().Freed()
		if all.memory.TryAcquire(size) {
			return true, nil
		}
		select {
		case <-freed:
		case o.turn <- struct{}{}:
			all.overdrawn = true
			o.holder.Store(all)
		case <-check.C:
			c.out.Heartbeat(frame.Heartbeat) // only a write finds out that our own client has gone
			holder, received := o.progress()
			if holder != nil && holder == watched && received-before < maxChunk {
				holder.conn.out.dismiss(frame.Errorf(frame.ConnectionForced, "a large message has made no progress, and others wait for its memory"), 0)
			}
			watched, before = holder, received
		case <-c.ctx.Done():
			return false, conn.ErrClosing
		}
	}
	return false, nil
}

func (o *overdraft) progress() (holder *assemblies, received int64) {
	if holder = o.holder.Load(); holder != nil {
		received = holder.received.Load()
	}
	return holder, received
}

// discard releases an assembly, which may be nil.
func (all *assemblies) discard(a *assembly) {
	if a != nil {
		all.release(a.held)
	}
}

func (all *assemblies) end() { all.release(all.memory.Held()) }

func (all *assemblies) release(size int) {
	server := all.conn.server
	all.memory.Release(size)
	if all.overdrawn && (all.memory.Held() == 0 || !server.config.Broker.Memory().Over(memory.Transfers)) {
		all.overdrawn = false
		server.overdraft.holder.Store(nil)
		<-server.overdraft.turn
	}
}
