package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/address"
)

// resolve returns the destination of an address, and the subscription if it names one.
// A bad name is not-found, the only condition of which Qpid JMS makes an InvalidDestinationException.
func (c *connection) resolve(text string, use address.Use) (d message.Destination, subscription string, err error) {
	d, subscription, err = address.Parse(text, use, c.exists)
	if err = cmp.Or(err, d.Validate()); err == nil && d.Kind == message.Queue && settings.IsPolicy(d) {
		err = errors.New("only topics take wildcards")
	}
	if err != nil {
		err = frame.Errorf(frame.NotFound, "the address %.200q: %v", text, err)
	}
	return d, subscription, err
}

func (c *connection) exists(d message.Destination) bool {
	return c.server.config.Node.Catalog().Lookup(d) != nil
}

// resolveTarget is resolve for an address to send to. kind may be zero.
func (c *connection) resolveTarget(text string, kind message.DestinationKind) (message.Destination, error) {
	d, subscription, err := c.resolve(text, address.Use{Kind: kind})
	if err == nil && subscription != "" {
		err = frame.Errorf(frame.NotImplemented, "a message cannot be sent to one subscription of a topic")
	}
	return d, err
}

// resolveReplyTo returns no destination for an address that is none here. An AMQP consumer still gets it.
func (c *connection) resolveReplyTo(text string, kind message.DestinationKind) message.Destination {
	d, err := c.resolveTarget(text, kind)
	if err != nil {
		return message.Destination{}
	}
	return d
}

// addressOf returns the to or reply-to of a message from another protocol, such that a reply to it arrives.
func (c *connection) addressOf(d message.Destination) string {
	if c.client.readsKinds {
		return address.Format(d)
	}
	return address.FormatAlone(d, c.exists)
}

func newTemporary(kind message.DestinationKind) message.Destination {
	return message.Destination{Kind: kind, Name: address.Temporaries(kind, rand.Text()) + "1"}
}
