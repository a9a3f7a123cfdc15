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
	timer   *time.Timer // clears active
}

// startAckLinger is called after all of the consumer's acknowledgements have been taken for writing.
func (c *Consumer) startAckLinger() {
	linger := &c.linger
	if !linger.allowed || !linger.wanted || c.released {
		return
	}
	if linger.active = true; linger.timer != nil {
		linger.timer.Reset(ackLingerTime)
		return
	}
	linger.timer = time.AfterFunc(ackLingerTime, func() {
		c.session.conn.mu.Lock()
		defer c.session.conn.mu.Unlock()
		linger.active = false
		c.scheduleAcks()
	})
}

// endAckLinger has every delayed acknowledgement sent now.
func (c *Conn) endAckLinger() {
	for _, consumer := range c.withAcks {
		if consumer.linger.active {
			consumer.linger.active = false
			consumer.scheduleAcks()
		}
	}
}

func (linger *ackLinger) stop() {
	if linger.active = false; linger.timer != nil {
		linger.timer.Stop()
	}
}
