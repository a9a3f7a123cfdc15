package openmq

import (
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// OpenMQ's own clients know properties under the names of packet.JavaName. The Go client takes any name as it is.

func (c *connection) clientProperties(stored message.Properties) message.Properties {
	if c.extended {
		return stored
	}
	return packet.JavaProperties(stored)
}

func (c *connection) restoreNames(properties message.Properties) {
	if !c.extended {
		packet.RestoreNames(properties)
	}
}

// selectorIn returns a request's selector, with the stored names of its properties.
func (c *connection) selectorIn(p *packet.Packet) string {
	text := p.Text(packet.JMQSelector)
	if c.extended {
		return text
	}
	return selector.Rename(text, packet.StoredName)
}
