package stomp

import (
	"fmt"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/address"
)

// namespace translates destinations for one connection. It is a random string that goes into
// the names of the connection's temporary destinations, so that they differ from those of other connections.
type namespace string

// temporaries returns how the names of the connection's own temporary destinations begin.
func (n namespace) temporaries(kind message.DestinationKind) string {
	return address.Temporaries(kind, string(n))
}

func (n namespace) owns(d message.Destination) bool {
	return d.Temporary() && strings.HasPrefix(d.Name, n.temporaries(d.Kind))
}

func (n namespace) parse(text string) (message.Destination, error) {
	d, temporary, ok := address.CutPath(text)
	if !ok || d.Name == "" {
		return d, fmt.Errorf("destination %.64q is not /queue/, /topic/, /temp-queue/ or /temp-topic/ and a name", text)
	}
	if temporary && !d.Temporary() {
		d.Name = n.temporaries(d.Kind) + d.Name
	}
	return d, nil
}

// destination parses the text of the named header.
func (f *fields) destination(n namespace, header, text string) message.Destination {
	d, err := n.parse(text)
	if err != nil && header != headerDestination {
		err = fmt.Errorf("%s: %w", header, err)
	}
	f.check(err)
	return d
}

// routingTypes are Artemis's words for the kinds of destination.
var routingTypes = map[string]message.DestinationKind{"ANYCAST": message.Queue, "MULTICAST": message.Topic}

// qualifiedDestination returns the destination header, with a prefix if the name is bare and its routing type is given.
func (f *fields) qualifiedDestination(typeHeader string) string {
	text := f.required(headerDestination)
	if text == "" || text[0] == '/' {
		return text
	}
	if kind, known := routingTypes[f.Get(typeHeader)]; known {
		return "/" + kind.String() + "/" + text
	}
	return text
}

func (f *fields) checkRoutingType(header string, d message.Destination) {
	if text, present := f.Lookup(header); present && routingTypes[text] != d.Kind {
		f.check(fmt.Errorf("%s is %.32q, and must be ANYCAST for a queue or MULTICAST for a topic", header, text))
	}
}

// format gives another connection's temporary destination its full name, which any connection can send to.
func (n namespace) format(d message.Destination) string {
	if !d.Temporary() {
		return "/" + d.Kind.String() + "/" + d.Name
	}
	name := strings.TrimPrefix(d.Name, n.temporaries(d.Kind))
	if name == "" || strings.HasPrefix(name, message.TemporaryPrefix) { // parse would misread it
		name = d.Name
	}
	return "/temp-" + d.Kind.String() + "/" + name
}
