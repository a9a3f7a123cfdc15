package stomp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// missedHeartBeats is how many intervals a client may be silent for.
const missedHeartBeats = 3

// loginLimits bound what a client can make a node hold before it has logged in.
// Only a SEND has a body, but some clients end other frames with an extra blank line.
var loginLimits = frame.Limits{Head: 8 << 10, Headers: 64, Body: 64}

var errNoVersion = errors.New("the versions of STOMP spoken here are " + frame.Versions)

// logIn takes a client from its CONNECT to a session.Connection.
func (c *connection) logIn() error {
	var f frame.Frame
	err := c.in.Read(&f)
	switch {
	case err == nil:
		ctx, cancel := context.WithDeadline(c.server.connections.Context(), c.out.LoginDeadline())
		defer cancel()
		err = c.connect(ctx, &f)
	case !badFrame(err):
		return err
	}
	if err == nil || errors.Is(err, conn.ErrClosing) {
		return err
	}
	c.out.Logger.Warn("refusing connection", "reason", err)
	refusal := errorFrame(err, "")
	if errors.Is(err, errNoVersion) {
		refusal.Add("version", frame.Versions)
	}
	c.out.Close(c.out.encoder(refusal), 0)
	return conn.ErrClosing
}

func (c *connection) connect(ctx context.Context, f *frame.Frame) error {
	config := &c.server.config
	if f.Command != frame.Connect && f.Command != frame.Stomp {
		return fmt.Errorf("the first frame must be CONNECT or STOMP, not %s", f.Command)
	}
	if accepted, stated := f.Lookup("accept-version"); stated {
		var known bool
		if c.version, known = frame.Negotiate(accepted); !known {
			return errNoVersion
		}
	}
	if c.version == frame.V10 {
		trimPadding(f)
	}
	if err := checkHost(f.Get("host")); err != nil {
		return err
	}
	outgoing, incoming, err := agreeOnHeartBeats(f, c.version, config.minHeartBeat)
	if err != nil {
		return err
	}
	health, _ := config.Node.Health()
	if reason := c.server.reasonToLeave(health); reason != nil {
		c.out.dismiss(reason, 0)
		return conn.ErrClosing
	}
	identity, err := identify(ctx, config.Broker.Guard(), c.out.Peer, f)
	if err != nil {
		return err
	}
	if err := c.openSession(ctx, identity, f, missedHeartBeats*incoming); err != nil {
		return err
	}

	connected := frame.New(frame.Connected, "version", c.version.String(), "server", "Quorate/"+config.Version, "session", rand.Text())
	if c.version > frame.V10 {
		connected.Add("heart-beat", fmt.Sprintf("%d,%d", outgoing.Milliseconds(), incoming.Milliseconds()))
	}
	connected.Add("quorate-cluster", config.Node.ClusterID()) // a bridge uses it to detect a loop
	if id, asked := f.Lookup("request-id"); asked {
		connected.Add("response-id", id)
	}
	c.out.greet(connected, c.version)
	c.in.Version, c.in.Limits = c.version, frameLimits
	if outgoing > 0 {
		c.out.SendHeartbeats(outgoing/2, frame.HeartBeat) // twice as often as promised, since some clients allow little for delay
	}
	return nil
}

// checkHost refuses a name that can only be one of RabbitMQ's virtual hosts, because that client expects destinations
// that others cannot see. "/" is the default there, and Java writes a slash before an address.
func checkHost(host string) error {
	name, rooted := strings.CutPrefix(host, "/")
	if address, _, err := net.SplitHostPort(name); err == nil {
		name = address
	}
	if !rooted || name == "" || net.ParseIP(name) != nil {
		return nil
	}
	return fmt.Errorf("host is %.64q, and there are no virtual hosts: all clients share the destinations. Give the node's name, or /", host)
}

// agreeOnHeartBeats grants what the client asks for, but no interval below shortest.
func agreeOnHeartBeats(f *frame.Frame, version frame.Version, shortest time.Duration) (outgoing, incoming time.Duration, _ error) {
	text, stated := f.Lookup("heart-beat")
	if !stated || version == frame.V10 {
		return 0, 0, nil
	}
	var intervals [2]time.Duration
	offered, wanted, _ := strings.Cut(text, ",")
	for i, part := range [...]string{wanted, offered} {
		millis, err := strconv.ParseUint(strings.TrimSpace(part), 10, 32)
		if err != nil {
			return 0, 0, fmt.Errorf("heart-beat is %.32q, and must be two numbers of milliseconds, as in 10000,10000", text)
		}
		if millis > 0 {
			intervals[i] = max(time.Duration(millis)*time.Millisecond, shortest)
		}
	}
	return intervals[0], intervals[1], nil
}

func identify(ctx context.Context, guard *auth.Guard, peer auth.Peer, f *frame.Frame) (auth.Identity, error) {
	if login := f.Get("login"); login != "" {
		return guard.Login(ctx, peer, login, f.Get("passcode"))
	}
	return guard.Guest(peer)
}

func (c *connection) openSession(ctx context.Context, identity auth.Identity, f *frame.Frame, maxSilence time.Duration) (err error) {
	broker := c.server.config.Broker
	if !c.out.CountInLimit(false) {
		c.out.dismiss(errors.New("the node has its limit of connections"), 0)
		return conn.ErrClosing
	}
	c.names, c.ids = namespace(rand.Text()), messageid.NewSource()
	c.headers = headerReader{names: c.names, user: identity.Name, node: c.server.config.Node}
	options := session.ConnectOptions{
		ID: session.NewConnectionID(), Identity: identity, Peer: c.out.Peer, Protocol: "stomp", Agent: "STOMP " + c.version.String(),
		SingleThreaded: true,
	}
	// STOMP has no frame that throttles. Admit stops the reader if the client sends faster than the cluster stores.
	if c.session, err = broker.Connect(options, session.Client{Drop: c.drop, Probe: func() { c.out.Heartbeat(frame.HeartBeat) }}); err != nil {
		return err
	}
	c.out.LoggedIn(c.session, maxSilence)
	if err := c.session.SetClientID(ctx, cmp.Or(f.Get("client-id"), f.Get("activemq.client-id"), f.Get("activemq.clientId")), false); err != nil {
		return err
	}
	c.session.SetStarted(true)
	c.plain, err = newSenders(c.session, session.AutoAck)
	return err
}
