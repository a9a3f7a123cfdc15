package amqp

import (
	"crypto/rand"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/address"
)

// resolve returns the destination of an address, and the subscription if it names one.
func (c *connection) resolve(text string, use address.Use) (d message.Destination, subscription string, err error) {
	if d, subscription, err = address.Parse(text, use, c.exists); err != nil {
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
	if err != nil || d.Validate() != nil {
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
