package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// open dials and logs in. The socket's goroutines do not run yet, and the caller does not hold the lock.
func (sock *socket) open(ctx context.Context) error {
	var welcome, challenge *packet.Packet
	route, err := sock.conn.config.findRoute(ctx, sock.address)
	if err != nil {
		return err
	}
	timeout := sock.conn.config.connectTimeout
	err = withTimeout(ctx, timeout, func(ctx context.Context) (err error) {
		if sock.netConn, err = sock.conn.config.dialRoute(ctx, route); err != nil {
			return err
		}
		defer closeWhenDone(ctx, sock.netConn)()
		sock.reader = packet.NewReader(&sock.packetConn, packet.MaxHeadSize)
		welcome, challenge, err = sock.hello()
		return err
	})
	if err == nil {
		err = withTimeout(ctx, timeout, func(ctx context.Context) error {
			defer closeWhenDone(ctx, sock.netConn)()
			return sock.login(challenge)
		})
	}
	if err != nil {
		if sock.netConn != nil {
			sock.netConn.Close()
		}
		return err
	}
	sock.reader.Limit = packet.MaxSize
	sock.applyHelloReply(welcome)
	return nil
}

// withTimeout runs op with a time-out, where 0 is none. The time-out is not reported as a context's error, because
// callers would mistake that for the end of their own context.
func withTimeout(ctx context.Context, timeout time.Duration, op func(context.Context) error) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := op(ctx)
	// The network may notice the deadline a moment before the context does.
	if deadline, ok := ctx.Deadline(); ok && errors.Is(err, context.DeadlineExceeded) && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return fmt.Errorf("no answer within %v", timeout)
	}
	return withoutAddresses(err)
}

// closeWhenDone interrupts I/O on netConn when ctx ends, until stop is called.
func closeWhenDone(ctx context.Context, netConn net.Conn) (stop func()) {
	closed := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		netConn.Close()
		close(closed)
	})
	return func() {
		if !cancel() {
			<-closed
		}
	}
}

var errHungUp = errors.New("the broker closed the connection")

// withoutAddresses strips the addresses from a network error, since the caller adds its own.
func withoutAddresses(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Err != nil {
		return op.Err
	}
	return err
}

func (sock *socket) hello() (welcome, challenge *packet.Packet, err error) {
	c := sock.conn
	hello := packet.New(packet.Hello).
		SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).
		SetText(packet.JMQVersion, "6.0").
		SetText(packet.JMQUserAgent, "Quorate Go client").
		SetInt(packet.JMQRBufferSize, int32(c.config.flowCount)).
		SetBool(packet.JMQReconnectable, c.config.reconnect).
		SetBool(packet.JMQHAClient, true).
		SetInt(packet.QuorateProtocol, packet.QuorateProtocolVersion)
	c.mu.Lock()
	if c.id != 0 {
		hello.SetLong(packet.JMQConnectionID, c.id)
	}
	if c.clusterID != "" {
		hello.SetText(packet.JMQClusterID, c.clusterID)
	}
	if c.storeSession != 0 {
		hello.SetLong(packet.JMQStoreSession, c.storeSession)
	}
	c.mu.Unlock()

	if welcome, err = sock.exchange(hello); err != nil {
		return nil, nil, err
	}
	if welcome.Status() == packet.StatusMoved && welcome.Text(packet.JMQStoreOwner) != "" {
		if owner, ok := sock.address.announced(welcome.Text(packet.JMQStoreOwner), welcome.Has(packet.QuorateCause)); ok {
			sock.redirect = owner
		}
	}
	if err := refusal(welcome); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		// A node that refuses may see only a part of its cluster, so its list replaces nothing.
		c.addresses.learned = appendBrokers(c.addresses.learned, sock.address, welcome, false)
		return nil, nil, err
	}
	challenge, err = sock.expect(packet.AuthenticateRequest)
	return welcome, challenge, err
}

func (sock *socket) login(challenge *packet.Packet) (err error) {
	config := &sock.conn.config
	method := challenge.Text(packet.JMQAuthType)
	answer := packet.New(packet.Authenticate).SetText(packet.JMQAuthType, method)
	switch method {
	case packet.AuthBasic:
		answer.Body, err = packet.BasicLogin(config.user, config.password)
	case packet.AuthDigest:
		answer.Body, err = packet.DigestLogin(config.user, config.password, challenge.Body)
	default:
		err = fmt.Errorf("the broker asks for a login of the unknown type %q", method)
	}
	if err != nil {
		return err
	}
	reply, err := sock.exchange(answer)
	if err != nil {
		return err
	}
	return refusal(reply)
}

// exchange sends a request and reads its reply. Request numbers only grow, so a
// HELLO's can serve the cluster as the epoch of the connection.
func (sock *socket) exchange(p *packet.Packet) (*packet.Packet, error) {
	sock.conn.mu.Lock()
	p.CID = sock.conn.nextRequest()
	sock.conn.mu.Unlock()
	p.Flags |= packet.FlagWantsReply
	data, err := p.Append(nil)
	if err != nil {
		return nil, err
	}
	if _, err := sock.netConn.Write(data); err != nil {
		return nil, err
	}
	return sock.expect(p.Type.Reply())
}

// applyHelloReply records what the broker has agreed to. If it did not resume the connection, sends and
// acknowledgements that cannot be repeated safely fail.
func (sock *socket) applyHelloReply(welcome *packet.Packet) {
	c := sock.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	sock.extended = welcome.Int(packet.QuorateProtocol) == packet.QuorateProtocolVersion
	sock.resendWindow = time.Duration(welcome.Int(packet.QuorateResendWindow)) * time.Millisecond
	sock.credit = creditIn(welcome)

	id := welcome.Int(packet.JMQConnectionID)
	if id != c.id || !sock.extended {
		cause := fmt.Errorf("%w: the broker could not resume the connection", ErrDisconnected)
		c.failUnsent(cause, func(s *send) bool { return s.written() })
		clear(c.sequences.byDestination)
		c.sequences.forgotten = 0
		if !sock.extended {
			c.abandonDeliveries(cause)
		}
	}
	if c.ids == (messageid.Source{}) {
		c.ids = messageid.NewClientSource(sock.netConn.LocalAddr())
	}
	c.id, c.storeSession = id, welcome.Int(packet.JMQStoreSession)
	if c.clusterID == "" {
		c.clusterID = welcome.Text(packet.JMQClusterID)
	}
	c.addresses.replace(sock.address, welcome, sock.extended)
}

// creditIn returns how many sends p allows. A negative number means any.
func creditIn(p *packet.Packet) int {
	if !p.Has(packet.JMQSize) {
		return packet.Unlimited
	}
	return int(p.Int(packet.JMQSize))
}
