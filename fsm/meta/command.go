package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// An encoded command is its version, its kind, and the fields of that kind.
const commandVersion = 1

const (
	kindFound = iota + 1
	kindAmend
	kindCreateDestination
)

// Command is a change to the State. Every command is idempotent, so one whose
// outcome is unknown may be proposed again.
type Command interface {
	// Encode returns the command as a log entry.
	Encode() []byte
	apply(*State)
}

// Found records the cluster's founding. Only the first one has an effect.
type Found struct{ Founding Founding }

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

// CreateDestination puts a new destination in Partition or, if that is zero, in
// the one of the pool that has the fewest. A topic can be only in the founding
// pool. It has no effect once Limit destinations exist. The limit travels in the
// command so that replicas of different releases agree on the outcome.
type CreateDestination struct {
	Destination message.Destination
	Limit       uint32
	Partition   uint32
}

// Encode implements Command.
func (c Found) Encode() []byte { return c.Founding.Append([]byte{commandVersion, kindFound}) }

// Encode implements Command.
func (c Amend) Encode() []byte {
	dst := codec.AppendUint([]byte{commandVersion, kindAmend}, c.Basis)
	dst = appendList(appendList(dst, c.Members, AppendMember), c.Groups, appendGroup)
	return codec.AppendBool(appendList(dst, c.Remove, codec.AppendString), c.TogglePause)
}

// Encode implements Command.
func (c CreateDestination) Encode() []byte {
	dst := AppendDestination([]byte{commandVersion, kindCreateDestination}, c.Destination)
	return codec.AppendUint(codec.AppendUint(dst, uint64(c.Limit)), uint64(c.Partition))
}

// Decode reads a log entry. The result does not alias data.
func Decode(data []byte) (Command, error) {
	r := codec.NewReader(data)
	if version := r.Byte(); version != commandVersion {
		r.Fail(fmt.Sprintf("unknown version %d", version))
	}
	var c Command
	switch kind := r.Byte(); kind {
	case kindFound:
		c = Found{ReadFounding(r)}
	case kindAmend:
		c = Amend{
			Basis: r.Uint(), Members: readList(r, ReadMember), Groups: readList(r, readGroup),
			Remove: readList(r, (*codec.Reader).Text), TogglePause: r.Bool(),
		}
	case kindCreateDestination:
		c = CreateDestination{Destination: ReadDestination(r), Limit: r.Uint32(), Partition: r.Uint32()}
	default:
		r.Fail(fmt.Sprintf("unknown kind %d", kind))
	}
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("metadata command: %w", err)
	}
	return c, nil
}

// AppendDestination appends the encoding of d.
func AppendDestination(dst []byte, d message.Destination) []byte {
	return codec.AppendString(append(dst, byte(d.Kind)), d.Name)
}

// ReadDestination reads what AppendDestination wrote. It does not judge the
// name: a committed entry must decode whatever rules later releases have.
func ReadDestination(r *codec.Reader) message.Destination {
	d := message.Destination{Kind: message.DestinationKind(r.Byte()), Name: r.Text()}
	if d.Kind != message.Queue && d.Kind != message.Topic {
		r.Fail("unknown kind of destination")
	}
	return d
}
