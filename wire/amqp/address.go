package amqp

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
)

// resolve returns the destination of an address, and the subscription if it names one. kind may be zero.
func (c *connection) resolve(address string, kind message.DestinationKind) (d message.Destination, subscription string, _ error) {
	d = message.Destination{Kind: cmp.Or(kind, message.Queue), Name: address}
	if name, found := strings.CutPrefix(address, "queue://"); found {
		d = message.Destination{Kind: message.Queue, Name: name}
	} else if name, found := strings.CutPrefix(address, "topic://"); found {
		d = message.Destination{Kind: message.Topic, Name: name}
	} else if strings.HasPrefix(address, message.TemporaryPrefix+"topic/") {
		d.Kind = message.Topic
	}
	if d.Name == "" {
		return d, "", frame.Errorf(frame.NotFound, "there is no address")
	}
	return d, "", nil
}

// addressOf reverses resolve.
func addressOf(d message.Destination) string { return d.Name }

func newTemporary(kind message.DestinationKind) message.Destination {
	return message.Destination{Kind: kind, Name: message.TemporaryPrefix + kind.String() + "/" + rand.Text() + "/1"}
}
