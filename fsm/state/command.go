package state

import (
	"fmt"
	"reflect"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Command is a request of one client connection. On the wire and on disk it is
// a kind byte, the connection's handle in its partition session, and its fields.
type Command interface {
	// code lists the fields for both encoding and decoding. For a frequentCommand it only decodes.
	code(f *codec.Coder)
	apply(s *State, call invocation) Result
}

// frequentCommand is a command that every message needs: Send, Chunk and Settle. It is encoded without a look-up
// in kinds and without allocating.
type frequentCommand interface {
	kind() byte
	append(dst []byte) []byte
}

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

// commandTypes has every command under its kind. Kinds are stored on disk: only ever add to the end.
var commandTypes = [...]func() Command{
	1:                  empty[Connect],
	2:                  empty[Disconnect],
	kindSend:           empty[Send],
	kindChunk:          empty[Chunk],
	kindConsume:        empty[Consume],
	kindSubscribe:      empty[Subscribe],
	kindCloseConsumer:  empty[CloseConsumer],
	kindSettle:         empty[Settle],
	9:                  empty[LateAck],
	10:                 empty[Unsubscribe],
	11:                 empty[CreateTemporary],
	12:                 empty[DestroyTemporary],
	13:                 empty[Probe],
	14:                 empty[Claim],
	15:                 empty[Release],
	kindCommit:         empty[Commit],
	17:                 empty[Prepare],
	kindDecide:         empty[Decide],
	kindFinish:         empty[Finish],
	20:                 empty[Forget],
	21:                 empty[Resolve],
	22:                 empty[Verify],
	23:                 empty[Enlist],
	24:                 empty[Conclude],
	25:                 empty[ListPrepared],
	26:                 empty[CheckCapacity],
	27:                 empty[Configure],
	28:                 empty[Delete],
	29:                 empty[Remove],
	30:                 empty[Reset],
	31:                 empty[LookUp],
	32:                 empty[Retarget],
	33:                 empty[Seal],
	34:                 empty[Reject],
	35:                 empty[Demote],
	36:                 empty[CountDropped],
	kindDecideSend:     empty[DecideSend],
	38:                 empty[LookUpSends],
	39:                 empty[CancelJob],
	40:                 empty[Withdraw],
	41:                 empty[Reassign],
	kindAddressedChunk: empty[AddressedChunk],
	43:                 empty[Refuse],
	44:                 empty[CloseStuck],
	45:                 empty[Postpone],
	kindResume:         empty[Resume],
	47:                 empty[SoleClaim],
	48:                 empty[Fence],
	49:                 empty[Recall],
}

const (
	kindSend, kindChunk, kindSettle                    = 3, 4, 8
	kindConsume, kindSubscribe, kindCloseConsumer      = 5, 6, 7
	kindCommit, kindDecide, kindFinish, kindDecideSend = 16, 18, 19, 37
	kindAddressedChunk, kindResume                     = 42, 46
	lastKindOfVersion1                                 = 33
)

func empty[T any]() Command { return any(new(T)).(Command) }

var kinds = func() map[reflect.Type]byte {
	kinds := map[reflect.Type]byte{}
	for i, empty := range commandTypes[1:] {
		kinds[reflect.TypeOf(empty())] = byte(i + 1)
	}
	return kinds
}()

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
	if frequent, ok := c.(frequentCommand); ok {
		return frequent.append(codec.AppendUint(append(dst, frequent.kind()), handle))
	}
	return codec.Append(codec.AppendUint(append(dst, kinds[reflect.TypeOf(c)]), handle), c.code)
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
	case kind > 0 && int(kind) < len(commandTypes):
		handle, c = r.Uint(), commandTypes[kind]()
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

func (*Reject) code(f *codec.Coder) { f.Require(format.V2) }

// apply ends the connection. If the connection went on, a transaction could commit without the rejected command, and
// the next message could get the chunks of the rejected one.
func (*Reject) apply(s *State, call invocation) Result {
	if call.conn != nil {
		s.Clients.disconnect(call.conn)
	}
	return Result{Status: Malformed}
}
