package message

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/codec"
)

const (
	// MaxNameSize bounds a destination's name, in bytes.
	MaxNameSize = 1024
	// TemporaryPrefix begins the name of every temporary destination.
	TemporaryPrefix = "temporary_destination://"
	// SystemPrefix begins the names that belong to the broker.
	SystemPrefix = "mq."
)

// DestinationKind tells queues from topics.
type DestinationKind uint8

// The kinds of destination.
const (
	Queue DestinationKind = 1
	Topic DestinationKind = 2
)

func (k DestinationKind) String() string {
	switch k {
	case Queue:
		return "queue"
	case Topic:
		return "topic"
	}
	return fmt.Sprintf("DestinationKind(%d)", uint8(k))
}

// Destination is a queue or a topic. The zero value means none.
type Destination struct {
	Kind DestinationKind
	Name string
}

// String returns the kind and the name, as in "queue:orders", or "" for none.
func (d Destination) String() string {
	if d == (Destination{}) {
		return ""
	}
	return d.Kind.String() + ":" + d.Name
}

// Compare orders destinations by kind and then by name.
func (d Destination) Compare(other Destination) int {
	return cmp.Or(cmp.Compare(d.Kind, other.Kind), strings.Compare(d.Name, other.Name))
}

// Append appends the encoding of d.
func (d Destination) Append(dst []byte) []byte {
	return codec.AppendString(append(dst, byte(d.Kind)), d.Name)
}

// ReadDestination reverses Destination.Append. It does not validate the name, because
// a committed entry must decode whatever rules later releases have.
func ReadDestination(r *codec.Reader) Destination { return RereadDestination(r, "") }

// Code is Append or ReadDestination.
func (d *Destination) Code(f *codec.Coder) {
	f.Fields(codec.Value(d, Destination.Append, ReadDestination))
}

// RereadDestination is ReadDestination, but allocates nothing if the name is the likely one.
func RereadDestination(r *codec.Reader, likely string) Destination {
	d := Destination{Kind: DestinationKind(r.Byte()), Name: readText(r, true, likely)}
	if d.Kind != Queue && d.Kind != Topic {
		r.Fail("unknown kind of destination")
	}
	return d
}

// Temporary reports whether d lives only as long as the connection that made it.
func (d Destination) Temporary() bool { return strings.HasPrefix(d.Name, TemporaryPrefix) }

// Wildcard reports whether d is a pattern for MatchTopic. A temporary name never
// is: it holds a client ID, which may be any text.
func (d Destination) Wildcard() bool {
	return d.Kind == Topic && strings.ContainsAny(d.Name, "*>") && !d.Temporary()
}

// Validate checks that d's name is printable text, and that a topic's wildcards are in their places.
// A temporary name, and one of the broker's, may be any text.
func (d Destination) Validate() error {
	switch {
	case d.Kind != Queue && d.Kind != Topic:
		return errors.New("a destination must be a queue or a topic")
	case d.Name == "":
		return fmt.Errorf("the %s has no name", d.Kind)
	case len(d.Name) > MaxNameSize:
		return fmt.Errorf("%s name has %d bytes, and the limit is %d", d.Kind, len(d.Name), MaxNameSize)
	case plainName(d.Name):
		return nil
	case !utf8.ValidString(d.Name):
		return fmt.Errorf("%s name %q is not valid UTF-8", d.Kind, d.Name)
	case d.Temporary():
		return nil
	}
	if !strings.HasPrefix(d.Name, SystemPrefix) {
		for i, r := range d.Name {
			if !unicode.IsPrint(r) {
				return fmt.Errorf("%s name %q cannot have %q at byte %d: a name is printable text", d.Kind, d.Name, r, i)
			}
		}
	}
	if d.Wildcard() && !wellFormedPattern(d.Name) {
		return fmt.Errorf("topic name %q has a misplaced wildcard: * and ** stand alone between dots, "+
			"and > comes last", d.Name)
	}
	return nil
}

// plainName is a quick test that most valid names pass. It matters because each message's destination is validated twice.
func plainName(name string) bool {
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '*' || b == '>' {
			return false
		}
	}
	return true
}

// Clients choose the names of their temporary destinations, and Java clients build them from
// an address and a port. So the broker adds the user's name: each user's names are its own,
// and a late reply cannot reach another user who has come to the same name.

// No user's name has a colon, so the last scopeMark in a name is the broker's.
const scopeMark, scopeEnd = "/${u:", "}"

// ScopedTo returns the name under which the broker keeps a user's temporary destination.
func (d Destination) ScopedTo(user string) Destination {
	d.Name += scopeMark + user + scopeEnd
	return d
}

// Unscoped reverses ScopedTo. For any other destination it returns that, and no user.
func (d Destination) Unscoped() (_ Destination, user string) {
	if d.Temporary() && strings.HasSuffix(d.Name, scopeEnd) {
		if i := strings.LastIndex(d.Name, scopeMark); i >= len(TemporaryPrefix) {
			return Destination{Kind: d.Kind, Name: d.Name[:i]}, d.Name[i+len(scopeMark) : len(d.Name)-len(scopeEnd)]
		}
	}
	return d, ""
}
