package state

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Command is a request of one client connection. On the wire and on disk it is
// a kind byte, the connection's handle in its partition session, and its fields.
type Command interface {
	kind() byte
	// code lists the fields for both encoding and decoding. For a frequentCommand it only decodes.
	code(f *codec.Coder)
	apply(s *State, call invocation) Result
}

// frequentCommand is a command that every message needs: Send, Chunk and Settle. It has an encoder that does not allocate.
type frequentCommand interface{ append(dst []byte) []byte }

// invocation says who runs a command and where its bytes end in the log.
type invocation struct {
	session *session
	handle  uint64
	conn    *connection
	end     Ref
}

// tail locates the last n bytes of the command.
func (call invocation) tail(n int) Ref {
	return Ref{Index: call.end.Index, Offset: call.end.Offset - uint32(n), Length: uint32(n)}
}

// Command kinds are stored on disk: only ever add to the end.
const (
	kindConnect byte = iota + 1
	kindDisconnect
	kindSend
	kindChunk
	kindConsume
	kindSubscribe
	kindCloseConsumer
	kindSettle
	kindLateAck
	kindUnsubscribe
	kindCreateTemporary
	kindDestroyTemporary
	kindProbe
	kindClaim
	kindRelease
	kindCommit
	kindPrepare
	kindDecide
	kindFinish
	kindForget
	kindResolve
	kindVerify
	kindEnlist
	kindConclude
	kindListPrepared
	kindCheckCapacity
	kindConfigure
	kindDelete
	kindRemove
	kindReset
	kindLookUp
	kindRetarget
	kindSeal
	kindReject
	kindDemote
	kindCountDropped
	kindDecideSend
	kindLookUpSends
	kindCancelJob
	kindWithdraw
	kindReassign
	kindEnd
)

// commandKinds makes an empty command of each kind.
var commandKinds = byKind(
	empty[Connect], empty[Disconnect], empty[Reject], empty[Claim], empty[Release],
	empty[Send], empty[Chunk], empty[CheckCapacity], empty[CountDropped], empty[LookUpSends],
	empty[Consume], empty[CloseConsumer], empty[Demote], empty[Settle], empty[LateAck],
	empty[Subscribe], empty[Unsubscribe], empty[LookUp], empty[Reassign],
	empty[CreateTemporary], empty[DestroyTemporary], empty[Probe],
	empty[Commit], empty[Verify], empty[Prepare], empty[Decide], empty[DecideSend], empty[Finish], empty[Forget], empty[Resolve],
	empty[Enlist], empty[Conclude], empty[ListPrepared],
	empty[Configure], empty[Delete], empty[Reset], empty[Remove], empty[CancelJob],
	empty[Retarget], empty[Seal], empty[Withdraw],
)

func empty[T any]() Command { return any(new(T)).(Command) }

func byKind(makers ...func() Command) (table [kindEnd]func() Command) {
	for _, maker := range makers {
		table[maker().kind()] = maker
	}
	return table
}

// Operation is a command that needs no connection, so that a leader can propose it itself.
type Operation interface {
	Command
	operation()
}

// Target is the destination that a command is about.
type Target struct{ Destination message.Destination }

func (c *Target) code(f *codec.Coder) { f.Fields(c.Destination.Code) }

// AppendCommand appends the encoding of a connection's command.
func AppendCommand(dst []byte, handle uint64, c Command) []byte {
	dst = codec.AppendUint(append(dst, c.kind()), handle)
	if frequent, ok := c.(frequentCommand); ok {
		return frequent.append(dst)
	}
	return codec.Append(dst, c.code)
}

// DecodeCommand reverses AppendCommand. The command may alias data.
func DecodeCommand(data []byte) (handle uint64, c Command, err error) {
	return new(Decoder).Decode(data, format.Latest)
}

// Decoder decodes commands. It allocates nothing for a Send to the same destination as the one before.
type Decoder struct {
	send   Send
	reader codec.Reader
	coder  codec.Coder
}

// Decode reverses AppendCommand, for an entry of some version. The command may
// alias data, and a Send is valid only until the next call.
func (d *Decoder) Decode(data []byte, version format.Version) (handle uint64, c Command, err error) {
	r := codec.NewReader(data)
	r.SetVersion(version)
	switch kind := r.Byte(); {
	case kind == kindSend:
		likely := d.send.Destination.Name
		d.send = Send{}
		handle, d.send.Destination.Name = r.Uint(), likely
		d.send.read(r)
		return handle, &d.send, r.Finish()
	case kind >= kindConnect && kind < kindEnd:
		handle, c = r.Uint(), commandKinds[kind]()
		d.reader, d.coder.In = *r, &d.reader // r itself would move to the heap, for sends too
		c.code(&d.coder)
		return handle, c, d.reader.Finish()
	default:
		return 0, nil, fmt.Errorf("%w: unknown command %d", codec.ErrMalformed, kind)
	}
}

// Sanitize returns what a leader may propose for a node's command. That is the command itself if it decodes under the
// cluster's version. Any other would stop every replica, so a Reject replaces it, and the error says why.
func (d *Decoder) Sanitize(command []byte, version format.Version) ([]byte, error) {
	_, _, err := d.Decode(command, version)
	d.send.Data, d.reader = nil, codec.Reader{} // so that the command can be freed
	if err == nil {
		return command, nil
	}
	r := codec.NewReader(command)
	kind, handle := r.Byte(), r.Uint()
	return AppendCommand(nil, handle, &Reject{}), fmt.Errorf("command of kind %d: %w", kind, err)
}

// Reject stands in the log for a command that the leader could not decode, so
// that the session's numbering has no gap. Its result is Malformed.
type Reject struct{}

func (*Reject) kind() byte          { return kindReject }
func (*Reject) code(f *codec.Coder) { f.Require(format.V2) }

// apply ends the connection. If the connection went on, a transaction could commit without the rejected command, and
// the next message could get the chunks of the rejected one.
func (*Reject) apply(s *State, call invocation) Result {
	if call.conn != nil {
		s.Clients.disconnect(call.conn)
	}
	return Result{Status: Malformed}
}
