package openmq

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/argon2"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// password is every user's.
const password = "sésame ouvre-toi"

var cheapHash = func() string {
	salt, encode := []byte("saltsalt"), base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf("$argon2id$v=19$m=8,t=1,p=1$%s$%s", encode(salt), encode(argon2.IDKey([]byte(password), salt, 1, 8, 1, 32)))
}()

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startAlone starts a front end on a cluster of its own, which may so be given users.
func startAlone(t *testing.T) *frontEnd {
	t.Helper()
	config, stop, err := startBroker()
	check(t, err)
	t.Cleanup(stop)
	return start(t, config)
}

// in returns the front end for use in a subtest.
func (f *frontEnd) in(t *testing.T) *frontEnd {
	return &frontEnd{Server: f.Server, t: t, address: f.address, log: f.log}
}

func (f *frontEnd) cluster() *cluster.Node { return f.config.Node.(*cluster.Node) }

func (f *frontEnd) putUser(name string, roles ...string) string {
	f.t.Helper()
	nodetest.PutUser(f.t, f.cluster(), meta.User{Name: name, Roles: roles, Credentials: []byte(cheapHash)})
	return name
}

// set gives a destination or a policy settings, as pairs of key and text.
func (f *frontEnd) set(d message.Destination, pairs ...string) message.Destination {
	f.t.Helper()
	change := meta.Configure{Destination: d}
	for i := 0; i < len(pairs); i += 2 {
		check(f.t, change.Set.Set(pairs[i], pairs[i+1]))
	}
	check(f.t, f.cluster().Editor.Configure(f.t.Context(), change))
	return d
}

func queueNamed(parts ...string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: strings.Join(parts, ".")}
}

func topicNamed(parts ...string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: strings.Join(parts, ".")}
}

// basicLogin answers the broker's challenge, which must be for a password.
func (c *client) basicLogin(user, password string) *packet.Packet {
	c.t.Helper()
	if asked := c.await(packet.AuthenticateRequest).Text(packet.JMQAuthType); asked != packet.AuthBasic {
		c.t.Fatalf("the broker asks for a %s login", asked)
	}
	p := packet.New(packet.Authenticate).SetText(packet.JMQAuthType, packet.AuthBasic)
	p.Body, _ = packet.BasicLogin(user, password)
	return p
}

func (c *client) logInAs(user string, hello *packet.Packet) *client {
	c.t.Helper()
	c.welcome = c.ok(hello)
	c.ok(c.basicLogin(user, password))
	return c.start()
}

func (f *frontEnd) connectAs(user string) *client {
	f.t.Helper()
	return f.dial().logInAs(user, hello())
}

// awaitEviction expects to be told why the connection ends.
func (c *client) awaitEviction(reason string) {
	c.t.Helper()
	if got := c.await(packet.Goodbye).Text(packet.JMQGoodbyeReasonString); !strings.Contains(got, reason) {
		c.t.Fatalf("sent away for %q, want %q", got, reason)
	}
	c.awaitClose()
	c.socket.Close()
}
