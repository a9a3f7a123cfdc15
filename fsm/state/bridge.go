package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// A topic's push_to copies messages through a durable subscription. That follows the
// topic's settings in the log, so it collects exactly what is published while the
// setting stands, whether or not the bridge runs. The bridge deletes it once it is empty.

// configureBridge marks the subscription with this key as the topic's bridge's, and creates it if it is needed.
func (s *State) configureBridge(topic message.Destination, key string) {
	q := s.subscriptions[key]
	if q == nil {
		for _, other := range s.topics[topic.Name] {
			if other.subscription.bridge { // a restored cluster gives its bridges new names
				delete(s.subscriptions, other.subscription.Key)
				q, other.subscription.Key, s.subscriptions[key] = other, key, other
				break
			}
		}
	}
	if q == nil && len(s.policyOf(topic).PushTo) > 0 {
		q = s.createQueue("", &subscription{Subscription: Subscription{Key: key, Topic: topic.Name, Durable: true, Shared: true}})
	}
	if q != nil && q.subscription.Topic == topic.Name {
		q.subscription.bridge, q.subscription.Owner = true, bridgeOwner
	}
}

// bridgeOwner keeps the topic's readers from joining that subscription. No user's name has a colon.
const bridgeOwner = "quorate:bridge"

// draining reports whether q is the subscription of a bridge that has been removed.
func (q *queue) draining() bool { return q.subscription.bridge && len(q.policy.PushTo) == 0 }

// neededByBridge reports whether deleting the subscription q would keep messages from crossing.
func (q *queue) neededByBridge() bool {
	return q.subscription.bridge && (!q.draining() || q.depth+q.reserved > 0)
}

func appendBridges(dst []byte, s *State) []byte {
	for key, q := range sorted(s.subscriptions) {
		if q.subscription.bridge {
			dst = codec.AppendString(dst, key)
		}
	}
	return dst
}

func readBridges(r *codec.Reader, s *State) {
	for r.Len() > 0 && r.Err() == nil {
		if q := s.subscriptions[r.Text()]; q != nil {
			q.subscription.bridge = true
		} else {
			r.Fail("a bridge without its subscription")
		}
	}
}
