package openmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// maxLoginPacketSize bounds what a client can make a node hold before it has logged in.
const maxLoginPacketSize = 8 << 10

const basicLoginHint = "a Java client did not answer the basic login: imq.jar 6.3.0 to 6.9.0 needs imqutil.jar " +
	"on its class path for that; or else set openmq_login to digest, and the passwords again"

// handshake takes a client from its HELLO to a checked password. When it refuses a client,
// it closes the connection in order and returns conn.ErrClosing.
type handshake struct {
	server *Server
	out    writer
	in     *packet.Reader

	// The HELLO sets these.
	client    capabilities
	options   session.ConnectOptions
	addresses addressList // as the client was told them
	// canMove says that a refusal makes the client try another node. On its first connect the Java client
	// throws an exception at any refusal, whatever other addresses it has. So it is served if at all possible.
	canMove  bool
	draining bool

	// The AUTHENTICATE sets these, and options.Identity.
	user     string
	loginCID int64
}

func (h *handshake) run() error {
	hello, err := h.expect(packet.Hello)
	if err != nil {
		return err
	}
	h.client = capabilitiesOf(hello, !h.server.config.DisableHA)
	h.canMove = h.client.extended || hello.Has(packet.JMQConnectionID)
	if refusal := h.refusal(hello); refusal != nil {
		h.out.dismiss(refusal, 0)
		return conn.ErrClosing
	}
	h.answerHello(hello)
	if err := h.authenticate(hello); err != nil {
		return err
	}
	if !h.out.CountInLimit(!h.canMove) { // the node may have filled since the HELLO
		h.out.dismiss(failure(packet.Authenticate, h.loginCID, packet.StatusUnavailable, h.reasonFull()).
			SetText(packet.QuorateCause, packet.CauseNodeFull), 0)
		return conn.ErrClosing
	}
	return nil
}

func (h *handshake) expect(want packet.Type) (*packet.Packet, error) {
	p := new(packet.Packet)
	if err := readPacket(h.in, p); err != nil {
		return nil, fmt.Errorf("expecting %v: %w", want, err)
	}
	if p.Type != want {
		return nil, fmt.Errorf("expecting %v, got %v", want, p.Type)
	}
	return p, nil
}

// refusal returns the reply that refuses a HELLO, or nil to accept it.
func (h *handshake) refusal(hello *packet.Packet) *packet.Packet {
	config := &h.server.config
	if level := hello.Int(packet.JMQProtocolLevel); level != packet.ProtocolLevel {
		return h.refuseHello(hello, packet.StatusBadVersion,
			fmt.Sprintf("protocol level %d is not spoken, only %d (OpenMQ 5 and later)", level, packet.ProtocolLevel)).
			SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel)
	}
	health, _ := config.Node.Health()
	if !h.client.extended {
		health = h.server.healthOnceStarted()
	}
	h.draining = health.Cause == readiness.CauseDraining
	switch {
	case h.draining && h.canMove:
		return h.redirect(hello, packet.CauseDraining, health.Reason)
	case !health.Ready && !h.draining:
		return h.redirect(hello, packet.CauseNoQuorum, health.Reason)
	case h.canMove && config.options.Limit.Full():
		return h.redirect(hello, packet.CauseNodeFull, h.reasonFull())
	}
	// Another cluster would report the client's transactions in doubt as rolled back.
	if theirs, ours := hello.Text(packet.JMQClusterID), config.Node.ClusterID(); theirs != "" && theirs != ours {
		return h.refuseHello(hello, packet.StatusBadRequest,
			fmt.Sprintf("the connection belongs to cluster %.64q, and this is cluster %q", theirs, ours))
	}
	return nil
}

func (h *handshake) reasonFull() string {
	return fmt.Sprintf("it has its limit of %d connections", h.server.config.options.Limit.Limit())
}

func (h *handshake) refuseHello(hello *packet.Packet, status packet.Status, reason string) *packet.Packet {
	h.out.Logger.Warn("refusing connection", "reason", reason)
	return failure(packet.Hello, hello.CID, status, reason)
}

