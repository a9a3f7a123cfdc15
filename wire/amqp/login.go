package amqp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
)

// loginFrameSize bounds what a client can make a node hold before it has logged in.
const loginFrameSize = 8 << 10

// openTimeout is how long a client may take to open after SASL. Qpid JMS is silent until the application
// first uses the connection, since that may still set the client ID.
const openTimeout = time.Hour

// The mechanisms of SASL.
const (
	external  = "EXTERNAL"
	plain     = "PLAIN"
	anonymous = "ANONYMOUS"
)

// login is who a client is. With an error it is nobody, and hears that in a close, which unlike SASL can give the reason.
type login struct {
	identity auth.Identity
	err      error
}

// authenticate takes a client through its protocol headers, and through SASL if it asks for that.
func (c *connection) authenticate() (who login, _ error) {
	ctx, cancel := context.WithDeadline(c.server.connections.Context(), c.out.LoginDeadline())
	defer cancel()
	header, err := c.in.ReadHeader()
	if err != nil {
		return who, err
	}
	switch header {
	case frame.Header:
		if who = c.asGuest(); errors.Is(who.err, auth.ErrBadLogin) {
			c.out.sendHeader(frame.SASLHeader)
			return who, c.hangUp(who.err)
		}
	case frame.SASLHeader:
		c.out.sendHeader(frame.SASLHeader)
		if who, err = c.exchangeSASL(ctx); err != nil {
			return who, err
		}
		if who.err == nil && c.out.CountInLimit(false) {
			c.out.ExtendLogin(openTimeout)
		}
		if header, err = c.in.ReadHeader(); err != nil {
			return who, err
		}
	default:
		c.out.sendHeader(frame.SASLHeader)
		return who, c.hangUp(wrongHeader(header))
	}
	if c.out.sendHeader(frame.Header); header != frame.Header {
		return who, c.hangUp(wrongHeader(header))
	}
	return who, nil
}

func wrongHeader(header string) error {
	return fmt.Errorf("the protocol header %q is not that of AMQP 1.0; AMQP 0-9-1 is another protocol", header)
}

// hangUp ends a connection that has not come far enough for a close frame.
func (c *connection) hangUp(reason error) error {
	c.out.Logger.Warn("refusing connection", "reason", reason)
	c.out.Close(nil, 0)
	return conn.ErrClosing
}

func (c *connection) asGuest() (who login) {
	who.identity, who.err = c.server.config.Broker.Guard().Guest(c.out.Peer)
	return who
}

func (c *connection) exchangeSASL(ctx context.Context) (who login, _ error) {
	// A client that has a certificate chooses EXTERNAL and tries nothing else, so that is offered only if it will work.
	offered, certified := []string{plain, anonymous}, login{err: fmt.Errorf("%w: tls.client_login is off", auth.ErrBadLogin)}
	if config := &c.server.config; config.CertificateLogin {
		certified.identity, certified.err = config.Broker.Guard().LoginCertificate(c.out.Peer)
	}
	if !errors.Is(certified.err, auth.ErrBadLogin) {
		offered = []string{external, plain, anonymous}
	}
	c.sendSASL(&frame.SASLMechanisms{Mechanisms: offered})
	init, err := readSASL[*frame.SASLInit](c)
	if err != nil {
		return who, err
	}
	switch init.Mechanism {
	case anonymous:
		c.sendSASL(&frame.SASLOutcome{Code: frame.SASLOK})
		return c.asGuest(), nil
	case external:
		if who = certified; who.err == nil && len(init.Response) > 0 && string(init.Response) != who.identity.Name {
			who.err = fmt.Errorf("%w: EXTERNAL takes no other user to act for", auth.ErrBadLogin)
		}
	case plain:
		response, err := c.responseTo(init)
		if err != nil {
			return who, err
		}
		who.identity, who.err = c.checkPassword(ctx, response)
	default:
		who.err = fmt.Errorf("%w: the SASL mechanism %.32q was not offered", auth.ErrBadLogin, init.Mechanism)
	}
	switch {
	case who.err == nil:
		c.sendSASL(&frame.SASLOutcome{Code: frame.SASLOK})
		return who, nil
	case errors.Is(who.err, auth.ErrBadLogin):
		c.sendSASL(&frame.SASLOutcome{Code: frame.SASLAuth})
	default:
		c.sendSASL(&frame.SASLOutcome{Code: frame.SASLTemporary})
	}
	return who, c.hangUp(who.err)
}

// responseTo returns the client's response, and asks for it if it did not come at once.
func (c *connection) responseTo(init *frame.SASLInit) (string, error) {
	if len(init.Response) > 0 {
		return string(init.Response), nil
	}
	c.sendSASL(&frame.SASLChallenge{})
	response, err := readSASL[*frame.SASLResponse](c)
	if err != nil {
		return "", err
	}
	return string(response.Response), nil
}

func (c *connection) checkPassword(ctx context.Context, response string) (auth.Identity, error) {
	parts := strings.SplitN(response, "\x00", 3)
	if len(parts) < 3 || parts[0] != "" && parts[0] != parts[1] {
		return auth.Identity{}, fmt.Errorf("%w: PLAIN takes a user and a password, and no other user to act for", auth.ErrBadLogin)
	}
	return c.server.config.Broker.Guard().Login(ctx, c.out.Peer, parts[1], parts[2])
}

func (c *connection) sendSASL(body frame.Body) { c.out.send(0, body) }

// readSASL reads the frame that the exchange needs next. SASL has no way to answer any other.
func readSASL[B frame.Body](c *connection) (want B, _ error) {
	f, err := c.in.Read()
	var body frame.Body
	if err == nil {
		body, _, err = c.decoder.Decode(f)
	}
	if _, malformed := errors.AsType[*frame.Error](err); malformed {
		return want, c.hangUp(err)
	} else if err != nil {
		return want, err
	}
	got, ok := body.(B)
	if !ok {
		return want, c.hangUp(fmt.Errorf("%s came in place of %s", frame.Name(body), frame.Name(want)))
	}
	return got, nil
}
