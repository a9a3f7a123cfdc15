package openmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// maxLoginPacketSize bounds what a client can make a node hold before it has logged in.
const maxLoginPacketSize = 8 << 10

const basicLoginHint = "a Java client did not answer the basic login: imq.jar 6.3.0 to 6.9.0 needs imqutil.jar " +
	"on its class path for that; or else set openmq_login to digest, and the passwords again"

// handshake takes a client from HELLO to a session.Connection. Nothing reaches
// the cluster before the login, so an attempt that is abandoned leaves no trace.
func (c *connection) handshake() error {
	options, addresses, err := c.hello()
	if err == nil {
		err = c.logIn(options)
	}
	if err != nil {
		return err
	}
	c.out.LoggedIn(0)
	c.in.SetLimit(packet.MaxSize)
	c.in.SetPrecheck(c.precheck)
	c.greeted.Store(&advice{addresses, addresses})
	return nil
}

func (c *connection) expect(want packet.Type) (*packet.Packet, error) {
	p := new(packet.Packet)
	if err := c.read(p); err != nil {
		return nil, fmt.Errorf("expecting %v: %w", want, err)
	}
	if p.Type != want {
		return nil, fmt.Errorf("expecting %v, got %v", want, p.Type)
	}
	return p, nil
}

func (c *connection) hello() (session.ConnectOptions, addressList, error) {
	hello, err := c.expect(packet.Hello)
	if err != nil {
		return session.ConnectOptions{}, nil, err
	}
	if refusal := c.refusal(hello); refusal != nil {
		c.out.dismiss(refusal, 0)
		return session.ConnectOptions{}, nil, conn.ErrClosing
	}
	options := session.ConnectOptions{
		ID:    hello.Int(packet.JMQConnectionID),
		Epoch: uint64(hello.CID),

		Peer: c.out.Peer, Protocol: "openmq", Agent: hello.Text(packet.JMQUserAgent),
	}
	c.chunk.size = hello.Int(packet.JMQRBufferSize)
	if options.Resumed = options.ID > 0; !options.Resumed {
		options.ID = session.NewConnectionID()
	}
	config, addresses := &c.server.config, c.server.addresses()
	c.extended, c.followsList = speaksQuorate(hello), hello.Bool(packet.JMQReconnectable)
	// JMQHA turns the Java client's own recovery on, whatever its settings. That recovery hangs if a
	// producer is closed meanwhile, and hides a failed XA commit. So a client must ask to reconnect.
	c.highlyAvailable = c.followsList && hello.Bool(packet.JMQHAClient) && !config.DisableHA
	// The Go client's Receive returns its message whatever becomes of the acknowledgement.
	// OpenMQ's C client ignores a PING, so it cannot show that it has read a reply.
	c.acksEarly = !c.extended && !strings.Contains(options.Agent, " (C; ")

	reply := packet.NewReply(packet.Hello, hello.CID, packet.StatusOK).
		SetLong(packet.JMQConnectionID, options.ID).
		SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).
		SetText(packet.JMQVersion, config.Version).
		// This decides XAResource.isSameRM. A branch can be joined only on the
		// connection that holds its work, so each connection is its own manager.
		SetLong(packet.JMQBrokerSessionID, options.ID).
		SetBool(packet.JMQHA, c.highlyAvailable).
		SetText(packet.JMQClusterID, config.node.ClusterID())
	if len(addresses) > 0 {
		reply.SetText(packet.JMQBrokerList, addresses.String())
	}
	if speaksQuorate(hello) {
		reply.SetInt(packet.QuorateProtocol, packet.QuorateProtocolVersion).
			SetLong(packet.QuorateResendWindow, session.ResendWindow.Milliseconds())
	}
	c.out.send(reply)
	return options, addresses, nil
}

func speaksQuorate(hello *packet.Packet) bool {
	return hello.Int(packet.QuorateProtocol) >= packet.QuorateProtocolVersion
}

