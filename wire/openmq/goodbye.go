package openmq

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// closeGrace is how long the other threads of a closing Java client have to send a request that shows that they are active.
const closeGrace = 50 * time.Millisecond

// closeOnRequest acts on the client's GOODBYE. The Java client stops reading at the reply, and
// any other thread then waits two minutes for its own reply. The end of the stream wakes all threads,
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

func drainingGoodbye(reason string) *packet.Packet {
	return goodbye(packet.GoodbyeShutdown, reason).SetText(packet.QuorateCause, packet.CauseDraining)
}

// goodbye returns a GOODBYE that leaves the client free to reconnect.
func goodbye(code int32, reason string) *packet.Packet {
	return packet.New(packet.Goodbye).
		SetBool(packet.JMQExit, false).
		SetInt(packet.JMQGoodbyeReason, code).
		SetText(packet.JMQGoodbyeReasonString, conn.Shorten(reason))
}
