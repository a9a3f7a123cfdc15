package openmq

import (
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// Each of these users has one role for each letter of its name: to read, write or create under "t.".
var lettered = []string{"r", "w", "c", "rw", "rc", "wc", "rwc"}

// scene is what one user's try at one operation works on. Each queue and topic but the missing one exists.
type scene struct {
	name                                 string
	queue, alias, topic, missing, public message.Destination
}

// operation is one thing that a client can ask for, in each protocol that has it.
type operation struct {
	name string
	// needs lists the rights as letters. "?" is any one of them, and "admin" that role.
	needs  string
	openmq func(c *trial, s scene)
	stomp  func(c *stompTrial, s scene)
}

func (o operation) allows(user string) bool {
	switch {
	case user == auth.AdminRole || o.needs == "":
		return true
	case user == auth.MonitorRole || o.needs == auth.AdminRole:
		return false
	}
	return o.needs == "?" || strings.Trim(o.needs, user) == ""
}

// spares reports whether a user has more than the operation needs, so that its success would show nothing.
func (o operation) spares(user string) bool {
	least := map[string]string{"": auth.MonitorRole, "?": "r w c"}[o.needs]
	return o.allows(user) && user != o.needs && !slices.Contains(strings.Fields(least), user)
}

var operations = []operation{
	{"stay connected", "", func(c *trial, s scene) {
		c.do(packet.New(packet.SetClientID).SetText(packet.JMQClientID, s.name))
		c.do(packet.New(packet.Ping))
		c.do(packet.New(packet.GenerateUID))
		c.do(packet.New(packet.Stop))
		c.do(packet.New(packet.RecoverTransaction))
		c.do(inSession(packet.DestroySession, c.session(0)))
		c.do(packet.New(packet.Goodbye))
	}, func(c *stompTrial, _ scene) {
		c.do(frame.Begin, "transaction", "t")
		c.do(frame.Abort, "transaction", "t")
		c.do(frame.Disconnect)
	}},
	{"use a temporary queue", "", func(c *trial, _ scene) {
		d := newTemporaryQueue()
		c.do(packet.New(packet.CreateDestination).SetTarget(d))
		c.send(d, 0, d)
		c.browse(d)
		c.consume(addConsumer(0, d), ack)
		c.do(packet.New(packet.DestroyDestination).SetTarget(d))
	}, func(c *stompTrial, _ scene) {
		c.do(frame.Send, "destination", "/temp-queue/x", "reply-to", "/temp-queue/x")
		c.consume("/temp-queue/x", frame.Ack)
	}},
	{"name a queue", "?", func(c *trial, s scene) { c.do(packet.New(packet.CreateDestination).SetTarget(s.queue)) }, nil},
	{"verify a queue", "?", func(c *trial, s scene) { c.do(packet.New(packet.VerifyDestination).SetTarget(s.queue)) }, nil},
	{"create a queue", "c", func(c *trial, s scene) { c.do(packet.New(packet.CreateDestination).SetTarget(s.missing)) }, nil},
	sending("send", "w", func(s scene) message.Destination { return s.queue }),
	sending("send to an alias", "w", func(s scene) message.Destination { return s.alias }),
	sending("send to a new queue", "wc", func(s scene) message.Destination { return s.missing }),
	sending("publish", "w", func(s scene) message.Destination { return s.topic }),
	sending("publish to a wildcard", "w", func(s scene) message.Destination { return topicNamed("t", s.name, ">") }),
	sending("publish to all topics", "admin", func(scene) message.Destination { return topicNamed("*", "*") }),
	sending("send where no roles are set", "admin", func(scene) message.Destination { return queueNamed("unset") }),
	{"name a reply-to", "w", func(c *trial, s scene) { c.send(s.public, 0, s.queue) },
		func(c *stompTrial, s scene) {
			c.do(frame.Send, "destination", path(s.public), "reply-to", path(s.queue))
		}},
	{"send in a transaction", "w", func(c *trial, s scene) {
		c.own = c.session(0)
		id := c.begin(c.own)
		c.send(s.queue, id, message.Destination{})
		c.do(local(packet.PrepareTransaction, id))
		c.do(local(packet.CommitTransaction, id))
		c.do(local(packet.VerifyTransaction, id))
		c.do(local(packet.RollbackTransaction, c.begin(c.own)))
	}, func(c *stompTrial, s scene) {
		c.do(frame.Begin, "transaction", "t")
		c.do(frame.Send, "destination", path(s.queue), "transaction", "t")
		c.do(frame.Commit, "transaction", "t")
	}},
	{"send in an XA transaction", "w", func(c *trial, s scene) {
		b := newBranch()
		c.send(s.queue, c.do(b.request(packet.StartTransaction, 0)).Int(packet.JMQTransactionID), message.Destination{})
		for _, step := range []packet.Type{packet.EndTransaction, packet.PrepareTransaction, packet.CommitTransaction} {
			c.do(b.request(step, 0))
		}
	}, nil},
	{"browse", "r", func(c *trial, s scene) { c.browse(s.queue) }, nil},
	{"browse an alias", "r", func(c *trial, s scene) { c.browse(s.alias) }, nil},
	{"browse dead messages", "admin", func(c *trial, _ scene) { c.do(packet.New(packet.Browse).SetTarget(deadQueue)) }, nil},
	{"consume", "r", func(c *trial, s scene) { c.consume(addConsumer(0, s.queue), ack) },
		func(c *stompTrial, s scene) { c.consume(path(s.queue), frame.Ack) }},
	{"consume an alias and give back", "r", func(c *trial, s scene) {
		c.consume(addConsumer(0, s.alias), func(m ...*packet.Packet) *packet.Packet { return listing(packet.Redeliver, m...) })
	}, func(c *stompTrial, s scene) { c.consume(path(s.alias), frame.Nack) }},
	listening("consume a new queue", "rc", func(s scene) message.Destination { return s.missing }),
	listening("consume dead messages", "admin", func(scene) message.Destination { return deadQueue }),
	listening("subscribe", "r", func(s scene) message.Destination { return s.topic }),
	listening("subscribe to a wildcard", "r", func(s scene) message.Destination { return topicNamed("t", s.name, "*") }),
	listening("subscribe across a closed policy", "admin", func(scene) message.Destination { return topicNamed("t", "*", "later") }),
	listening("subscribe across a closed topic", "admin", func(scene) message.Destination { return topicNamed("t", "*") }),
	listening("subscribe to all topics", "admin", func(scene) message.Destination { return topicNamed(">") }),
	{"share a subscription", "r", func(c *trial, s scene) {
		c.do(addConsumer(0, s.topic).SetText(packet.JMQSharedSubscriptionName, s.name).SetBool(packet.JMQJMSShare, true))
	}, func(c *stompTrial, s scene) { c.subscribe(path(s.topic), "shared-subscription-name", s.name) }},
	{"make a durable subscription", "rc", func(c *trial, s scene) { c.do(durable(s.topic, "new"+s.name)) },
		func(c *stompTrial, s scene) { c.durable(s.topic, "new"+s.name) }},
	{"resume a durable subscription", "r", func(c *trial, s scene) { c.do(durable(s.topic, s.name)) },
		func(c *stompTrial, s scene) { c.durable(s.topic, s.name) }},
	{"replace a durable subscription", "rc", func(c *trial, s scene) { c.do(durable(topicNamed("public"), s.name)) },
		func(c *stompTrial, s scene) { c.durable(topicNamed("public"), s.name) }},
	{"delete a durable subscription", "rc", func(c *trial, s scene) {
		c.do(packet.New(packet.DeleteConsumer).SetText(packet.JMQDurableName, s.name))
	}, func(c *stompTrial, s scene) { c.do(frame.Unsubscribe, "id", "s", "durable-subscriber-name", s.name) }},
}

var deadQueue = queueNamed("mq.sys.dmq")

func sending(name, needs string, to func(scene) message.Destination) operation {
	return operation{name, needs,
		func(c *trial, s scene) { c.send(to(s), 0, message.Destination{}) },
		func(c *stompTrial, s scene) { c.do(frame.Send, "destination", path(to(s))) }}
}

func listening(name, needs string, to func(scene) message.Destination) operation {
	return operation{name, needs,
		func(c *trial, s scene) { c.do(addConsumer(0, to(s))) },
		func(c *stompTrial, s scene) { c.subscribe(path(to(s))) }}
}

func durable(d message.Destination, name string) *packet.Packet {
	return addConsumer(0, d).SetText(packet.JMQDurableName, name).SetBool(packet.JMQJMSShare, true)
}

func TestEveryOperationAsEveryUser(t *testing.T) {
	t.Parallel()
	f := startAlone(t)
	users := append([]string{f.putUser(auth.AdminRole, auth.AdminRole), f.putUser(auth.MonitorRole, auth.MonitorRole)}, lettered...)
	for _, name := range lettered {
		f.putUser(name, strings.Split(name, "")...)
	}
	const byLetter, toAll = "r=read,w=write,c=create", "r=read+write+create,w=read+write+create,c=read+write+create,monitor=read+write+create"
	for _, named := range []func(...string) message.Destination{queueNamed, topicNamed} {
		f.set(named("t.>"), "roles", byLetter)
		f.set(named("public>"), "roles", toAll)
	}
	f.set(queueNamed("mq.other.>"), "roles", toAll)
	f.set(topicNamed("t.closed.>"), "roles", "nobody=read")
	f.set(topicNamed("t.secret"), "roles", "nobody=read")

	for _, o := range operations {
		t.Run(o.name, func(t *testing.T) {
			f := f.in(t)
			stage := f.stage()
			for _, user := range slices.DeleteFunc(slices.Clone(users), o.spares) {
				c := &trial{client: f.connectAs(user)}
				c.own = c.session(packet.AckModeClient)
				o.openmq(c, stage.next(o.allows(user)))
				if c.socket.Close(); (c.refusal == "") != o.allows(user) {
					t.Errorf("OpenMQ as %s: refused %q", user, c.refusal)
				}
				if o.stomp == nil {
					continue
				}
				s := f.dialStomp()
				s.do(frame.Connect, "accept-version", "1.2", "login", user, "passcode", password)
				o.stomp(s, stage.next(o.allows(user)))
				if s.conn.Close(); (s.refusal == "") != o.allows(user) || s.refusal != "" && !strings.Contains(s.refusal, "forbidden") {
					t.Errorf("STOMP as %s: refused %q", user, s.refusal)
				}
			}
		})
	}
	t.Run("anonymous", func(t *testing.T) { testAnonymous(f.in(t)) })
}

// stage sets scenes. One serves all who will be refused, and so shows that they changed nothing.
type stage struct {
	admin   *client
	refused scene
}

func (f *frontEnd) stage() *stage {
	s := &stage{admin: f.connectAs(auth.AdminRole)}
	s.refused = s.next(true)
	f.t.Cleanup(func() {
		s.admin.holdsOnly(s.refused.queue, "secret")
		s.admin.subscribe(durable(s.refused.topic, s.refused.name)).receive("secret", 1)
		if f.cluster().Catalog().Lookup(s.refused.missing) != nil {
			f.t.Error("a refused client created a queue")
		}
	})
	return s
}

func (st *stage) next(allowed bool) scene {
	if !allowed {
		return st.refused
	}
	name, admin := uniqueName(), st.admin
	s := scene{
		name: name, queue: queueNamed("t", name), topic: topicNamed("t", name, "news"), missing: queueNamed("t", name, "missing"),
		public: queueNamed("public"), alias: queueNamed("public", name), // a name to which everyone has every right
	}
	admin.front.set(s.queue, "aliases", s.alias.Name)
	admin.ok(admin.subscribe(durable(s.topic, name)).remove())
	admin.producer(s.queue).send("secret")
	admin.producer(s.topic).send("secret")
	return s
}

// Before a login, no request is answered but with a refusal.
func testAnonymous(f *frontEnd) {
	for kind := packet.TextMessage; kind < 90; kind++ {
		c := f.dial()
		c.ok(hello())
		c.await(packet.AuthenticateRequest)
		c.post(c.number(packet.New(kind).SetTarget(queueNamed("public"))))
		if c.awaitClose(); len(c.inbox) > 0 {
			f.t.Errorf("%v got %v", kind, c.inbox[0].Type)
		}
		c.socket.Close()
	}
	for _, login := range [][2]string{{"guest", "guest"}, {"", ""}, {"rwc", ""}, {"rwc", "wrong password"}} {
		c := f.dial()
		c.ok(hello())
		c.call(c.basicLogin(login[0], login[1]), packet.StatusInvalidLogin)
		c.awaitEviction("login refused")
		s := f.dialStomp()
		if s.do(frame.Connect, "login", login[0], "passcode", login[1]); !strings.Contains(s.refusal, "login refused") {
			f.t.Errorf("STOMP as %q: refused %q", login, s.refusal)
		}
	}
	for _, command := range []frame.Command{
		frame.Send, frame.Subscribe, frame.Unsubscribe, frame.Ack, frame.Nack, frame.Begin, frame.Commit, frame.Abort, frame.Disconnect,
	} {
		for _, pipelined := range []string{"", "CONNECT\n\n\x00"} {
			s := f.dialStomp()
			_, _ = s.conn.Write([]byte(pipelined))
			_, _ = s.conn.Write(frame.New(command, "destination", "/queue/public", "receipt", "r").Append(nil, frame.V12))
			for got := new(frame.Frame); s.in.Read(got) == nil; {
				if got.Command != frame.Error {
					f.t.Errorf("%s got %s", command, got.Command)
				}
			}
			s.conn.Close()
		}
	}
	if hints := strings.Count(f.log.String(), "imqutil.jar"); hints != 1 {
		f.t.Errorf("the log has %d hints for Java clients that cannot log in", hints)
	}
	if log := f.log.String(); strings.Contains(log, "wrong password") || strings.Contains(log, password) || strings.Contains(log, "argon2") {
		f.t.Errorf("the log has a secret:\n%s", log)
	}
}