// refusal returns the reply that turns a client away, or nil to welcome it.
func (c *connection) refusal(hello *packet.Packet) *packet.Packet {
	if level := hello.Int(packet.JMQProtocolLevel); level != packet.ProtocolLevel {
		return c.refuse(hello, packet.StatusBadVersion,
			fmt.Sprintf("protocol level %d is not spoken, only %d (OpenMQ 5 and later)", level, packet.ProtocolLevel)).
			SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel)
	}
	// On its first connect the Java client throws at any refusal, whatever other
	// addresses it has. So it is served if that is at all possible.
	canMove := speaksQuorate(hello) || hello.Has(packet.JMQConnectionID)
	health, _ := c.server.config.node.Health()
	if !speaksQuorate(hello) {
		health = c.server.healthOnceStarted()
	}
	c.tolerated = health.Cause == cluster.CauseDraining
	switch {
	case health.Cause == cluster.CauseDraining && canMove:
		return c.turnAway(hello, packet.CauseDraining, health.Reason, canMove)
	case !health.Ready && !c.tolerated:
		return c.turnAway(hello, packet.CauseNoQuorum, health.Reason, canMove)
	case canMove && c.server.config.options.Limit.Full():
		return c.turnAway(hello, packet.CauseNodeFull, c.server.fullness(), canMove)
	}
	c.mustSeat = !canMove
	// Another cluster would call the client's transactions in doubt rolled back.
	if theirs, ours := hello.Text(packet.JMQClusterID), c.server.config.node.ClusterID(); theirs != "" && theirs != ours {
		return c.refuse(hello, packet.StatusBadRequest,
			fmt.Sprintf("the connection belongs to cluster %.64q, and this is cluster %q", theirs, ours))
	}
	return nil
}

func (s *Server) fullness() string {
	return fmt.Sprintf("it has its limit of %d connections", s.config.options.Limit.Limit())
}

func (c *connection) refuse(p *packet.Packet, status packet.Status, reason string) *packet.Packet {
	c.logger.Warn("refusing connection", "reason", reason)
	return failure(p.Type, p.CID, status, reason)
}

// turnAway is quiet: clients retry all through an outage, which the node logs once.
func (c *connection) turnAway(hello *packet.Packet, cause, reason string, canMove bool) *packet.Packet {
	reply := failure(packet.Hello, hello.CID, packet.StatusUnavailable, reason).SetText(packet.QuorateCause, cause)
	addresses := c.server.addresses()
	if other, ok := addresses.elsewhere(); ok && canMove {
		reply.SetInt(packet.JMQStatus, int32(packet.StatusMoved)).SetText(packet.JMQStoreOwner, other)
		if speaksQuorate(hello) { // that node may refuse too
			reply.SetText(packet.JMQBrokerList, addresses.String())
		}
	}
	return reply
}

func (c *connection) logIn(options session.ConnectOptions) error {
	broker := c.server.config.Broker
	challenge := packet.New(packet.AuthenticateRequest).
		SetInt(packet.JMQStatus, int32(packet.StatusOK)).
		SetBool(packet.JMQChallenge, true)
	method, nonce := packet.AuthBasic, []byte(nil)
	if broker.Guard().AsksDigest() {
		method, nonce = packet.AuthDigest, []byte(rand.Text())
	}
	challenge.CID, challenge.Body = int64(options.Epoch), nonce // the number of the HELLO
	c.out.send(challenge.SetText(packet.JMQAuthType, method))

	p, err := c.expect(packet.Authenticate)
	if err != nil {
		if method == packet.AuthBasic && !c.extended {
			c.server.hintAtBasic.Do(func() { c.logger.Warn(basicLoginHint) })
		}
		return err
	}
	user, secret, err := packet.ParseLogin(p.Body)
	if err != nil {
		return err
	}
	if method == packet.AuthDigest {
		options.Identity, err = broker.Guard().LoginDigest(options.Peer, user, nonce, secret)
	} else {
		var password string
		if _, password, err = packet.ParseBasicLogin(p.Body); err != nil {
			return err
		}
		ctx, cancel := context.WithDeadline(c.ctx, c.out.LoginDeadline())
		defer cancel()
		options.Identity, err = broker.Guard().Login(ctx, options.Peer, user, password)
	}
	if err == nil {
		if !c.out.CountInLimit(c.mustSeat) { // the node may have filled since the HELLO
			c.out.dismiss(failure(p.Type, p.CID, packet.StatusUnavailable, c.server.fullness()).SetText(packet.QuorateCause, packet.CauseNodeFull), 0)
			return conn.ErrClosing
		}
		c.session, err = broker.Connect(options, session.Client{Drop: c.drop, Throttle: c.throttle, Ready: c.chunk.ready})
	}
	if err != nil {
		c.logger.Warn("refusing connection", "user", broker.Guard().NameForLog(user), "reason", err)
		c.out.send(failure(p.Type, p.CID, c.statusOf(err), err.Error()))
		c.out.dismiss(goodbye(packet.GoodbyeError, err.Error()), 0)
		return conn.ErrClosing
	}
	c.out.Attach(c.session)
	c.loggedIn.Store(new(time.Now()))
	c.out.send(packet.NewReply(p.Type, p.CID, packet.StatusOK))
	return nil
}
