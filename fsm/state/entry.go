package state

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Operation codes are stored on disk: never renumber them.
const (
	opCommands      = 1
	opOpenSession   = 2
	opExpireSession = 3
	opDeliver       = 4
	opCleanup       = 5
	opForwarded     = 6
	opOperate       = 7
)

// Entry builds the data of one Raft entry: a version byte, the leader's time, and operations up to its end.
type Entry struct{ data []byte }

// NewEntry starts an entry of the latest version at a time, in epoch milliseconds. size is the expected length.
func NewEntry(now int64, size int) *Entry { return NewVersionedEntry(format.Latest, now, size) }

// NewVersionedEntry is NewEntry for a leader, which writes the cluster's version.
func NewVersionedEntry(version format.Version, now int64, size int) *Entry {
	return &Entry{data: codec.AppendInt(append(make([]byte, 0, size), byte(version)), now)}
}

// Bytes returns the entry so far.
func (e *Entry) Bytes() []byte { return e.data }

// Commands adds encoded commands of one session, numbered from first.
// The node has the results up to confirmed, so they need not be kept.
func (e *Entry) Commands(id SessionID, first, confirmed uint64, commands [][]byte) {
	e.data = codec.AppendWord(append(e.data, opCommands), uint64(id))
	e.data = codec.AppendUint(codec.AppendUint(e.data, first), confirmed)
	e.data = codec.AppendList(e.data, commands, codec.AppendBytes)
}

// OpenSession starts a session for a node and ends that node's earlier one.
func (e *Entry) OpenSession(id SessionID, node string) {
	e.data = codec.AppendString(codec.AppendWord(append(e.data, opOpenSession), uint64(id)), node)
}

// ExpireSession ends a session whose lease has lapsed.
func (e *Entry) ExpireSession(id SessionID) {
	e.data = codec.AppendWord(append(e.data, opExpireSession), uint64(id))
}

// Deliver hands out a queue's ready messages, as far as the grants and the messages go.
func (e *Entry) Deliver(id QueueID, grants []Grant) {
	e.data = codec.AppendList(codec.AppendUint(append(e.data, opDeliver), uint64(id)), grants, appendGrant)
}

// Cleanup has the state forget what it remembers for a limited time. Leaders propose one every CleanupMillis.
func (e *Entry) Cleanup() { e.data = append(e.data, opCleanup) }

// Forwarded drops an outbox's entries up to a position, because their target has committed them.
func (e *Entry) Forwarded(route Route, position uint64) {
	e.data = codec.Append(append(e.data, opForwarded), route.code, &position)
}

// Operate adds an operation that the leader proposes itself. The observer gets its result under the token.
func (e *Entry) Operate(token uint64, o Operation) {
	e.data = codec.AppendBytes(codec.AppendWord(append(e.data, opOperate), token), AppendCommand(nil, 0, o))
}

// Apply applies the Raft entry at index. An error means that a newer release
// wrote the entry, or that it is damaged: this replica can no longer follow its
// peers and must stop. What a client sent never causes one.
func (s *State) Apply(index uint64, data []byte) error {
	r := codec.NewReader(data)
	version := r.ReadVersion()
	if err := r.Err(); err != nil {
		return fmt.Errorf("entry %d: %w", index, err)
	}
	s.env.version = version
	defer func() { s.decoder = Decoder{} }() // so that the entry can be freed
	s.env.spent, s.Bodies.cold, s.Bodies.unread = effort{}, s.Bodies.cold[:0], s.Bodies.unread[:0]
	s.advance(r.Int())
	for r.Len() > 0 {
		switch op := r.Byte(); op {
		case opCommands:
			s.applyCommands(index, r)
		case opOpenSession:
			s.Clients.openSession(SessionID(r.Word()), r.Text())
		case opExpireSession:
			s.Clients.endSession(SessionID(r.Word()))
		case opDeliver:
			s.Consumers.deliver(QueueID(r.Uint()), codec.ReadList(r, readGrant))
		case opCleanup:
			s.cleanup()
		case opForwarded:
			var route Route
			r.Fields(route.code)
			s.Outboxes.dropForwarded(route, r.Uint())
		case opOperate:
			s.operate(r)
		default:
			r.Fail(fmt.Sprintf("unknown operation %d", op))
		}
	}
	if err := r.Err(); err != nil {
		return fmt.Errorf("entry %d: %w", index, err)
	}
	return nil
}

func (s *State) applyCommands(index uint64, r *codec.Reader) {
	sess := s.Clients.sessions[SessionID(r.Word())]
	sequence, confirmed := r.Uint(), r.Uint()
	if sess != nil {
		sess.confirm(confirmed)
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n, sequence = n-1, sequence+1 {
		data := r.Bytes()
		handle, command := s.decodeCommitted(r, data)
		// Anything but the next is a repeat, or follows a lost one; the node sends it again.
		if command != nil && sess != nil && sequence == sess.applied+1 {
			end := Ref{Index: index, Offset: uint32(r.Offset())}
			result := s.execute(command, invocation{session: sess, handle: handle, conn: sess.connections[handle], end: end})
			sess.record(result)
			s.env.observer.Applied(sess.id, sequence, command, result)
		}
	}
}

func (s *State) operate(r *codec.Reader) {
	token := r.Word()
	_, command := s.decodeCommitted(r, r.Bytes())
	if command == nil {
		return
	}
	result := Result{Status: Malformed}
	if o, ok := command.(Operation); ok {
		result = o.apply(s, invocation{})
	}
	s.env.observer.Operated(token, result)
}

// decodeCommitted returns a nil command, and fails the entry's reader, if data does not decode.
func (s *State) decodeCommitted(entry *codec.Reader, data []byte) (uint64, Command) {
	handle, command, err := s.decoder.Decode(data, s.env.version)
	switch {
	case err == nil:
		return handle, command
	case s.env.version == format.V1 && len(data) > 0 && data[0] > 0 && data[0] <= lastKindOfVersion1:
		// Leaders of version 1 checked only the kind, and their replicas rejected the rest.
		return handle, &Reject{}
	}
	entry.Fail(fmt.Sprintf("a command cannot be read (%v)", err))
	return 0, nil
}

func (s *State) execute(command Command, call invocation) Result {
	if call.conn == nil {
		switch command.(type) {
		case *Connect, *Reject:
		default:
			return Result{Status: Fenced}
		}
	} else if call.conn.postponed {
		if _, resumes := command.(*Resume); !resumes {
			return Result{Status: Postponed}
		}
	}
	return command.apply(s, call)
}
