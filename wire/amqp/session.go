package amqp

import (
	"math"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// incomingWindow is the window that a session keeps open. Credit and the socket hold a producer back, so it can be wide.
	incomingWindow = 1 << 20
	// handleMax is the highest handle of a session. A connection may have one more link than that, in all its sessions together.
	handleMax = 8191
)

// amqpSession is one channel of a connection.
type amqpSession struct {
	conn      *connection
	channel   uint16 // ours
	handleMax uint32
	jms       *session.Session // has the links' receivers, and their senders outside transactions

	// These belong to the reader.
	links  map[uint32]*link // by the client's handle
	ending bool

	// The rest needs the lock.
	handles numbers // ours: a link has one until its detach is sent
	ended   bool    // our end has been sent

	// nextIncoming is the ID of the client's next transfer, and announced is what it was in the last flow.
	nextIncoming, announced uint32
	// nextOutgoing is the ID of our next transfer, and window is how many the client will take.
	nextOutgoing, window uint32
	nextDelivery         uint32
	waiting              fifo.Queue[*transfer] // for the window
	unsettled            map[uint32]unsettled  // by delivery ID
	hasReturned          bool                  // a link has ended with some
}

func (c *connection) begin(channel uint16, request *frame.Begin) error {
	switch {
	case channel > c.client.channelMax:
		return frame.Errorf(frame.FramingError, "channel %d is above the channel-max of %d", channel, c.client.channelMax)
	case c.sessions[channel] != nil:
		return frame.Errorf(frame.FramingError, "channel %d has a session already", channel)
	case request.RemoteChannel.Set:
		return frame.Errorf(frame.FramingError, "begin answers a session that the broker has not begun")
	}
	jms, err := c.session.NewSession(session.ClientAck)
	if c.endsConnection(err) {
		return conn.ErrClosing
	}
	s := &amqpSession{
		conn: c, handleMax: min(request.HandleMax, handleMax), jms: jms, links: map[uint32]*link{}, handles: numbers{},
		nextIncoming: request.NextOutgoingID, announced: request.NextOutgoingID, window: request.IncomingWindow,
		unsettled: map[uint32]unsettled{},
	}
	c.mu.Lock()
	ours, free := c.channels.take(uint32(channel), uint32(c.client.channelMax))
	if s.channel = uint16(ours); free {
		s.send(&frame.Begin{RemoteChannel: frame.Some(channel), IncomingWindow: incomingWindow, OutgoingWindow: math.MaxInt32, HandleMax: s.handleMax})
	}
	c.mu.Unlock()
	if !free {
		return frame.Errorf(frame.ResourceLimitExceeded, "every channel has a session, or one that is still ending")
	}
	if c.sessions[channel] = s; err != nil {
		s.end(refusal(err))
	}
	return nil
}

// send needs the lock.
func (s *amqpSession) send(body frame.Body) { s.conn.out.send(s.channel, body) }

func (s *amqpSession) handle(body frame.Body, payload []byte) error {
	if s.ending { // the client has yet to see our end
		return nil
	}
	switch body := body.(type) {
	case *frame.Transfer:
		return s.transfer(body, payload)
	case *frame.Disposition:
		return s.disposition(body)
	case *frame.Flow:
		return s.flow(body)
	case *frame.Attach:
		return s.attach(body)
	case *frame.Detach:
		l, err := s.link(body.Handle)
		if err == nil {
			delete(s.links, body.Handle)
			l.role.abandon()
			l.detach(&frame.Detach{Closed: body.Closed}, body.Closed && body.Error == nil)
		}
		return err
	}
	return nil
}

func (s *amqpSession) link(handle uint32) (*link, error) {
	if l := s.links[handle]; l != nil {
		return l, nil
	}
	return nil, sessionErrorf(frame.UnattachedHandle, "handle %d has no link", handle)
}

func (s *amqpSession) transfer(t *frame.Transfer, payload []byte) error {
	l, err := s.link(t.Handle)
	if err != nil {
		return err
	}
	s.conn.locked(func() {
		if s.nextIncoming++; s.nextIncoming-s.announced >= incomingWindow/2 {
			s.sendFlow(frame.Flow{})
		}
	})
	return l.role.transfer(t, payload)
}

func (s *amqpSession) flow(f *frame.Flow) (err error) {
	var l *link
	if f.Handle.Set {
		if l, err = s.link(f.Handle.Value); err != nil {
			return err
		}
	}
	s.conn.locked(func() {
		s.nextIncoming = f.NextOutgoingID // even if it goes back: it only places the client's own window
		s.window = remaining(f.IncomingWindow, f.NextIncomingID.Value, s.nextOutgoing)
		if s.writeWaiting(); f.Echo && l == nil {
			s.sendFlow(frame.Flow{})
		}
	})
	if l != nil {
		l.role.flow(f)
	}
	return nil
}

// remaining returns what is left of a window or of credit, which the client gave when it had seen a count, and we have reached another.
func remaining(given, seen, reached uint32) uint32 {
	inFlight := uint32(max(int32(reached-seen), 0))
	return given - min(given, inFlight)
}

// sendFlow adds the session's fields to a flow. It needs the lock.
func (s *amqpSession) sendFlow(f frame.Flow) {
	f.NextIncomingID, f.IncomingWindow = frame.Some(s.nextIncoming), incomingWindow
	f.NextOutgoingID, f.OutgoingWindow = s.nextOutgoing, math.MaxInt32
	s.announced = s.nextIncoming
	s.conn.out.sendEncoded(func(b *conn.Batch) { b.Data = f.Append(b.Data, s.channel) })
}

// end ends the session at the client's request, or for a fault. Its links end without frames of their own.
func (s *amqpSession) end(fault *frame.Error) {
	if s.ending {
		return
	}
	c := s.conn
	for _, l := range s.links {
		l.role.abandon()
		l.detach(nil, false)
	}
	s.ending, s.links = true, nil
	c.tasks.run(s, 0, func() {
		if c.await(c.ctx, func() bool { return len(s.handles) == 0 || c.out.Closing() }) != nil || c.out.Closing() {
			return
		}
		if s.jms != nil && c.endsConnection(s.jms.Close(c.ctx)) {
			return
		}
		c.locked(func() {
			s.send(&frame.End{Error: c.out.fit(fault)})
			delete(c.channels, uint32(s.channel))
			s.ended = true
		})
	})
}
