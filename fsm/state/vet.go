package state

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Decoder decodes commands without allocating for sends, which are most of what there is.
type Decoder struct{ send Send }

// Decode reverses AppendCommand, for an entry of some version. The command may
// alias data, and a Send is valid only until the next call.
func (d *Decoder) Decode(data []byte, version format.Version) (handle uint64, c Command, err error) {
	if len(data) == 0 || data[0] != kindSend {
		return decodeCommand(data, version)
	}
	r := codec.NewReader(data[1:])
	r.SetVersion(version)
	likely := d.send.Destination.Name
	d.send = Send{}
	handle, d.send.Destination.Name = r.Uint(), likely
	d.send.read(r)
	return handle, &d.send, r.Finish()
}

// Sanitize returns what a leader may propose for a node's command. That is the
// command itself if it decodes under the cluster's version. Any other would stop
// every replica, so a Reject takes its place, and the error says why.
func (d *Decoder) Sanitize(command []byte, version format.Version) ([]byte, error) {
	_, _, err := d.Decode(command, version)
	d.send.Data = nil // or it would pin the command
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

func (*Reject) kind() byte               { return kindReject }
func (*Reject) append(dst []byte) []byte { return dst }
func (*Reject) read(r *codec.Reader)     { r.Require(format.V2) }

// apply ends the connection. Were that to go on, a transaction could commit
// without the rejected command, and the next message could inherit its chunks.
func (*Reject) apply(s *State, call invocation) Result {
	if call.conn != nil {
		s.disconnect(call.conn)
	}
	return Result{Status: Malformed}
}
