package state

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
)

// An entry is a version byte, the leader's time, and operations up to its end.
const entryVersion = 1

// Operation codes are stored on disk: never renumber them.
const (
	opCommands      = 1
	opOpenSession   = 2
	opExpireSession = 3
	opDeliver       = 4
	opSweep         = 5
	opTransferred   = 6
	opOperate       = 7
)

// Entry builds the data of one Raft entry.
type Entry struct{ data []byte }

// NewEntry starts an entry at the given time, in epoch milliseconds, with room for size bytes.
func NewEntry(now int64, size int) *Entry {
	return &Entry{data: codec.AppendInt(append(make([]byte, 0, size), entryVersion), now)}
}

// Bytes returns the entry so far.
func (e *Entry) Bytes() []byte { return e.data }

// Commands adds encoded commands of one session, numbered from first.
// The node has the results up to confirmed, so they need not be kept.
func (e *Entry) Commands(id SessionID, first, confirmed uint64, commands [][]byte) {
	e.data = codec.AppendWord(append(e.data, opCommands), uint64(id))
	e.data = codec.AppendUint(codec.AppendUint(e.data, first), confirmed)
	e.data = codec.AppendCount(e.data, len(commands))
	for _, command := range commands {
		e.data = codec.AppendBytes(e.data, command)
	}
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
	e.data = codec.AppendCount(codec.AppendUint(append(e.data, opDeliver), uint64(id)), len(grants))
	for _, g := range grants {
		e.data = g.append(e.data)
	}
}

// Sweep ages what is remembered for a limited time. Leaders propose one every SweepMillis.
func (e *Entry) Sweep() { e.data = append(e.data, opSweep) }

// Transferred drops a route's letters up to a position, which their target has committed.
func (e *Entry) Transferred(route Route, position uint64) {
	e.data = codec.AppendUint(route.append(append(e.data, opTransferred)), position)
}

// Operate adds an operation of the leader's own. The observer hears its result under the token.
func (e *Entry) Operate(token uint64, o Operation) {
	e.data = codec.AppendBytes(codec.AppendWord(append(e.data, opOperate), token), AppendCommand(nil, 0, o))
}

// Apply applies the Raft entry at index. An error means that a newer release
// wrote the entry, or that it is damaged: this replica can no longer follow its
// peers and must stop. What a client sent never causes one.
func (s *State) Apply(index uint64, data []byte) error {
	r := codec.NewReader(data)
	if version := r.Byte(); version != entryVersion {
		return fmt.Errorf("entry %d has version %d, and this release reads %d", index, version, entryVersion)
	}
	defer func() { s.send = Send{} }() // it would pin the entry
	s.spent, s.cold, s.unread = effort{}, s.cold[:0], s.unread[:0]
	s.advance(r.Int())
	for r.Len() > 0 {
		switch op := r.Byte(); op {
		case opCommands:
			s.applyCommands(index, r)
		case opOpenSession:
			s.openSession(SessionID(r.Word()), r.Text())
		case opExpireSession:
			s.endSession(SessionID(r.Word()))
		case opDeliver:
			s.deliver(QueueID(r.Uint()), codec.ReadList(r, readGrant))
		case opSweep:
			s.sweep()
		case opTransferred:
			s.dropTransferred(readRoute(r), r.Uint())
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
	sess := s.sessions[SessionID(r.Word())]
	sequence, confirmed := r.Uint(), r.Uint()
	if sess != nil {
		sess.confirm(confirmed)
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n, sequence = n-1, sequence+1 {
		data := r.Bytes()
		if len(data) == 0 || !Known(data[0]) {
			r.Fail("unknown command")
			return
		}
		// Anything but the next is a repeat, or follows a lost one; the node sends it again.
		if sess != nil && sequence == sess.applied+1 {
			result := s.execute(sess, data, Ref{Index: index, Offset: uint32(r.Offset())})
			sess.record(result)
			s.observer.Applied(sess.id, sequence, result)
		}
	}
}

func (s *State) operate(r *codec.Reader) {
	token, data := r.Word(), r.Bytes()
	if len(data) == 0 || !Known(data[0]) {
		r.Fail("unknown operation")
		return
	}
	result := Result{Status: Malformed}
	_, command, err := DecodeCommand(data)
	if o, ok := command.(Operation); ok && err == nil {
		result = o.apply(s, invocation{})
	}
	s.observer.Operated(token, result)
}

// decode is DecodeCommand, but a Send, which is most of what there is, is valid only until the next call.
func (s *State) decode(data []byte) (handle uint64, c Command, err error) {
	if data[0] != kindSend {
		return DecodeCommand(data)
	}
	r := codec.NewReader(data[1:])
	likely := s.send.Destination.Name
	s.send = Send{}
	handle, s.send.Destination.Name = r.Uint(), likely
	s.send.read(r)
	return handle, &s.send, r.Finish()
}

// execute runs one encoded command, whose bytes stop at end.
func (s *State) execute(sess *session, data []byte, end Ref) Result {
	handle, command, err := s.decode(data)
	call := invocation{session: sess, handle: handle, conn: sess.connections[handle], end: end}
	if err != nil {
		// Were the connection to go on, a transaction could commit without this
		// command, and the next message could inherit its chunks.
		if call.conn != nil {
			s.disconnect(call.conn)
		}
		return Result{Status: Malformed}
	}
	if _, connects := command.(*Connect); !connects && call.conn == nil {
		return Result{Status: Fenced}
	}
	return command.apply(s, call)
}
