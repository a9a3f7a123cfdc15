package meta

import (
	"reflect"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

func TestRemovedBridgesAreKeptUntilForgotten(t *testing.T) {
	s, topic := New(), message.Destination{Kind: message.Topic, Name: "news.eu"}
	s.Apply(RecordBootstrap{Plan("c", nodes(3), 1, 3)})
	configure := func(name, key, routes string) Configure {
		var values settings.Values
		if err := values.Set(key, routes); err != nil {
			t.Fatal(err)
		}
		return Configure{Destination: message.Destination{Kind: message.Topic, Name: name}, Set: values, Limit: 10}
	}
	follower := new(Catalog)
	expect := func(after string, routes ...string) {
		t.Helper()
		var got []string
		for _, b := range s.catalog.RemovedBridges() {
			got = append(got, b.Routes[0].String())
		}
		if !reflect.DeepEqual(got, routes) {
			t.Fatalf("after %s the removed bridges are %q, want %q", after, got, routes)
		}
		r := codec.NewReader(s.catalog.AppendSince(nil, follower.revision))
		r.SetVersion(format.Latest)
		follower = follower.ReadDelta(r)
		if theirs := follower.RemovedBridges(); len(theirs)+len(got) > 0 && !reflect.DeepEqual(theirs, s.catalog.RemovedBridges()) {
			t.Fatalf("after %s another node has %v (%v)", after, theirs, r.Err())
		}
	}
	s.Apply(configure("news.>", "push_to", "topic:a@p"))
	s.Apply(configure("news.eu", "pull_from", "topic:b@p,topic:c@p"))
	s.Apply(configure("news.>", "push_to", "topic:d@p"))
	expect("a push's routes have changed")
	s.Apply(configure("news.eu", "pull_from", "topic:c@p"))
	expect("a pull has lost a route", "topic:b@p")
	first := s.catalog.RemovedBridges()[0]
	s.Apply(Configure{Destination: message.Destination{Kind: message.Topic, Name: "news.>"}, Mode: Remove})
	expect("the policy has gone", "topic:b@p", "topic:d@p")
	s.Apply(configure("news.eu", "pull_from", "topic:b@p"))
	expect("a route has come back", "topic:d@p", "topic:c@p")

	s.Apply(Delete{Destination: topic, Created: s.catalog.Lookup(topic).Created})
	s.Apply(Conclude{Destination: topic, Version: s.catalog.Lookup(topic).Retirement.Version, Released: true})
	s.Apply(ForgetBridge{ID: first.ID("c"), Removed: first.Removed})
	expect("a deletion, and late word of an earlier removal", "topic:d@p", "topic:c@p", "topic:b@p")
	for _, b := range s.catalog.RemovedBridges() {
		c, err := Decode(Encode(ForgetBridge{ID: b.ID("c"), Removed: b.Removed}))
		if err != nil {
			t.Fatal(err)
		}
		s.Apply(c)
	}
	expect("all have finished")

	s.Apply(configure("news.eu", "push_to", "topic:a@p"))
	s.Apply(version1{Configure{Destination: topic, Replace: true}})
	expect("a command of version 1")

	s.Apply(PutVariable{Variable: Variable{"v", "first"}})
	s.Apply(configure("news.eu", "pull_from", "topic:${v}@p,queue:${v}@p"))
	s.Apply(PutVariable{Variable: Variable{"v", "second"}})
	s.Apply(PutVariable{Variable: Variable{"v", "third"}})
	if expect("a variable has changed twice", "topic:${v}@p"); s.catalog.RemovedBridges()[0].Variables[0].Value != "first" {
		t.Errorf("the subscription to drain is that of %v", s.catalog.RemovedBridges())
	}
	s.Apply(PutVariable{Variable: Variable{"v", "first"}})
	expect("it has changed back")
}
