package meta

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Command is a change to the State. Every command is idempotent, so one whose
// outcome is unknown may be proposed again.
type Command interface {
	// apply leaves the state as it was if it returns an error.
	apply(*State) error
}

// commandTypes has every command under its kind. Kinds are stored: only ever add to the end.
var commandTypes = []commandType{
	1:  typeOf((*RecordBootstrap).code, format.V1),
	2:  typeOf((*Amend).code, format.V1),
	3:  typeOf((*CreateDestination).code, format.V1),
	4:  typeOf((*Configure).code, format.V1),
	5:  typeOf((*Delete).code, format.V1),
	6:  typeOf((*Conclude).code, format.V1),
	7:  typeOf((*PutUser).code, format.V1),
	8:  typeOf((*PutProvider).code, format.V1),
	9:  typeOf((*PutVariable).code, format.V1),
	10: typeOf((*SetAutoCreate).code, format.V1),
	11: typeOf((*Declare).code, format.V2),
	12: typeOf((*RevokeToken).code, format.V2),
	13: typeOf((*ForgetBridge).code, format.V2),
}

type commandType struct {
	zero  Command
	since format.Version // that introduced it
	// code writes the fields of c. Given zero, it reads them and returns the command.
	code func(c Command, f *codec.Coder) Command
}

func typeOf[T Command](code func(*T, *codec.Coder), since format.Version) commandType {
	return commandType{zero: *new(T), since: since, code: func(c Command, f *codec.Coder) Command {
		fields := c.(T)
		code(&fields, f)
		return fields
	}}
}

// Encode returns a command as a log entry: the version that it needs, its kind, and its fields.
func Encode(c Command) []byte {
	if old, ok := c.(version1); ok {
		c = old.Command
	}
	kind := slices.IndexFunc(commandTypes, func(t commandType) bool { return reflect.TypeOf(t.zero) == reflect.TypeOf(c) })
	f := codec.Coder{Out: []byte{byte(max(commandTypes[kind].since, format.V2)), byte(kind)}}
	commandTypes[kind].code(c, &f)
	return f.Out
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

func (c *RecordBootstrap) code(f *codec.Coder) { c.Bootstrap.Code(f) }

func (c *Amend) code(f *codec.Coder) {
	f.Fields(&c.Basis, codec.List(&c.Members, (*Member).code), codec.List(&c.Groups, (*Group).code), &c.Remove, &c.TogglePause)
}

func (c *CreateDestination) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Limit) }

func (c *Configure) code(f *codec.Coder) {
	f.Fields(c.Destination.Code, c.Set.Code, &c.Unset, &c.Replace, c.Mode.code, &c.Limit)
}

func (c *Delete) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Created, &c.IfEmpty) }

func (c *Conclude) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Version, &c.Released) }

func (c *PutUser) code(f *codec.Coder) { f.Fields(c.Mode.code, c.User.code, &c.Basis) }

func (c *PutProvider) code(f *codec.Coder) { f.Fields(c.Mode.code, c.Provider.code) }

func (c *PutVariable) code(f *codec.Coder) { f.Fields(c.Mode.code, c.Variable.code) }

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

// Decode reads a log entry. The result does not alias data.
func Decode(data []byte) (Command, error) {
	r := codec.NewReader(data)
	r.ReadVersion()
	var c Command
	if kind := int(r.Byte()); kind > 0 && kind < len(commandTypes) {
		t := commandTypes[kind]
		r.Require(t.since)
		c = t.code(t.zero, &codec.Coder{In: r})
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
