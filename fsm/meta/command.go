package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// An encoded command is the version that it needs, its kind, and the fields of that kind.
const commandVersion = byte(format.V2)

const (
	kindFound = iota + 1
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

// RecordBootstrap records the cluster's founding. Only the first one has an effect.
type RecordBootstrap struct{ Founding Bootstrap }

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
	return c.Founding.Append([]byte{commandVersion, kindFound})
}

// Encode implements Command.
func (c Amend) Encode() []byte {
	dst := codec.AppendUint([]byte{commandVersion, kindAmend}, c.Basis)
	dst = codec.AppendList(codec.AppendList(dst, c.Members, AppendMember), c.Groups, appendGroup)
	return codec.AppendBool(codec.AppendList(dst, c.Remove, codec.AppendString), c.TogglePause)
}

// Encode implements Command.
func (c CreateDestination) Encode() []byte {
	dst := c.Destination.Append([]byte{commandVersion, kindCreateDestination})
	return codec.AppendUint(dst, uint64(c.Limit))
}

// Encode implements Command.
func (c Configure) Encode() []byte {
	dst := c.Set.Append(c.Destination.Append([]byte{commandVersion, kindConfigure}))
	dst = codec.AppendBool(codec.AppendList(dst, c.Unset, codec.AppendString), c.Replace)
	return codec.AppendUint(append(dst, byte(c.Mode)), uint64(c.Limit))
}

// Encode implements Command.
func (c Delete) Encode() []byte {
	dst := c.Destination.Append([]byte{commandVersion, kindDelete})
	return codec.AppendBool(codec.AppendUint(dst, c.Created), c.IfEmpty)
}

// Encode implements Command.
func (c Conclude) Encode() []byte {
	dst := c.Destination.Append([]byte{commandVersion, kindConclude})
	return codec.AppendBool(codec.AppendUint(dst, c.Version), c.Released)
}

// Encode implements Command.
func (c PutUser) Encode() []byte {
	return codec.AppendUint(appendUser([]byte{commandVersion, kindPutUser, byte(c.Mode)}, c.User), c.Basis)
}

// Encode implements Command.
func (c PutProvider) Encode() []byte {
	return appendProvider([]byte{commandVersion, kindPutProvider, byte(c.Mode)}, c.Provider)
}

// Encode implements Command.
func (c PutVariable) Encode() []byte {
	return appendVariable([]byte{commandVersion, kindPutVariable, byte(c.Mode)}, c.Variable)
}

// Encode implements Command.
func (c SetAutoCreate) Encode() []byte {
	return codec.AppendBool([]byte{commandVersion, kindSetAutoCreate, byte(c.Mode)}, c.On)
}

func readMode(r *codec.Reader) Mode {
	mode := Mode(r.Byte())
	if mode > Remove {
		r.Fail("unknown mode")
	}
	return mode
}

// DecodeUnder is Decode for a leader. It also refuses a command that some member could not read.
func DecodeUnder(data []byte, cluster format.Version) (Command, error) {
	if len(data) > 0 && format.Version(data[0]) > cluster {
		return nil, refuse("this needs cluster version %d, and the cluster has version %d: upgrade every node first", data[0], cluster)
	}
	return Decode(data)
}

// Decode reads a log entry. The result does not alias data.
func Decode(data []byte) (Command, error) {
	r := codec.NewReader(data)
	r.ReadVersion()
	var c Command
	switch kind := r.Byte(); kind {
	case kindFound:
		c = RecordBootstrap{ReadBootstrap(r)}
	case kindAmend:
		c = Amend{
			Basis: r.Uint(), Members: codec.ReadList(r, ReadMember), Groups: codec.ReadList(r, readGroup),
			Remove: codec.ReadList(r, (*codec.Reader).Text), TogglePause: r.Bool(),
		}
	case kindCreateDestination:
		c = CreateDestination{Destination: message.ReadDestination(r), Limit: r.Uint32()}
	case kindConfigure:
		c = Configure{
			Destination: message.ReadDestination(r), Set: settings.ReadValues(r), Unset: codec.ReadList(r, (*codec.Reader).Text),
			Replace: r.Bool(), Mode: readMode(r), Limit: r.Uint32(),
		}
	case kindDelete:
		c = Delete{Destination: message.ReadDestination(r), Created: r.Uint(), IfEmpty: r.Bool()}
	case kindConclude:
		c = Conclude{Destination: message.ReadDestination(r), Version: r.Uint(), Released: r.Bool()}
	case kindPutUser:
		c = PutUser{Mode: readMode(r), User: readUser(r), Basis: r.Uint()}
	case kindPutProvider:
		c = PutProvider{Mode: readMode(r), Provider: readProvider(r)}
	case kindPutVariable:
		c = PutVariable{Mode: readMode(r), Variable: readVariable(r)}
	case kindSetAutoCreate:
		c = SetAutoCreate{Mode: readMode(r), On: r.Bool()}
	case kindDeclare:
		r.Require(format.V2)
		c = Declare{Subjects: codec.ReadList(r, (*codec.Reader).Text)}
	case kindRevokeToken:
		r.Require(format.V2)
		c = RevokeToken{User: r.Text(), Token: readToken(r), Now: r.Int()}
	case kindForgetBridge:
		r.Require(format.V2)
		c = ForgetBridge{ID: r.Text(), Removed: r.Uint()}
	default:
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
