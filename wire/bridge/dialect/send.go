package dialect

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// Headers of Quorate's own STOMP.
const (
	bodyTypeHeader      = "amq-msg-type"
	propertyTypesHeader = "property-types"
	contentTypeHeader   = "content-type"
	// propertyPrefix goes before a property whose name a broker would take for an instruction.
	propertyPrefix = "property."
)

// A JMS broker keeps unknown headers as properties, so there ours have names that JMS allows.
const (
	bodyTypeProperty      = "JMS_QUORATE_BODY_TYPE"
	propertyTypesProperty = "JMS_QUORATE_PROPERTY_TYPES"
)

// jmsHeaders are those that every product reads as the headers of JMS.
var jmsHeaders = []string{"destination", "expires", "priority", "persistent", "correlation-id", "type", "reply-to", frame.ContentLength}

// Send returns the SEND for a message. A frame without a content-length header must be written without one.
func (p Product) Send(m *message.Message, kind message.DestinationKind, destination string, now time.Time) (*frame.Frame, error) {
	f, err := stomp.SendFrame(destination, m)
	if err != nil {
		return nil, err
	}
	for i, h := range f.Headers {
		if !slices.Contains(jmsHeaders, h.Name) {
			f.Headers[i].Name = p.headerName(h.Name)
		}
	}
	if p.jms() {
		p.shapeForJMS(f, m)
	}
	// A message that has just expired gets 1 ms, and expires at the broker.
	lifetime := strconv.FormatInt(max(m.Expiration-now.UnixMilli(), 1), 10)
	switch {
	case p == Artemis:
		f.Add("destination-type", routingType(kind))
		if m.ReplyTo != (message.Destination{}) {
			f.Set("reply-to", m.ReplyTo.Kind.String()+"://"+m.ReplyTo.Name)
		}
	case p == OpenMQ && m.Expiration != 0:
		f.Set("expires", lifetime)
	case p == RabbitMQ:
		if m.Expiration != 0 {
			f.Add("expiration", lifetime)
		}
		if !m.Persistent { // it would also declare the queue as not durable
			f.Delete("persistent")
		}
	}
	return f, nil
}

// headerName returns the name under which a property, or a header of our own, travels.
func (p Product) headerName(name string) string {
	switch {
	case name == bodyTypeHeader && p.jms():
		return bodyTypeProperty
	case name == propertyTypesHeader && p.jms():
		return propertyTypesProperty
	case p == OpenMQ: // it refuses a name that is not a Java identifier
		return packet.JavaName(name)
	case name == bodyTypeHeader || name == propertyTypesHeader || name == contentTypeHeader || strings.HasPrefix(name, propertyPrefix):
		return name
	case p.isInstruction(name):
		return propertyPrefix + name
	}
	return name
}

// isInstruction reports whether the product may take a header of a SEND for an instruction.
func (p Product) isInstruction(name string) bool {
	switch p {
	case Quorate:
		return true // it takes the prefix off again
	case ActiveMQ:
		return name == "transformation"
	case Artemis:
		return name == "destination-type" || strings.HasPrefix(name, "_AMQ_")
	case RabbitMQ:
		return slices.Contains([]string{
			"durable", "auto-delete", "exclusive", "expiration", "user-id", "CC", "BCC", "x-expires", "x-message-ttl", "x-overflow",
		}, name) || slices.ContainsFunc([]string{"x-queue-", "x-max-", "x-dead-letter-", "x-stream-"}, func(family string) bool {
			return strings.HasPrefix(name, family)
		})
	default:
		return false
	}
}

// shapeForJMS makes a text, and the JSON of a map or a stream, arrive as a TextMessage.
func (p Product) shapeForJMS(f *frame.Frame, m *message.Message) {
	if _, own := m.Properties.Get(contentTypeHeader); !own {
		f.Delete(p.headerName(contentTypeHeader))
	}
	text := m.BodyKind == message.TextBody || m.BodyKind == message.MapBody || m.BodyKind == message.StreamBody
	if text && bytes.IndexByte(f.Body, 0) < 0 {
		f.Delete(frame.ContentLength)
	}
}
