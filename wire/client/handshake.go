package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// open dials and logs in. The link's goroutines do not run yet, and the caller
// does not hold the lock.
func (l *link) open(ctx context.Context) error {
	var welcome, challenge *packet.Packet
	route, err := l.findRoute(ctx)
	if err != nil {
		return err
	}
	timeout := l.conn.config.connectTimeout
	err = step(ctx, timeout, func(ctx context.Context) (err error) {
		if l.socket, err = l.dial(ctx, route); err != nil {
			return err
		}
		defer closeWhenDone(ctx, l.socket)()
		l.reader = packet.NewReader(l, packet.MaxHeadSize)
		welcome, challenge, err = l.hello()
		return err
	})
	if err == nil {
		err = step(ctx, timeout, func(ctx context.Context) error {
			defer closeWhenDone(ctx, l.socket)()
			return l.login(challenge)
		})
	}
	if err != nil {
		if l.socket != nil {
			l.socket.Close()
		}
		return err
	}
	l.reader.SetLimit(packet.MaxSize)
	l.adopt(welcome)
	return nil
}

// step runs op within a timeout, where 0 is none. Its expiry is not reported as a
// context's error, which callers would take for that of their own.
func step(ctx context.Context, timeout time.Duration, op func(context.Context) error) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := op(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		<-waitIfDue(ctx)
	}
	if ctx.Err() != nil {
		return fmt.Errorf("no answer within %v", timeout)
	}
	return plainly(err)
}

// waitIfDue covers the moment in which a socket has noticed a context's
// deadline and the context has not.
func waitIfDue(ctx context.Context) <-chan struct{} {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return ctx.Done()
	}
	return closedChannel
}

// closeWhenDone interrupts I/O on socket when ctx ends, until stop is called.
func closeWhenDone(ctx context.Context, socket net.Conn) (stop func()) {
	closed := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		socket.Close()
		close(closed)
	})
	return func() {
		if !cancel() {
			<-closed
		}
	}
}

var errHungUp = errors.New("the broker closed the connection")

// plainly strips from a network error the addresses that the caller adds itself.
func plainly(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Err != nil {
		return op.Err
	}
	return err
}

func (l *link) hello() (welcome, challenge *packet.Packet, err error) {
	c := l.conn
	hello := packet.New(packet.Hello).
		SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).
		SetText(packet.JMQVersion, "6.0").
		SetText(packet.JMQUserAgent, "Quorate Go client").
		SetInt(packet.JMQRBufferSize, int32(c.config.chunk)).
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

	if welcome, err = l.exchange(hello); err != nil {
		return nil, nil, err
	}
	if welcome.Status() == packet.StatusMoved && welcome.Text(packet.JMQStoreOwner) != "" {
		if owner, ok := l.announced(welcome.Text(packet.JMQStoreOwner), welcome); ok {
			l.redirect = owner
		}
	}
	if err := refusal(welcome); err != nil {
		l.learnMore(welcome)
		return nil, nil, err
	}
	challenge, err = l.expect(packet.AuthenticateRequest)
	return welcome, challenge, err
}

func (l *link) login(challenge *packet.Packet) (err error) {
	config := &l.conn.config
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
	reply, err := l.exchange(answer)
	if err != nil {
		return err
	}
	return refusal(reply)
}

// exchange sends a request and reads its reply. Request numbers only grow, so a
// HELLO's can serve the cluster as the epoch of the connection.
func (l *link) exchange(p *packet.Packet) (*packet.Packet, error) {
	l.conn.mu.Lock()
	p.CID = l.conn.nextRequest()
	l.conn.mu.Unlock()
	p.Flags |= packet.FlagWantsReply
	data, err := p.Append(nil)
	if err != nil {
		return nil, err
	}
	if _, err := l.socket.Write(data); err != nil {
		return nil, err
	}
	return l.expect(p.Type.Reply())
}

func (l *link) expect(want packet.Type) (*packet.Packet, error) {
	for {
		p := new(packet.Packet)
		if err := l.reader.Read(p); err != nil {
			return nil, err
		}
		switch p.Type {
		case want:
			p.Body = l.reader.KeepBody(p)
			return p, nil
		case packet.Goodbye:
			return nil, farewell(p)
		case packet.Info, packet.Ping:
		default:
			return nil, fmt.Errorf("expected %v from the broker and got %v", want, p.Type)
		}
	}
}

// adopt takes over the terms of a HELLO_REPLY, and gives up what cannot be
// repeated safely under them.
func (l *link) adopt(welcome *packet.Packet) {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	l.extended = welcome.Int(packet.QuorateProtocol) == packet.QuorateProtocolVersion
	l.resendWindow = time.Duration(welcome.Int(packet.QuorateResendWindow)) * time.Millisecond
	l.credit = creditIn(welcome)

	id := welcome.Int(packet.JMQConnectionID)
	if id != c.id || !l.extended {
		cause := fmt.Errorf("%w: the broker could not resume the connection", ErrDisconnected)
		c.failUnsent(cause, func(s *send) bool { return s.written() })
		c.streams = newStreams()
		if !l.extended {
			c.abandonDeliveries(cause)
		}
	}
	if c.ids == (idSource{}) {
		c.ids = newIDSource(l.socket.LocalAddr())
	}
	c.id, c.storeSession = id, welcome.Int(packet.JMQStoreSession)
	if c.clusterID == "" {
		c.clusterID = welcome.Text(packet.JMQClusterID)
	}
	l.learn(welcome)
}

// creditIn returns how many sends p allows. A negative number means any.
func creditIn(p *packet.Packet) int {
	if !p.Has(packet.JMQSize) {
		return packet.Unlimited
	}
	return int(p.Int(packet.JMQSize))
}
