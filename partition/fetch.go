package partition

import (
	"errors"
	"slices"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/storage"
)

// sharedBytes is the size from which a node keeps one copy of a message for all its consumers.
const sharedBytes = 32 << 10

// ErrBodyGone means that a message has left the partition, so all its deliveries have ended.
var ErrBodyGone = storage.ErrBodyGone

// BodyRef names a stored message to a node. It means the same to every replica, for as long as the node's session lasts.
type BodyRef struct {
	First state.Ref
	// Size is that of the stored form. If the body is packed, Unpacked is the size of that form once it is not.
	Size, Unpacked uint32
	// Cold says that reading it should not fill the cache.
	Cold bool
}

// PlainSize returns the size of the message with its body as the producer sent it.
func (b BodyRef) PlainSize() int { return int(max(b.Size, b.Unpacked)) }

// Shared reports whether the node should keep one copy for all its consumers. Any other message comes with its delivery.
func (b BodyRef) Shared() bool { return b.PlainSize() >= sharedBytes }

// large reports whether the message never comes with its delivery.
func (b BodyRef) large() bool { return b.Size > b.First.Length || b.Unpacked > state.ChunkSize }

// ReadPart passes use the part of a stored message that begins at offset. It works on any replica that has applied the
// message's delivery to the session. It fails with ErrBodyGone only on the leader, and elsewhere with ErrNotLeader.
func (p *Partition) ReadPart(session state.SessionID, b BodyRef, offset int, use func(part []byte) error) error {
	m, applied := p.machine, p.group.Status().Applied
	m.mu.Lock()
	_, _, known := m.state.Clients.Progress(session)
	leading, rest := m.leader != nil, m.state.Bodies.PartsAfter(b.First)
	m.mu.Unlock()
	missing := ErrNotLeader
	if leading {
		missing = ErrBodyGone
	}
	// An entry that is not applied may yet be replaced.
	if !known || !leading && applied < b.First.Index || b.Size > b.First.Length && rest == nil {
		return missing
	}
	parts := append([]state.Ref{b.First}, rest...)
	at := slices.IndexFunc(parts, func(part state.Ref) bool { offset -= int(part.Length); return offset < 0 })
	if at < 0 || offset != -int(parts[at].Length) {
		return errors.New("no part of the message begins at that offset")
	}
	// The node that asks has acquired memory for the whole message, so waiting for more here could be for ever.
	held := p.config.Memory.Holder(memory.Deliveries)
	held.Force(int(parts[at].Length))
	defer held.Release(int(parts[at].Length))
	data, err := m.bodies.readPart(parts[at])
	if errors.Is(err, storage.ErrBodyGone) {
		return missing
	} else if err != nil {
		return err
	}
	// An entry is kept if the next part is in it too.
	if b.Cold && (at+1 == len(parts) || parts[at+1].Index != parts[at].Index) {
		p.config.Store.Evict(parts[at].Index)
	}
	return use(data)
}
