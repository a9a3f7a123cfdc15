package stomp

import (
	"time"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func (c *connection) writeFrames() {
	var beats <-chan time.Time
	if c.heartBeat > 0 {
		// At twice the rate promised, since some clients allow little for delay.
		ticker := time.NewTicker(c.heartBeat / 2)
		defer ticker.Stop()
		beats = ticker.C
	}
	for last := false; !last; {
		var err error
		select {
		case <-c.out.wake:
			last, err = c.writeBatch()
		case <-beats:
			err = c.writeOne([]byte(frame.HeartBeat))
		case <-c.ctx.Done():
			return
		}
		if err != nil {
			c.end(err)
			return
		}
	}
	// First, so that a client that reconnects at once does not meet its old self.
	c.endSession()
	if farewell := c.out.lastWords(); farewell != nil {
		_ = c.writeOne(farewell) // the connection ends either way
	}
	c.transport.finish()
}

func (c *connection) writeOne(data []byte) error {
	return c.transport.writeFrames(data, []int{len(data)})
}

func (c *connection) writeBatch() (last bool, _ error) {
	b, last := c.out.take()
	if b == nil {
		return last, nil
	}
	if err := b.writeTo(c.transport, c.writeSplice); err != nil {
		return last, err
	}
	if len(b.automatic) > 0 {
		c.session.Acknowledge(c.subscriptions.dueOnceWritten(b.automatic), 0, nil)
		c.replenish(b.automatic)
	}
	if b.delivered > 0 {
		c.session.Written(b.delivered)
		c.refillWindows()
	}
	c.out.release(b)
	return last, nil
}

func (c *connection) writeSplice(s splice) error {
	if !s.body.addWithin(&s.head, session.FreeExpansion) {
		release, err := c.session.Expand(func() int {
			s.body.addTo(&s.head)
			return len(s.head.Body)
		})
		if err != nil {
			return err
		}
		defer release()
	}
	return c.transport.writeLarge(s.head.AppendHead(nil, c.version), s.head.Body)
}

// replenish lets one more message come for each that has been settled.
func (c *connection) replenish(settled []session.Ref) {
	start := 0
	for i, ref := range settled {
		if i+1 == len(settled) || settled[i+1].Consumer != ref.Consumer {
			if !c.subscriptions.hasWindow(ref.Consumer) {
				c.session.Replenish(ref.Consumer, i+1-start)
			}
			start = i + 1
		}
	}
	c.refillWindows()
}

// refillWindows gives credit to the subscriptions that count bytes. They get one message at a time,
// since nobody knows the size of the next.
func (c *connection) refillWindows() {
	for _, consumer := range c.subscriptions.creditWindows() {
		c.session.Replenish(consumer, 1)
	}
}
