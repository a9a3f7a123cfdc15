package amqp

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/amqp/value"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// maxFrameSize is the largest frame that a client may send, and channelMax the highest channel.
	maxFrameSize = 64 << 10
	channelMax   = 2047
	// minIdleTimeout is the shortest that a client may ask for.
	minIdleTimeout = 100 * time.Millisecond
	// connectTimeout bounds the answer to an open. Qpid JMS waits 15 s for it.
	connectTimeout = 10 * time.Second

	soleConnection = "sole-connection-for-container"
)

var offeredCapabilities = []string{"ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS", soleConnection}

// client is what the open frame says about the client.
type client struct {
	channelMax        uint16
	givesUpOnRedirect bool
	// settlesSeen says that it settles all that its application has seen before it ends a link.
	settlesSeen bool
	// readsKinds says that it takes the kind of a message's to and reply-to from the annotations.
	readsKinds bool
	// doubtsRollback says that it reports a commit as in doubt if the condition is a rollback, and as rolled back if it is any other.
	doubtsRollback bool
}

// open takes a client from its first bytes to a session.Connection.
func (c *connection) open() error {
	who, err := c.authenticate()
	if err != nil {
		return err
	}
	request, err := c.readOpen()
	if _, malformed := errors.AsType[*frame.Error](err); err != nil && !malformed {
		return err
	} else if err == nil {
		err = c.connect(request, who)
	}
	if err != nil {
		c.refuseOpen(err)
		return conn.ErrClosing
	}
	var properties frame.Map
	if list := c.serverList(c.out.maxFrameSize - frame.MinSize*5/8); list != nil {
		properties = frame.Map{{Key: "failover-server-list", Value: list}}
	}
	c.sendOpen(properties)
	c.in.MaxSize = maxFrameSize
	if request.IdleTimeout > 0 {
		c.out.SendHeartbeats(time.Duration(request.IdleTimeout)*time.Millisecond/3, frame.Heartbeat)
	}
	return nil
}

func (c *connection) readOpen() (*frame.Open, error) {
	channel, body, _, err := c.read()
	for err == nil && body == nil {
		channel, body, _, err = c.read()
	}
	request, ok := body.(*frame.Open)
	switch {
	case err != nil:
		return nil, err
	case !ok:
		return nil, frame.Errorf(frame.IllegalState, "the first frame must be open, not %s", frame.Name(body))
	case channel != 0:
		return nil, frame.Errorf(frame.FramingError, "open must be on channel 0")
	case request.MaxFrameSize < frame.MinSize:
		return nil, frame.Errorf(frame.FramingError, "max-frame-size must be at least %d", frame.MinSize)
	case request.IdleTimeout > 0 && int64(request.IdleTimeout) < minIdleTimeout.Milliseconds():
		return nil, frame.Errorf(frame.InvalidField, "idle-time-out must be at least %v", minIdleTimeout)
	case strings.HasPrefix(request.Hostname, "vhost:") && request.Hostname != "vhost:/":
		// A client of RabbitMQ's virtual hosts expects destinations that others cannot see.
		return nil, frame.Errorf(frame.NotFound, "there are no virtual hosts: all clients share the destinations")
	}
	c.out.maxFrameSize = int(min(request.MaxFrameSize, maxTransferSize))
	qpidJMS := request.Properties.Get("product").Is("QpidJMS")
	c.client = client{
		channelMax: min(request.ChannelMax, channelMax), givesUpOnRedirect: givesUpOnRedirect(request),
		settlesSeen: qpidJMS, readsKinds: qpidJMS, doubtsRollback: qpidJMS,
	}
	return request, nil
}

func (c *connection) connect(request *frame.Open, who login) (err error) {
	ctx, cancel := context.WithTimeout(c.server.connections.Context(), connectTimeout)
	defer cancel()
	config := &c.server.config
	switch health, _ := config.Node.Health(); {
	case errors.Is(who.err, auth.ErrBadLogin):
		return who.err
	case who.err != nil:
		return frame.Errorf(frame.ConnectionForced, "%v", who.err)
	case c.server.mustLeave(health):
		return c.redirect(health.Reason)
	case !c.out.CountInLimit(false):
		return c.redirect("the node has its limit of connections")
	}
	options := session.ConnectOptions{
		ID: session.NewConnectionID(), Identity: who.identity, Peer: c.out.Peer, Protocol: "amqp", Agent: agentOf(request), Encoding: message.AMQP,
	}
	c.session, err = config.Broker.Connect(options, session.Client{
		Drop: c.drop, Throttle: c.throttle, Probe: func() { c.out.Heartbeat(frame.Heartbeat) },
	})
	if err == nil {
		c.out.LoggedIn(c.session, config.idleTimeout)
		c.session.SetStarted(true)
		if slices.Contains(request.Desired, soleConnection) {
			err = c.session.TakeClientID(ctx, request.ContainerID)
		} else {
			err = c.session.SetClientID(ctx, request.ContainerID, true)
		}
	}
	switch {
	case errors.Is(err, session.ErrInUse) || errors.Is(err, session.ErrInvalid):
		info := frame.Map{{Key: "invalid-field", Value: value.AppendSymbol(nil, "container-id")}}
		return &frame.Error{Condition: frame.InvalidField, Description: err.Error(), Info: info}
	case err != nil && !errors.Is(err, auth.ErrBadLogin):
		return c.redirect(err.Error())
	}
	return err
}

// agentOf returns how listings show the client's library.
func agentOf(request *frame.Open) string {
	product, _ := request.Properties.Get("product").Bytes()
	version, _ := request.Properties.Get("version").Bytes()
	if len(product) == 0 {
		return "AMQP 1.0"
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(product[:min(len(product), 64)])+" "+string(version[:min(len(version), 32)]), ""))
}

// refuseOpen says in the open frame that a close follows. Otherwise clients would report a connection that then fails.
func (c *connection) refuseOpen(err error) {
	reason := refusal(err)
	if reason.Condition != frame.Redirect && reason.Condition != frame.ConnectionForced {
		c.out.Logger.Warn("refusing connection", "reason", reason.Description)
	}
	c.sendOpen(frame.Map{{Key: "amqp:connection-establishment-failed", Value: value.AppendBool(nil, true)}})
	c.out.dismiss(reason, 0)
}

func (c *connection) sendOpen(properties frame.Map) {
	config := &c.server.config
	answer := &frame.Open{
		ContainerID: config.Node.ClusterID(), MaxFrameSize: maxFrameSize, ChannelMax: c.client.channelMax, Offered: offeredCapabilities,
		IdleTimeout: uint32(config.idleTimeout.Milliseconds() / 2), // half, as the specification advises
		Properties: append(properties,
			frame.Entry{Key: "product", Value: value.AppendString(nil, "Quorate")},
			frame.Entry{Key: "version", Value: value.AppendString(nil, config.Version)}),
	}
	c.out.Send(func(b *conn.Batch) {
		b.Data = frame.Append(b.Data, 0, answer)
		c.out.opened.Store(true)
	})
}
