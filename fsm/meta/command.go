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
	kindAddNode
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

// AddNode records a node, or the new name of a known one.
type AddNode struct{ Node Node }

// CreateDestination gives a new destination the partition that has the fewest.
// It has no effect once Limit destinations exist. The limit travels in the
// command so that replicas of different releases agree on the outcome.
type CreateDestination struct {
	Destination message.Destination
	Limit       uint32
}

// Encode implements Command.
func (c Found) Encode() []byte { return c.Founding.Append([]byte{commandVersion, kindFound}) }

// Encode implements Command.
func (c AddNode) Encode() []byte { return appendNode([]byte{commandVersion, kindAddNode}, c.Node) }

// Encode implements Command.
func (c CreateDestination) Encode() []byte {
	dst := AppendDestination([]byte{commandVersion, kindCreateDestination}, c.Destination)
	return codec.AppendUint(dst, uint64(c.Limit))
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
	case kindAddNode:
		c = AddNode{readNode(r)}
	case kindCreateDestination:
		c = CreateDestination{Destination: ReadDestination(r), Limit: r.Uint32()}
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
