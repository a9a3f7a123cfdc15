package openmq

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func TestUsers(t *testing.T) {
	t.Parallel()
	f := startAlone(t)
	guest, guests := f.connect(), newBranch()
	guest.prepare(guests, guest.producer(newQueue()))
	f.putUser("root", auth.AdminRole)
	guest.awaitEviction("now has users")

	f.set(queueNamed(">"), "roles", "app=read+write+create")
	f.set(topicNamed(">"), "roles", "app=read+write+create")
	for name, test := range map[string]func(*frontEnd){
		"a removed user": testRemovedUser, "a removed right to write": testRemovedWrite, "a removed right to read": testRemovedRead,
		"a wildcard that outgrows its rights": testOutgrownWildcard, "dead messages": testDeadMessages,
		"another's connection": testAnothersConnection, "another's XID": testAnothersXID,
		"guessing": testGuessing, "digest": testDigest,
		"guest's XID": func(f *frontEnd) { f.connectAs("root").ok(guests.request(packet.CommitTransaction, 0)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(f.in(t))
		})
	}
}

func (f *frontEnd) newUser() string { return f.putUser(uniqueName(), "app") }

func (c *client) prepare(b branch, p *producer) {
	c.t.Helper()
	b.work(p, "prepared")
	c.ok(b.request(packet.EndTransaction, 0))
	c.ok(b.request(packet.PrepareTransaction, 0))
}

func testRemovedUser(f *frontEnd) {
	user := f.newUser()
	c, s := f.connectAs(user), f.dialStomp()
	s.do(frame.Connect, "login", user, "passcode", password)
	nodetest.DeleteUser(f.t, f.cluster(), user)
	c.awaitEviction("has been removed")
	if s.read(); !strings.Contains(s.refusal, "has been removed") {
		f.t.Errorf("STOMP was told %q", s.refusal)
	}
	c = f.dial()
	c.ok(hello())
	c.call(c.basicLogin(user, password), packet.StatusInvalidLogin)
}

func testRemovedWrite(f *frontEnd) {
	user, queue := f.newUser(), f.set(newQueue(), "max_depth", "1", "when_full", "block")
	c := f.connectAs(user)
	p, transacted := c.producer(queue), c.session(0)
	p.send("allowed")
	blocked := c.number(p.message("blocked"))
	c.post(blocked)
	staging := c.producerIn(transacted, queue)
	staging.transaction = c.begin(transacted)
	staging.send("staged")

	f.putUser(user)
	c.call(p.message("late"), packet.StatusForbidden)
	c.replyTo(blocked, packet.StatusForbidden)
	f.set(queue, "max_depth", "10")
	c.call(local(packet.CommitTransaction, staging.transaction), packet.StatusTimeout)
	f.putUser(user, "app")
	p.send("allowed again")
	c.holdsOnly(queue, "allowed", "allowed again")
}

func testRemovedRead(f *frontEnd) {
	user, queue := f.newUser(), newQueue()
	receiver, browser := f.connectAs(user), f.connectAs(user)
	browser.producer(queue).send("secret")
	receiver.consumer(queue).receive("secret", 1)
	listed := browser.ok(packet.New(packet.Browse).SetTarget(queue))
	fetch := packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, listed.Int(packet.JMQConsumerID))
	fetch.Body = listed.Body

	f.set(queue, "roles", "app=write")
	receiver.awaitEviction("no right to read")
	browser.call(fetch, packet.StatusForbidden)
	f.connectAs("root").consumer(queue).receive("secret", 2)
}

func testOutgrownWildcard(f *frontEnd) {
	for _, closed := range []string{"secret", "secrets.*"} {
		prefix, c := uniqueName(), f.connectAs(f.newUser())
		k := c.consumer(topicNamed(prefix, ">"))
		c.producer(topicNamed(prefix, "open")).send("fine")
		k.receive("fine", 1)
		f.set(topicNamed(prefix, closed), "roles", "other=read")
		c.awaitEviction("some of the topics")
	}
}

// A policy for every queue does not reach them, and no right or alias lets a client forge one.
func testDeadMessages(f *frontEnd) {
	c, alias := f.connectAs(f.newUser()), newQueue()
	c.call(addConsumer(0, deadQueue), packet.StatusForbidden)
	f.set(deadQueue, "roles", "app=read+write", "aliases", alias.Name)
	c.ok(addConsumer(0, deadQueue))
	c.call(inSession(packet.AddProducer, c.session(0)).SetTarget(deadQueue), packet.StatusForbidden)
	c.call(inSession(packet.AddProducer, c.session(0)).SetTarget(alias), packet.StatusForbidden)
}

