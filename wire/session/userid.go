package session

import "github.com/quoratemq/quorate/fsm/message"

const userIDProperty = "JMSXUserID"

// stampUser makes a JMSXUserID true. It refuses none, since applications send on what they have received.
func (c *Connection) stampUser(m *message.Message) {
	if _, has := m.Properties.Get(userIDProperty); has && !c.options.Identity.Internal {
		m.Properties.Delete(userIDProperty) // a packet can have it more than once
		m.Properties.Set(userIDProperty, message.String(c.options.Identity.Name))
	}
}
