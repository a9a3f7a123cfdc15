package client

import (
	"fmt"
	"net"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// WaitMode says for which messages a call waits until the broker confirms.
type WaitMode uint8

// A call that does not wait returns nil for a mere attempt, and leaves a failure to Flush.
const (
	WaitIfPersistent WaitMode = iota
	WaitAlways
	WaitNever
)

func (m WaitMode) applies(persistent bool) bool {
	return m == WaitAlways || m == WaitIfPersistent && persistent
}

func (m WaitMode) validate() error {
	return require(m <= WaitNever, "the wait mode must be WaitIfPersistent, WaitAlways or WaitNever")
}

// WithSendWait sets when Send waits. The default is [WaitIfPersistent]. (imqAckOnProduce)
func WithSendWait(mode WaitMode) Option {
	return newOption(func(c *config) { c.sendWait = mode }, mode.validate())
}

// WithAckWait sets when Receive waits for its acknowledgement in an [AutoAck]
// session. The default is [WaitIfPersistent]. With [WaitNever], [Message.Ack]
// does not wait either. (imqAckOnAcknowledge)
func WithAckWait(mode WaitMode) Option {
	return newOption(func(c *config) { c.ackWait = mode }, mode.validate())
}

// forcedHeaders are those that no SendOption can change.
type forcedHeaders struct {
	persistence, ttl, priority bool
	temporaries                bool
	values                     sendConfig
}

func (f *forcedHeaders) over(c sendConfig, to Destination) sendConfig {
	if !f.persistence && !f.ttl && !f.priority || to.IsTemporary() && !f.temporaries {
		return c
	}
	if f.persistence {
		c.persistent = f.values.persistent
	}
	if f.ttl {
		c.ttl = f.values.ttl
	}
	if f.priority {
		c.priority = f.values.priority
	}
	return c
}

// WithForcedPersistence sets the delivery mode of every send, whatever its own
// options say. (imqOverrideJMSDeliveryMode, imqJMSDeliveryMode)
func WithForcedPersistence(persistent bool) Option {
	return newOption(func(c *config) { c.forced.persistence, c.forced.values.persistent = true, persistent })
}

// WithForcedTTL sets the time to live of every send, whatever its own options
// say; 0 is for ever. (imqOverrideJMSExpiration, imqJMSExpiration)
func WithForcedTTL(ttl time.Duration) Option {
	return newOption(func(c *config) { c.forced.ttl, c.forced.values.ttl = true, ttl }, notNegative("the forced time to live", ttl))
}

// WithForcedPriority sets the priority of every send, whatever its own options
// say. (imqOverrideJMSPriority, imqJMSPriority)
func WithForcedPriority(priority int) Option {
	return newOption(func(c *config) { c.forced.priority, c.forced.values.priority = true, priority },
		inRange("the forced priority", priority, 0, message.MaxPriority))
}

// WithForcedHeadersOnTemporaries applies the forced headers to sends to temporary
// destinations too. (imqOverrideJMSHeadersToTemporaryDestinations)
func WithForcedHeadersOnTemporaries(enabled bool) Option {
	return newOption(func(c *config) { c.forced.temporaries = enabled })
}

// JMSXProperty is a set of the message properties that the client can fill in.
type JMSXProperty uint32

// Each sets the property of its name. All are strings but the last.
const (
	JMSXAppID        JMSXProperty = 1 << iota // on a send: the Conn's first address, port and time
	JMSXUserID                                // on a send: the user
	JMSXProducerTXID                          // on a send in a transaction: its ID
	JMSXConsumerTXID                          // on a receipt in a transaction: its ID
	JMSXRcvTimestamp                          // on a receipt: the epoch millisecond, as a long
)

// WithJMSXProperties has the client fill in those properties, joined with |.
// (imqSetJMSXAppID, imqSetJMSXUserID, imqSetJMSXProducerTXID,
// imqSetJMSXConsumerTXID, imqSetJMSXRcvTimestamp)
func WithJMSXProperties(properties JMSXProperty) Option {
	return newOption(func(c *config) { c.jmsx = properties }, require(properties < JMSXRcvTimestamp<<1, "unknown JMSX property"))
}

// jmsxProperties returns the properties that are the same in every send.
func (c *config) jmsxProperties(local net.Addr) message.Properties {
	var jmsxProperties message.Properties
	if c.jmsx&JMSXAppID != 0 {
		host, port, _ := net.SplitHostPort(local.String()) // for another kind of connection, only the time remains
		jmsxProperties.Set("JMSXAppID", message.String(fmt.Sprintf("%s-%s-%d", host, port, time.Now().UnixMilli())))
	}
	if c.jmsx&JMSXUserID != 0 {
		jmsxProperties.Set("JMSXUserID", message.String(c.user))
	}
	return jmsxProperties
}

func (c *config) stampReceived(m *Message, tx *transaction) {
	if c.jmsx&JMSXConsumerTXID != 0 && tx != nil {
		m.SetProperty("JMSXConsumerTXID", StringValue(tx.name()))
	}
	if c.jmsx&JMSXRcvTimestamp != 0 {
		m.SetProperty("JMSXRcvTimestamp", LongValue(time.Now().UnixMilli()))
	}
}
