package state

import "testing"

func TestReassignKeepsTheBacklogAndReplacesNothing(t *testing.T) {
	b := newBulk(t)
	ann := Subscription{Key: "ann's", Topic: "t", ClientID: "a", Durable: true, Owner: "ann"}
	bob := Subscription{Key: "bob's", Topic: "t", ClientID: "b", Durable: true, Owner: "bob"}
	change := &Reassign{Key: ann.Key, NewKey: bob.Key, ClientID: bob.ClientID, Owner: bob.Owner}
	b.want(NoSubscription, change)
	b.run(&Subscribe{Consumer: 3, Subscription: ann}, &Send{Destination: topicNamed("t")})
	b.want(InUse, change)
	b.run(&CloseConsumer{Consumer: 3}, &Subscribe{Consumer: 4, Subscription: bob}, &CloseConsumer{Consumer: 4})
	b.want(InUse, change)
	b.run(&Unsubscribe{Key: bob.Key})
	for range 2 {
		b.want(OK, change)
		audit(t, b.State)
		b.restart(t)
		if q := b.Queues.byKey[bob.Key]; len(b.Queues.byKey) != 1 || q.subscription.Subscription != bob || q.depth != 1 {
			t.Fatalf("the subscriptions are %+v", b.Queues.byKey)
		}
	}
}
