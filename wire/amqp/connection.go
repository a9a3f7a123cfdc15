package amqp

import (
	"context"
	"errors"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
)

// connection translates one client's frames. It implements conn.Handler.
type connection struct {
	server *Server
	out    output
	ctx    context.Context // ends with the connection
	tasks  tasks

	// These are set by the login.
	session *session.Connection
	client  client

	// These belong to the reader.
	in          *frame.Reader
	decoder     frame.Decoder
	frameSize   int                     // of the frame that is being handled
	sessions    map[uint16]*amqpSession // by the client's channel
	settlements settlements
	assemblies  assemblies
	ids         messageid.Source
	message     message.Message // reused for each transfer

	mu sync.Mutex
	// changed wakes the tasks and browsers that wait for something under mu.
	changed      watch.Signal
	channels     numbers // ours
	links        int
	transactions transactions
	commits      int
	dismissed    bool
	throttled    bool
	head         []byte // reused for the sections that come before a delivery's body
}

func (s *Server) newConnection(base *conn.Conn) *connection {
	c := &connection{
		server: s, out: output{Conn: base, maxFrameSize: frame.MinSize}, ctx: base.Context(), tasks: tasks{queue: &base.Queue},
		in: frame.NewReader(base, base, loginFrameSize), sessions: map[uint16]*amqpSession{}, channels: numbers{}, ids: messageid.NewSource(),
	}
	c.assemblies.conn, c.assemblies.memory = c, s.config.Broker.Memory().Holder(memory.Transfers)
	return c
}

// Serve logs the client in and handles its frames.
func (c *connection) Serve() error {
	defer c.out.Go(c.tasks.stop)
	defer c.assemblies.end()
	err := c.open()
	for err == nil {
		if err = c.handleNext(); err == nil {
			err = c.out.FinishRequest()
		}
	}
	c.settlements.flush(c.session)
	if errors.Is(err, conn.ErrSilent) {
		err = frame.Errorf(frame.ResourceLimitExceeded, "the client has sent nothing for %v", c.server.config.idleTimeout)
	}
	if fault, ok := errors.AsType[*frame.Error](err); ok {
		c.out.closeNow(fault)
		return conn.ErrClosing
	}
	return err
}

// read returns the next frame. Its body is nil if it is a heartbeat.
func (c *connection) read() (channel uint16, _ frame.Body, payload []byte, _ error) {
	f, err := c.in.Read()
	switch {
	case err != nil:
		return 0, nil, nil, err
	case f.Type != frame.AMQP:
		return 0, nil, nil, frame.Errorf(frame.FramingError, "a SASL frame came after the protocol header of AMQP")
	case len(f.Body) == 0:
		return 0, nil, nil, nil
	}
	c.frameSize = len(f.Body)
	body, payload, err := c.decoder.Decode(f)
	return f.Channel, body, payload, err
}

func (c *connection) handleNext() error {
	if !c.in.HasFrame() {
		c.settlements.flush(c.session)
	}
	channel, body, payload, err := c.read()
	if body == nil {
		return err
	}
	if _, continues := body.(*frame.Disposition); !continues {
		c.settlements.flush(c.session)
	}
	switch body := body.(type) {
	case *frame.Open:
		return frame.Errorf(frame.IllegalState, "the connection is open already")
	case *frame.Close:
		return c.close()
	case *frame.Begin:
		return c.begin(channel, body)
	}
	s := c.sessions[channel]
	if s == nil {
		return frame.Errorf(frame.FramingError, "%s came on channel %d, which has no session", frame.Name(body), channel)
	}
	if _, ends := body.(*frame.End); ends {
		delete(c.sessions, channel)
		s.end(nil)
		return nil
	}
	if err = s.handle(body, payload); err == nil {
		return nil
	}
	if fault, ok := errors.AsType[sessionError](err); ok {
		c.out.Logger.Warn("ending a session", "error", fault)
		s.end(fault.cause)
		return nil
	}
	return err
}

// close is answered once the earlier requests are, and the client's messages are back in their queues.
func (c *connection) close() error {
	if !c.out.Accept(0) {
		return conn.ErrClosing
	}
	defer c.out.Reply(0, nil)
	c.out.Close(c.out.closing(nil), 2*session.RequestTimeout)
	c.changed.Notify() // sessions that are ending no longer wait for their links
	c.session.SetStarted(false)
	for _, s := range c.sessions {
		for _, l := range s.links {
			c.locked(l.stop)
		}
	}
	c.tasks.stop()
	if err := c.out.AwaitWritten(c.ctx); err != nil {
		return err
	}
	for _, s := range c.sessions {
		s.returnUnsettled(nil)
	}
	if err := c.session.Close(c.ctx); !c.endsConnection(err) {
		c.out.CloseNow(c.out.closing(refusal(err)))
	}
	return conn.ErrClosing
}

func (c *connection) locked(step func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	step()
}

// await waits for a condition, which it checks under the lock.
func (c *connection) await(ctx context.Context, holds func() bool) error {
	return c.changed.Await(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return holds()
	})
}

// throttle makes links give their producers less credit while the node has too much of their messages.
func (c *connection) throttle(paused bool) { c.locked(func() { c.throttled = paused }) }

// numbers are the channels or the handles that are in use on our side.
type numbers map[uint32]bool

// take returns the client's own number if that is free, and else the lowest. It fails if none up to highest is free.
func (used numbers) take(clients, highest uint32) (n uint32, ok bool) {
	if n = clients; used[n] || n > highest {
		n = 0
	}
	for used[n] {
		n++
	}
	if n > highest {
		return 0, false
	}
	used[n] = true
	return n, true
}
