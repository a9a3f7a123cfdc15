package openmq

import (
	"strings"

	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// capabilities are what a client's HELLO shows about it. They do not change after the handshake.
type capabilities struct {
	extended        bool  // it speaks Quorate's extensions and takes any property name, as the Go client does
	followsList     bool  // it accepts new address lists, and connects to another node when it is dismissed
	highlyAvailable bool  // it was told JMQHA
	acksEarly       bool  // it acknowledges a message before its application has the message
	chunkSize       int64 // see chunk
}

func capabilitiesOf(hello *packet.Packet, allowHA bool) capabilities {
	c := capabilities{
		extended:    hello.Int(packet.QuorateProtocol) >= packet.QuorateProtocolVersion,
		followsList: hello.Bool(packet.JMQReconnectable),
		chunkSize:   hello.Int(packet.JMQRBufferSize),
	}
	// JMQHA turns on the Java client's own recovery, whatever its settings. That recovery hangs if a producer
	// is closed meanwhile, and hides a failed XA commit. So only a client that asks to reconnect is told JMQHA.
	c.highlyAvailable = allowHA && c.followsList && hello.Bool(packet.JMQHAClient)
	// The Go client's Receive returns its message whatever becomes of the acknowledgement.
	// OpenMQ's C client ignores a PING, so it cannot show that it has read a reply.
	c.acksEarly = !c.extended && !strings.Contains(hello.Text(packet.JMQUserAgent), " (C; ")
	return c
}

// selectorIn returns a request's selector, with the stored names of its properties.
func (c *capabilities) selectorIn(p *packet.Packet) string {
	text := p.Text(packet.JMQSelector)
	if c.extended {
		return text
	}
	return selector.Rename(text, packet.StoredName)
}
