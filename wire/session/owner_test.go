package session

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
)

// addUsers adds the admin root, and ann and bob, who have every right on every topic and queue.
func (n *node) addUsers() *node {
	n.set(topic(">"), "roles", "app=read+write+create")
	n.set(queue(">"), "roles", "app=read+write+create")
	for name, role := range map[string]string{"root": auth.AdminRole, "ann": "app", "bob": "app"} {
		nodetest.PutUser(n.t, n.cluster, meta.User{Name: name, Roles: []string{role}})
	}
	return n
}

// login connects as a user, or as guest if that is empty.
func (n *node) login(user, clientID string) *client {
	n.t.Helper()
	c := n.connectAs(ConnectOptions{ID: NewConnectionID(), Epoch: 1, Identity: auth.Identity{Name: user}}, ClientAck)
	check(n.t, c.SetClientID(n.t.Context(), clientID, false))
	return c
}

func (c *client) leave() {
	c.t.Helper()
	check(c.t, c.Close(c.t.Context()))
}

func (n *node) restart() {
	n.stop()
	n.start()
	n.awaitReady()
}

func durableOn(name string) ReceiverOptions {
	return ReceiverOptions{Destination: topic(name), Subscription: "sub", Durable: true}
}

// wantKeptFrom checks that a user can neither resume, replace nor delete a subscription.
func (n *node) wantKeptFrom(user, clientID string, o ReceiverOptions) {
	n.t.Helper()
	c := n.login(user, clientID)
	defer c.leave()
	otherSelector, otherTopic := o, o
	otherSelector.Selector, otherTopic.Destination = "a = 1", topic("elsewhere")
	for _, attempt := range []ReceiverOptions{o, otherSelector, otherTopic} {
		_, err := c.own.NewReceiver(n.t.Context(), attempt, c.deliver)
		refusedFor(n.t, err, ErrForbidden, "another user")
	}
	refusedFor(n.t, c.Unsubscribe(n.t.Context(), o.Subscription), ErrForbidden, "another user")
}

// peek resumes or makes a subscription, and leaves its messages there.
func (n *node) peek(user, clientID string, o ReceiverOptions) {
	n.t.Helper()
	c := n.login(user, clientID)
	c.add(o, 0)
	c.leave()
}

func TestAnUnsharedDurableSubscriptionIsItsUsersAlone(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.peek("", "old", durableOn("news.a")) // like one of format 1, guest's has no owner
	n.addUsers()
	n.peek("ann", "exact", durableOn("news.a"))
	n.peek("ann", "wild", durableOn("news.*"))
	n.login("bob", "").send(nil, topic("news.a"), "m")
	n.peek("root", "old", durableOn("news.a")) // an admin does not take it from the application
	n.peek("ann", "old", durableOn("news.a"))
	n.peek("root", "exact", durableOn("news.a")) // an admin may, and does not become the owner
	n.restart()

	for clientID, name := range map[string]string{"old": "news.a", "exact": "news.a", "wild": "news.*"} {
		n.wantKeptFrom("bob", clientID, durableOn(name))
	}
	ann := n.login("ann", "exact")
	ann.expect(ann.add(durableOn("news.a"), -1), "m")
	ann = n.login("ann", "old")
	ann.expect(ann.add(durableOn("news.a"), -1), "m")

	nodetest.DeleteUser(t, n.cluster, "ann")
	n.wantKeptFrom("bob", "wild", durableOn("news.*"))
}

func TestSharedDurableSubscriptionsAreSharedExceptTheBrokersOwn(t *testing.T) {
	t.Parallel()
	n := startNode(t).addUsers()
	shared := ReceiverOptions{Destination: topic("news"), Subscription: "team", Durable: true, Shared: true}
	n.peek("ann", "", shared)
	n.peek("bob", "", shared)

	shared.Subscription = "bridge"
	bridge := auth.Identity{Name: "quorate:bridge", Roles: []string{auth.AdminRole}, Internal: true}
	n.connectAs(ConnectOptions{ID: NewConnectionID(), Epoch: 1, Identity: bridge}, ClientAck).add(shared, 0)
	n.wantKeptFrom("bob", "", shared)
}

func TestPerUserClientIDs(t *testing.T) {
	t.Parallel()
	n := startNode(t).addUsers()
	ann, bob := n.login("ann", "${u}app"), n.login("bob", "${u}app")
	if ann.access.clientID != "${u:ann}app" {
		t.Errorf("the client ID is %s", ann.access.clientID)
	}
	mine, his := ann.add(durableOn("news"), 0), bob.add(durableOn("sports"), 0)
	ann.send(nil, topic("news"), "a")
	ann.send(nil, topic("sports"), "b")
	mine.SetCredit(Credit{Messages: 1})
	his.SetCredit(Credit{Messages: 1})
	ann.expect(mine, "a")
	bob.expect(his, "b")
	refused(t, n.login("ann", "").SetClientID(t.Context(), "${u}app", false), ErrInUse)
	refused(t, bob.SetClientID(t.Context(), "${u:ann}other", false), ErrInvalid)
}

func TestASubscriptionUnderALiteralClientIDKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	stored := durableOn("news")
	stored.NoLocal = true
	old := n.login("", "")
	old.access.clientID = "${u}app" // as format 1 took it
	old.add(stored, 0)
	old.leave()
	n.addUsers().login("root", "").send(nil, topic("news"), "backlog")

	// Nothing shows that it is bob's, so he neither deletes nor replaces it.
	bob := n.login("bob", "${u}app")
	refused(t, bob.Unsubscribe(t.Context(), "sub"), ErrNoSubscription)
	bob.leave()
	n.peek("bob", "${u}app", durableOn("sports"))

	n.peek("ann", "${u}app", stored)
	n.restart()
	ann, root := n.login("ann", "${u}app"), n.login("root", "${u}app")
	root.expectNothing(root.add(stored, -1))
	ann.send(nil, topic("news"), "her own")
	root.send(nil, topic("news"), "new")
	ann.expect(ann.add(stored, -1), "backlog new")
	ann.leave()
	check(t, n.login("ann", "${u}app").Unsubscribe(t.Context(), "sub"))
}

func TestALateReplyReachesNoOtherUser(t *testing.T) {
	t.Parallel()
	n := startNode(t).addUsers()
	for i, end := range []func(*client, message.Destination){
		func(c *client, _ message.Destination) { c.leave() },
		func(c *client, _ message.Destination) { c.Abandon() },
		func(c *client, d message.Destination) { check(t, c.DestroyDestination(t.Context(), d)) },
		func(c *client, _ message.Destination) { c.leave(); n.restart() },
	} {
		requests, replies := queue(fmt.Sprint("requests", i)), queue(fmt.Sprint(message.TemporaryPrefix, "queue/10.0.0.1/40000/", i))
		ask := func(user string) (*client, *Receiver) {
			c, request := n.login(user, ""), labelled(requests, user)
			check(t, c.CreateDestination(t.Context(), replies))
			request.ReplyTo = replies
			c.store(nil, request)
			return c, c.consume(replies)
		}
		// reply is refused, or not, depending on whether the destination is still there.
		reply := func(to message.Destination, label string) {
			c := n.login("root", "")
			if producer, err := c.own.NewSender(t.Context(), to); err == nil {
				_ = c.outcome(func(done Done) { producer.Send(Send{Message: labelled(to, label)}, done) })
			}
		}
		ann, hers := ask("ann")
		reply(replies, "by-name")
		ann.expect(hers, "by-name")
		end(ann, replies)

		// A Java client on the same host may well get the same name, so it is not refused.
		bob, his := ask("bob")
		responder := n.login("root", "")
		asked := responder.expect(responder.consume(requests), "ann bob")
		reply(asked[0].ReplyTo, "for-ann")
		reply(replies, "for-ann-by-name")
		reply(asked[1].ReplyTo, "for-bob")
		if got := bob.expect(his, "for-bob")[0]; got.Destination != replies {
			t.Errorf("the owner sees its destination as %v", got.Destination)
		}
		refused(t, bob.CreateDestination(t.Context(), asked[0].ReplyTo), ErrForbidden)

		// The user's other connections mean the user's own by that name.
		n.login("bob", "").send(nil, replies, "own")
		bob.expect(his, "own")
	}
}

func TestAReplyToMayBeAnotherConnectionsTemporary(t *testing.T) {
	t.Parallel()
	n := startNode(t).addUsers()
	requests, replies := queue("requests"), queue(message.TemporaryPrefix+"queue/10.0.0.1/40000/1")
	ann, responder := n.login("ann", ""), n.login("root", "")
	check(t, ann.CreateDestination(t.Context(), replies))
	hers, asked := ann.consume(replies), responder.consume(requests)
	for _, user := range []string{"bob", "ann"} {
		request := labelled(requests, user)
		request.ReplyTo = replies
		n.login(user, "").store(nil, request)
		responder.send(nil, responder.expect(asked, user)[0].ReplyTo, "reply")
		ann.expect(hers, "reply")
	}
}

func TestJMSXUserIDIsTheSenders(t *testing.T) {
	t.Parallel()
	n := startNode(t).addUsers()
	q, bob := queue("q"), n.login("bob", "")
	forged, plain := labelled(q, "forged"), labelled(q, "plain")
	forged.Properties = message.Properties{{Name: "JMSXUserID", Value: message.String("ann")}, {Name: "JMSXUserID", Value: message.String("root")}}
	bob.store(nil, forged, plain)
	got := bob.expect(bob.consume(q), "forged plain")
	if p := got[0].Properties; len(p) != 1 || p[0].Value.Text() != "bob" || len(got[1].Properties) != 0 {
		t.Errorf("the properties are %v and %v", p, got[1].Properties)
	}
}
