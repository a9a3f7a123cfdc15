package client

import "time"

// ackLingerTime is the least time between two packets of acknowledgements that nobody waits for. Each packet costs the
// broker a commit, which delays other clients' sends.
const ackLingerTime = 10 * time.Millisecond

// ackLinger delays a consumer's acknowledgements so that they share a packet. The first after a pause is sent at once.
type ackLinger struct {
	allowed bool // by the broker, which allows it only if nothing there waits for acknowledgements
	wanted  bool // nobody waited for the latest one
	active  bool
	timer   *time.Timer // calls endAckLinger
}

// startAckLinger is called after all of the consumer's acknowledgements have been taken for writing.
func (c *Consumer) startAckLinger() {
	if linger := &c.linger; linger.allowed && linger.wanted && !c.released {
		linger.active = true
		linger.timer.Reset(ackLingerTime)
	}
}

// endAckLinger has the consumer's delayed acknowledgements sent now.
func (c *Consumer) endAckLinger() {
	if c.linger.active {
		c.linger.active = false
		c.scheduleAcks()
	}
}

// endAckLinger has every delayed acknowledgement sent now.
func (c *Conn) endAckLinger() {
	for _, consumer := range c.withAcks {
		consumer.endAckLinger()
	}
}
