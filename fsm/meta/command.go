package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// An encoded command is the version that it needs, its kind, and the fields of that kind.
const commandVersion = byte(format.V2)

const (
	kindBootstrap = iota + 1
	kindAmend
	kindCreateDestination
	kindConfigure
	kindDelete
	kindConclude
	kindPutUser
	kindPutProvider
	kindPutVariable
	kindSetAutoCreate
	kindDeclare
	kindRevokeToken
	kindForgetBridge
)

// Command is a change to the State. Every command is idempotent, so one whose
// outcome is unknown may be proposed again.
type Command interface {
	// Encode returns the command as a log entry.
	Encode() []byte
	// apply leaves the state as it was if it returns an error.
	apply(*State) error
}

// RecordBootstrap records how the cluster began. Only the first one has an effect.
type RecordBootstrap struct{ Bootstrap Bootstrap }

// Amend changes the layout. It has no effect unless Basis is the layout's
// Version, so it is always applied to the layout on which it was decided.
type Amend struct {
	Basis       uint64
	Members     []Member // added or replaced
	Groups      []Group  // replaced, or added under the next ID
	Remove      []string // members, provided that they hold no replica
	TogglePause bool
}

// Empty reports whether the amendment would change nothing.
func (c Amend) Empty() bool {
	return len(c.Members)+len(c.Groups)+len(c.Remove) == 0 && !c.TogglePause
}

// Encode implements Command.
func (c RecordBootstrap) Encode() []byte {
	return codec.Append([]byte{commandVersion, kindBootstrap}, c.code)
}
func (c *RecordBootstrap) code(f *codec.Coder) { f.Fields(c.Bootstrap.code) }

// Encode implements Command.
func (c Amend) Encode() []byte { return codec.Append([]byte{commandVersion, kindAmend}, c.code) }
func (c *Amend) code(f *codec.Coder) {
	f.Fields(&c.Basis, codec.List(&c.Members, (*Member).code), codec.List(&c.Groups, (*Group).code), &c.Remove, &c.TogglePause)
}

// Encode implements Command.
func (c CreateDestination) Encode() []byte {
	return codec.Append([]byte{commandVersion, kindCreateDestination}, c.code)
}
func (c *CreateDestination) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Limit) }

// Encode implements Command.
func (c Configure) Encode() []byte {
	return codec.Append([]byte{commandVersion, kindConfigure}, c.code)
}
func (c *Configure) code(f *codec.Coder) {
	f.Fields(c.Destination.Code, c.Set.Code, &c.Unset, &c.Replace, c.Mode.code, &c.Limit)
}

// Encode implements Command.
func (c Delete) Encode() []byte       { return codec.Append([]byte{commandVersion, kindDelete}, c.code) }
func (c *Delete) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Created, &c.IfEmpty) }

// Encode implements Command.
func (c Conclude) Encode() []byte       { return codec.Append([]byte{commandVersion, kindConclude}, c.code) }
func (c *Conclude) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Version, &c.Released) }

// Encode implements Command.
func (c PutUser) Encode() []byte       { return codec.Append([]byte{commandVersion, kindPutUser}, c.code) }
func (c *PutUser) code(f *codec.Coder) { f.Fields(c.Mode.code, c.User.code, &c.Basis) }

// Encode implements Command.
func (c PutProvider) Encode() []byte {
	return codec.Append([]byte{commandVersion, kindPutProvider}, c.code)
}
func (c *PutProvider) code(f *codec.Coder) { f.Fields(c.Mode.code, c.Provider.code) }

// Encode implements Command.
func (c PutVariable) Encode() []byte {
	return codec.Append([]byte{commandVersion, kindPutVariable}, c.code)
}
func (c *PutVariable) code(f *codec.Coder) { f.Fields(c.Mode.code, c.Variable.code) }

// Encode implements Command.
func (c SetAutoCreate) Encode() []byte {
	return codec.Append([]byte{commandVersion, kindSetAutoCreate}, c.code)
}
func (c *SetAutoCreate) code(f *codec.Coder) { f.Fields(c.Mode.code, &c.On) }

func (m *Mode) code(f *codec.Coder) {
	f.Fields(codec.Byte(m))
	f.Check(*m <= Remove, "unknown mode")
}

// DecodeUnder is Decode for a leader. It also refuses a command that some member could not read.
func DecodeUnder(data []byte, cluster format.Version) (Command, error) {
	if len(data) > 0 && format.Version(data[0]) > cluster {
		return nil, refuse("this needs cluster version %d, and the cluster has version %d: upgrade every node first", data[0], cluster)
	}
	return Decode(data)
}

var decoders = map[byte]func(*codec.Reader) Command{
	kindBootstrap: decode[RecordBootstrap], kindAmend: decode[Amend],
	kindCreateDestination: decode[CreateDestination], kindConfigure: decode[Configure],
	kindDelete: decode[Delete], kindConclude: decode[Conclude],
	kindPutUser: decode[PutUser], kindPutProvider: decode[PutProvider], kindPutVariable: decode[PutVariable],
	kindSetAutoCreate: decode[SetAutoCreate], kindDeclare: decode[Declare],
	kindRevokeToken: decode[RevokeToken], kindForgetBridge: decode[ForgetBridge],
}

func decode[T Command](r *codec.Reader) Command {
	var c T
	r.Fields(any(&c).(interface{ code(*codec.Coder) }).code)
	return c
}

// Decode reads a log entry. The result does not alias data.
func Decode(data []byte) (Command, error) {
	r := codec.NewReader(data)
	r.ReadVersion()
	var c Command
	if kind := r.Byte(); decoders[kind] != nil {
		c = decoders[kind](r)
	} else {
		r.Fail(fmt.Sprintf("unknown kind %d", kind))
	}
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("metadata command: %w", err)
	}
	if r.Version() == format.V1 {
		c = version1{c}
	}
	return c, nil
}

// version1 is a command from a log of that version. It leaves alone the state that later versions added.
type version1 struct{ Command }

func (c version1) apply(s *State) error {
	s.version1 = true
	defer func() { s.version1 = false }()
	return s.apply(c.Command)
}
