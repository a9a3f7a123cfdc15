package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestADurableSubscriptionGoesToAnotherUserWithItsBacklog(t *testing.T) {
	t.Parallel()
	config := adminTable("root") + "[[topic]]\nname = '>'\nroles = { app = ['read', 'write', 'create'] }\n"
	node := harness.Start(t, harness.Options{Nodes: 1, Config: config}).Nodes[0]
	root := runner{t, node.Address}.as("root", "root-secret")
	for _, user := range []string{"old", "new"} {
		root.ok("secret", "user", "add", user, "--roles", "app")
	}
	// subscribe takes the client ID from a .properties file, where ${u} must not pass for a variable.
	subscribe := func(user, clientID, topic, name string, use func(*client.Consumer)) error {
		file := writeFile(t, "mq.properties", "imqConfiguredClientID="+clientID)
		conn, err := client.Dial(t.Context(), node.Address, client.WithPropertiesFile(file), client.WithCredentials(user, "secret"))
		fatalIf(t, err)
		defer conn.Close()
		session, err := conn.NewSession(t.Context(), client.ClientAck)
		fatalIf(t, err)
		consumer, err := session.NewConsumer(t.Context(), client.Topic(topic), client.WithDurableSubscription(name))
		if err == nil && use != nil {
			use(consumer)
		}
		return err
	}
	wantRefusal := func(words string, args ...string) {
		t.Helper()
		if r := root.run("", append([]string{"subscription", "set-owner"}, args...)...); r.Code != 1 || !strings.Contains(r.Stderr, words) {
			t.Errorf("%q: exit code %d, %s", args, r.Code, r.Stderr)
		}
	}

	for _, sub := range []struct{ name, clientID, topic, newClientID string }{
		{"plain", "app", "news.a", "app"},
		{"mine", "${u}app", "news.a", "${u:new}app"},
		{"wild", "${u}app", "news.*", "${u:new}app"},
	} {
		fatalIf(t, subscribe("old", sub.clientID, sub.topic, sub.name, func(*client.Consumer) { wantRefusal("has a consumer", sub.name, "new") }))
		root.ok("", "send", "topic:news.a", sub.name)
		if d := document[api.Destination](root, "subscription", "show", sub.name); d.Owner != "old" {
			t.Errorf("%s belongs to %q", sub.name, d.Owner)
		}
		wantRefusal("no user", sub.name, "nobody")
		if d := document[api.Destination](root, "subscription", "set-owner", sub.name, "new"); d.Owner != "new" || d.ClientID != sub.newClientID || d.Depth != 1 {
			t.Errorf("%s has become %+v", sub.name, d)
		}
	}
	node.Stop()
	node.Start()
	node.WaitReady()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()

	if err := subscribe("old", "app", "news.a", "plain", nil); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("the former owner got %v", err)
	}
	for _, sub := range [][3]string{{"app", "news.a", "plain"}, {"${u}app", "news.a", "mine"}, {"${u}app", "news.*", "wild"}} {
		fatalIf(t, subscribe("new", sub[0], sub[1], sub[2], func(consumer *client.Consumer) {
			m, err := consumer.Receive(ctx)
			fatalIf(t, err)
			if text, _ := m.Text(); text != sub[2] {
				t.Errorf("%s begins with %q", sub[2], text)
			}
		}))
	}

	// The name is taken on a topic of its own, which may be in another partition.
	fatalIf(t, subscribe("old", "${u}app", "sports", "mine", nil))
	wantRefusal("already", "mine", "new", "--client-id", "${u:old}app")
	if listed := root.ok("", "subscription", "list", "--search", "sports"); !strings.Contains(listed, "owned by old") {
		t.Errorf("the list does not show the owner:\n%s", listed)
	}
}