// redirect returns a refusal that names another node, if there is one and the client can move.
// It logs nothing: clients retry all through an outage, which the node logs once.
func (h *handshake) redirect(hello *packet.Packet, cause, reason string) *packet.Packet {
	reply := failure(packet.Hello, hello.CID, packet.StatusUnavailable, reason).SetText(packet.QuorateCause, cause)
	if addresses := addressList(h.server.config.Node.ClientAddresses()); h.canMove && len(addresses) > 1 {
		reply.SetInt(packet.JMQStatus, int32(packet.StatusMoved)).SetText(packet.JMQStoreOwner, brokerAddress(addresses[0]))
		if h.client.extended { // that node may refuse too
			reply.SetText(packet.JMQBrokerList, addresses.String())
		}
	}
	return reply
}

func (h *handshake) answerHello(hello *packet.Packet) {
	h.options = session.ConnectOptions{
		ID:    hello.Int(packet.JMQConnectionID),
		Epoch: uint64(hello.CID),
		Peer:  h.out.Peer, Protocol: "openmq", Agent: hello.Text(packet.JMQUserAgent),
	}
	if h.options.Resumed = h.options.ID > 0; !h.options.Resumed {
		h.options.ID = session.NewConnectionID()
	}
	config := &h.server.config
	reply := packet.NewReply(packet.Hello, hello.CID, packet.StatusOK).
		SetLong(packet.JMQConnectionID, h.options.ID).
		SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).
		SetText(packet.JMQVersion, config.Version).
		// This decides XAResource.isSameRM. A branch can be joined only on the connection
		// that holds its work, so each connection is a resource manager of its own.
		SetLong(packet.JMQBrokerSessionID, h.options.ID).
		SetBool(packet.JMQHA, h.client.highlyAvailable).
		SetText(packet.JMQClusterID, config.Node.ClusterID())
	if h.addresses = config.Node.ClientAddresses(); len(h.addresses) > 0 {
		reply.SetText(packet.JMQBrokerList, h.addresses.String())
	}
	if h.client.extended {
		reply.SetInt(packet.QuorateProtocol, packet.QuorateProtocolVersion).
			SetLong(packet.QuorateResendWindow, session.ResendWindow.Milliseconds())
	}
	h.out.send(reply)
}

func (h *handshake) authenticate(hello *packet.Packet) error {
	guard := h.server.config.Broker.Guard()
	method, nonce := packet.AuthBasic, []byte(nil)
	if guard.AsksDigest() {
		method, nonce = packet.AuthDigest, []byte(rand.Text())
	}
	challenge := packet.New(packet.AuthenticateRequest).
		SetInt(packet.JMQStatus, int32(packet.StatusOK)).
		SetBool(packet.JMQChallenge, true).
		SetText(packet.JMQAuthType, method)
	challenge.CID, challenge.Body = hello.CID, nonce
	h.out.send(challenge)

	p, err := h.expect(packet.Authenticate)
	if err != nil {
		if method == packet.AuthBasic && !h.client.extended {
			h.server.hintAtBasic.Do(func() { h.out.Logger.Warn(basicLoginHint) })
		}
		return err
	}
	user, secret, err := packet.ParseLogin(p.Body)
	if err != nil {
		return err
	}
	h.user, h.loginCID = user, p.CID
	if method == packet.AuthDigest {
		h.options.Identity, err = guard.LoginDigest(h.out.Peer, user, nonce, secret)
	} else {
		var password string
		if password, err = packet.BasicPassword(secret); err != nil {
			return err
		}
		ctx, cancel := context.WithDeadline(h.out.Context(), h.out.LoginDeadline())
		defer cancel()
		h.options.Identity, err = guard.Login(ctx, h.out.Peer, user, password)
	}
	if err != nil {
		return h.refuseLogin(err)
	}
	return nil
}

func (h *handshake) refuseLogin(reason error) error {
	h.out.Logger.Warn("refusing connection", "user", h.server.config.Broker.Guard().NameForLog(h.user), "reason", reason)
	h.out.send(failure(packet.Authenticate, h.loginCID, h.client.statusOf(reason), reason.Error()))
	h.out.dismiss(goodbye(packet.GoodbyeError, reason.Error()), 0)
	return conn.ErrClosing
}

func (h *handshake) newRedirector() *redirector {
	return &redirector{
		out: h.out, node: h.server.config.Node, client: h.client, loggedIn: time.Now(),
		told: h.addresses, live: h.addresses, joinedInDrain: h.draining,
	}
}