func testAnothersConnection(f *frontEnd) {
	user := f.newUser()
	owner, temporary := f.connectAs(user), newTemporaryQueue()
	k, p := owner.consumer(temporary), owner.producer(temporary)
	p.send("private")
	held := k.receive("private", 1)
	listed := owner.ok(packet.New(packet.Browse).SetTarget(temporary))

	other := f.dial()
	other.lastCID = 1000
	other.logInAs(f.newUser(), hello().SetLong(packet.JMQConnectionID, owner.welcome.Int(packet.JMQConnectionID)))
	inReplyTo := temporary.ScopedTo(user)
	other.call(packet.New(packet.CreateDestination).SetTarget(inReplyTo), packet.StatusForbidden)
	for name, status := range map[message.Destination]packet.Status{inReplyTo: packet.StatusNotAllowed, temporary: packet.StatusNotFound} {
		other.call(addConsumer(0, name), status)
		other.call(packet.New(packet.Browse).SetTarget(name), status)
		other.call(packet.New(packet.DestroyDestination).SetTarget(name), status)
	}
	other.call(packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, listed.Int(packet.JMQConsumerID)), packet.StatusGone)
	other.call(p.message("forged"), packet.StatusNotFound)
	other.call(ack(held), packet.StatusGone)
	other.call(k.remove(), packet.StatusNotFound)

	other.producer(temporary).send("a reply")
	owner.ok(ack(held, k.receive("a reply", 1)))
}

func testAnothersXID(f *frontEnd) {
	user, queue, b := f.newUser(), newQueue(), newBranch()
	owner, other, root := f.connectAs(user), f.connectAs(f.newUser()), f.connectAs("root")
	owner.prepare(b, owner.producer(queue))
	if other.recovers(b, packet.XAStartScan) || !f.connectAs(user).recovers(b, packet.XAStartScan) || !root.recovers(b, packet.XAStartScan) {
		f.t.Error("the wrong users can recover it")
	}
	for _, step := range []packet.Type{packet.PrepareTransaction, packet.CommitTransaction, packet.RollbackTransaction, packet.VerifyTransaction} {
		other.call(b.request(step, 0), packet.StatusNotFound)
	}
	b.work(other.producer(queue), "the same XID")
	other.ok(b.request(packet.RollbackTransaction, 0))
	root.ok(b.request(packet.CommitTransaction, 0))
	root.holdsOnly(queue, "prepared")
}

func testGuessing(f *frontEnd) {
	user := f.newUser()
	var statuses []packet.Status
	for i := 0; i < 40 && !slices.Contains(statuses, packet.StatusUnavailable); i++ {
		c := f.dial()
		c.ok(hello())
		c.post(c.number(c.basicLogin(user, fmt.Sprint(i))))
		statuses = append(statuses, c.await(packet.AuthenticateReply).Status())
		c.socket.Close()
	}
	if statuses[0] != packet.StatusInvalidLogin || statuses[len(statuses)-1] != packet.StatusUnavailable {
		f.t.Errorf("the guesses got %v", statuses)
	}
	f.awaitLog("too many failed logins")
	f.awaitLog("user=" + user)
}

func testDigest(f *frontEnd) {
	broker := session.NewBroker(session.Config{Cluster: f.cluster(), DigestLogin: true})
	f.t.Cleanup(broker.Close)
	digesting, with, without := start(f.t, Config{Broker: broker, Node: f.cluster()}), uniqueName(), f.newUser()
	hash, err := broker.Guard().HashPassword(f.t.Context(), with, password, false)
	check(f.t, err)
	nodetest.PutUser(f.t, f.cluster(), meta.User{Name: with, Credentials: []byte(hash)})
	for user, want := range map[string]packet.Status{with: packet.StatusOK, without: packet.StatusInvalidLogin} {
		c := digesting.dial()
		c.ok(hello())
		login := packet.New(packet.Authenticate)
		login.Body, _ = packet.DigestLogin(user, password, c.await(packet.AuthenticateRequest).Body)
		c.call(login, want)
		c.socket.Close()
	}
	f.connectAs(with)
}
