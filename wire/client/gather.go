package client

import "time"

// gatherTime is the least time between two packets of acknowledgements that nobody waits for.
// Each packet costs a commit, behind which other clients' sends would wait.
const gatherTime = 10 * time.Millisecond

// gather spaces out a consumer's acknowledgements. The first after a pause leaves at once.
type gather struct {
	allowed bool // by the broker, which says so only if nothing there waits for them
	wanted  bool // nobody waited for the latest one
	holding bool
	timer   *time.Timer // ends the holding
}

// holdAcks follows a write of all the consumer's acknowledgements.
func (c *Consumer) holdAcks() {
	g := &c.gather
	if !g.allowed || !g.wanted || c.released {
		return
	}
	if g.holding = true; g.timer != nil {
		g.timer.Reset(gatherTime)
		return
	}
	g.timer = time.AfterFunc(gatherTime, func() {
		c.session.conn.mu.Lock()
		defer c.session.conn.mu.Unlock()
		g.holding = false
		c.scheduleAcks()
	})
}

// hurryAcks lets go of every acknowledgement that is being held.
func (c *Conn) hurryAcks() {
	for _, consumer := range c.withAcks {
		if consumer.gather.holding {
			consumer.gather.holding = false
			consumer.scheduleAcks()
		}
	}
}

func (g *gather) stop() {
	if g.holding = false; g.timer != nil {
		g.timer.Stop()
	}
}
