package openmq

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const (
	// closeGrace is how long the other threads of a closing Java client have to show that they are at work.
	closeGrace = 50 * time.Millisecond
	// loginGrace is how long after its login a Java client is spared a GOODBYE.
	loginGrace = 250 * time.Millisecond
)

// closeOnRequest acts on the client's GOODBYE. The Java client stops reading at the reply, and
// leaves any other thread to wait two minutes for its own. The end of the stream wakes them all,
// and close still succeeds. So the reply is left out if another request is unanswered.
func (c *connection) closeOnRequest(r request) {
	manyThreads := !c.extended && c.sessionsCreated > 1
	r.wait(func(ctx context.Context) {
		err := c.session.Close(ctx)
		if err == nil && manyThreads {
			_ = clock.Sleep(ctx, closeGrace) // an error means that the connection has ended
		}
		if err != nil || c.extended || c.out.Pending() <= 1 {
			r.finish(err)
		}
		c.out.dismiss(nil, 0)
	})
}

// sendAway is dismiss for the node's own reasons. A Java client that does not reconnect, and reads
// a GOODBYE before createConnection has returned, never calls its ExceptionListener. A pool
// or a caching factory would keep that dead connection for good.
func (c *connection) sendAway(last *packet.Packet, grace time.Duration) {
	if at := c.loggedIn.Load(); at != nil && !c.extended && !c.followsList && time.Since(*at) < loginGrace {
		time.AfterFunc(loginGrace-time.Since(*at), func() { c.out.dismiss(last, grace) })
		return
	}
	c.out.dismiss(last, grace)
}

// goodbye returns a GOODBYE that leaves the client free to reconnect.
func goodbye(code int32, reason string) *packet.Packet {
	return packet.New(packet.Goodbye).
		SetBool(packet.JMQExit, false).
		SetInt(packet.JMQGoodbyeReason, code).
		SetText(packet.JMQGoodbyeReasonString, conn.Shorten(reason))
}
