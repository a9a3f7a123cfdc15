package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// DeadMessageQueue receives, by default, the messages that expire or keep failing.
const DeadMessageQueue = "mq.sys.dmq"

var deadMessageQueue = settings.DeadMessageQueue

// The properties that a dead message gains. Those with the first prefix have OpenMQ's names.
const (
	openMQPrefix = "JMS_SUN_DMQ_"

	// OriginProperty names the destination that a dead message died in, as in "queue:orders".
	OriginProperty = "JMS_QUORATE_DMQ_ORIGIN"
	// SubscriptionProperty is the key of the subscription that it died in, if any.
	SubscriptionProperty = "JMS_QUORATE_DMQ_SUBSCRIPTION"
)

// Message returns the message as its target is to keep it, given its stored form. A dead letter's destination still
// names where it was first sent, and it has no delay and no expiry.
func (d OutboxEntry) Message(stored []byte, target message.Destination) *message.Message {
	m := new(message.Message)
	if m.Decode(stored) != nil {
		*m = message.Message{Destination: target, BodyKind: message.BytesBody, Body: stored}
	}
	if d.Reason == Redriven {
		m.Properties = slices.DeleteFunc(m.Properties, func(p message.Property) bool {
			return strings.HasPrefix(p.Name, openMQPrefix) || p.Name == OriginProperty || p.Name == SubscriptionProperty
		})
	}
	if d.Reason.byOperator() {
		m.Destination = target
		return m
	}
	m.Expiration, m.DeliveryTime = 0, 0
	unclaimed := d.Reason == Undeliverable && d.Record.Deliveries == 0
	if _, dead := m.Properties.Get(OriginProperty); dead && unclaimed {
		return m // it keeps where and why it died
	}
	reason, comment := "UNDELIVERABLE", "its consumer gave up on it"
	switch {
	case d.Reason == Expired:
		reason, comment = "EXPIRED", "its time to live ran out"
	case d.Reason == Overflowed:
		reason, comment = "REMOVE_OLDEST", "it was the oldest message of a full destination"
	case d.Reason == Failed:
		comment = fmt.Sprintf("it failed after %d redeliveries", max(d.Record.Deliveries, 1)-1)
	case unclaimed:
		comment = "no queue or subscription was there to take it"
	}
	origin := d.Origin.Destination
	if origin.Wildcard() {
		origin = m.Destination
	}
	m.Properties.Set(openMQPrefix+"UNDELIVERED_REASON", message.String(reason))
	m.Properties.Set(openMQPrefix+"UNDELIVERED_COMMENT", message.String(comment))
	m.Properties.Set(openMQPrefix+"UNDELIVERED_TIMESTAMP", message.Long(d.At))
	m.Properties.Set(openMQPrefix+"DELIVERY_COUNT", message.Int(int32(d.Record.Deliveries)))
	m.Properties.Set(openMQPrefix+"BODY_TRUNCATED", message.Bool(false))
	m.Properties.Set(OriginProperty, message.String(origin.String()))
	if m.Properties.Delete(SubscriptionProperty); d.Origin.Subscription != "" {
		m.Properties.Set(SubscriptionProperty, message.String(d.Origin.Subscription))
	}
	return m
}

// Origin returns where to redrive a dead message. There is nowhere if it died in a temporary destination,
// or in a subscription without a key: publishing it again would repeat it to all the others.
func Origin(m *message.Message) (origin Address, ok bool) {
	text, _ := m.Properties.Get(OriginProperty)
	key, _ := m.Properties.Get(SubscriptionProperty)
	if name, found := strings.CutPrefix(text.Text(), "queue:"); found {
		origin.Destination = message.Destination{Kind: message.Queue, Name: name}
	} else if name, found := strings.CutPrefix(text.Text(), "topic:"); found && key.Text() != "" {
		origin = Address{Destination: message.Destination{Kind: message.Topic, Name: name}, Subscription: key.Text()}
	}
	return origin, origin.Receives() && origin.Destination.Validate() == nil
}
