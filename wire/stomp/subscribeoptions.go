package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	defaultPrefetch = 1000
	maxPrefetch     = 1 << 16

	headerBrowser          = "browser"
	headerSubscriptionType = "subscription-type"
)

// ackMode is the ack header of a SUBSCRIBE.
type ackMode string

const (
	ackAuto       ackMode = "auto"
	ackClient     ackMode = "client"
	ackIndividual ackMode = "client-individual"
)

// subscribeOptions are what a SUBSCRIBE asks for, in any broker's dialect. They can be compared with ==.
type subscribeOptions struct {
	options  session.ReceiverOptions
	mode     ackMode
	prefetch int
	// window, if not zero, is how many unacknowledged bytes hold back the next message.
	window               int
	browsing, transacted bool
}

// readSubscribe records any error in f.err.
func (r *headerReader) readSubscribe(f *fields) subscribeOptions {
	d := f.destination(r.names, headerDestination, f.qualifiedDestination(headerSubscriptionType))
	if f.err != nil {
		return subscribeOptions{}
	}
	noLocal := f.first("no-local", "activemq.noLocal")
	t := subscribeOptions{
		options:  session.ReceiverOptions{Destination: d, Selector: f.Get(f.first("activemq.selector", "selector")), NoLocal: f.flag(noLocal, false)},
		mode:     cmp.Or(ackMode(f.Get(headerAck)), ackAuto),
		browsing: f.flag(f.first(headerBrowser, "activemq.browser"), false),
	}
	_, t.transacted = f.Lookup(headerTransaction)
	nameSubscription(f, &t.options)
	switch {
	case t.mode != ackAuto && t.mode != ackClient && t.mode != ackIndividual:
		f.check(fmt.Errorf("ack is %.32q, and must be %s, %s or %s", t.mode, ackAuto, ackClient, ackIndividual))
	case t.options.NoLocal && d.Kind == message.Queue:
		f.refuse(noLocal, "it is only for topics")
	case t.browsing && (t.transacted || t.options.Subscription != "" || d.Kind != message.Queue):
		f.check(errors.New("a browser needs a queue, and takes no transaction or subscription name"))
	case t.transacted && t.mode == ackAuto: // as on OpenMQ, only an ACK and a COMMIT consume its messages
		t.mode = ackClient
	}
	t.readFlowControl(f)
	f.checkRoutingType(headerSubscriptionType, d)
	f.checkTransformation()
	r.checkDeclaration(f, d)
	checkConsumerHeaders(r.declared(f, d))
	return t
}

func (t *subscribeOptions) readFlowControl(f *fields) {
	count := cmp.Or(f.number("prefetch-count", defaultPrefetch, 0, math.MaxInt32), maxPrefetch) // RabbitMQ's 0 is no limit
	t.prefetch = int(min(f.number("activemq.prefetchSize", count, 1, math.MaxInt32), maxPrefetch))
	switch bytes := f.number("consumer-window-size", -1, -1, math.MaxInt32); {
	case bytes == 0:
		t.prefetch = 1
	case bytes > 0 && t.mode != ackAuto:
		t.window = int(bytes)
	}
}

// checkConsumerHeaders refuses what a consumer cannot have here. ActiveMQ takes any
// field of its consumers under the prefix activemq., so an unknown one is refused too.
func checkConsumerHeaders(d declared) {
	topic := d.name.Kind == message.Topic
	for _, h := range d.Headers {
		var reason string
		switch h.Name {
		case "activemq.prefetchSize", "activemq.noLocal", "activemq.selector", "activemq.browser", "activemq.subscriptionName", "activemq.subcriptionName":
		case "activemq.dispatchAsync": // no consumer ever delays a producer's thread
		case "activemq.exclusive":
			reason = d.needs(topic || !d.flag(h.Name, false) || d.Dispatch == settings.Exclusive, "dispatch", "exclusive")
		case "activemq.retroactive":
			reason = unless(!topic || !d.flag(h.Name, false), "a topic keeps messages only for its durable subscriptions")
		case "activemq.priority", "x-priority":
			reason = unless(d.number(h.Name, 0, math.MinInt32, math.MaxInt32) == 0, "consumers have no priorities, but a destination can have dispatch = exclusive")
		case "activemq.maximumPendingMessageLimit":
			if topic && d.number(h.Name, 0, math.MinInt32, math.MaxInt32) > 0 {
				reason = cmp.Or(d.needsCount(h.Name, "max_depth", d.MaxDepth), d.needs(d.WhenFull == settings.DropOldest, "when_full", "drop_oldest"))
			}
		case "x-stream-offset", "x-stream-filter", "x-stream-match-unfiltered":
			reason = noStreams
		default:
			reason = unless(!strings.HasPrefix(h.Name, "activemq."), "consumers have no such option")
		}
		if reason != "" {
			d.refuse(h.Name, reason)
		}
	}
}

// durableName returns the name that OpenMQ, ActiveMQ or Artemis would give a durable subscription, in Artemis's order.
func durableName(f *fields) string {
	return cmp.Or(f.Get("durable-subscription-name"), f.Get("durable-subscriber-name"), f.Get("activemq.subscriptionName"), f.Get("activemq.subcriptionName"))
}

// nameSubscription says which subscription of a topic a consumer joins.
func nameSubscription(f *fields, o *session.ReceiverOptions) {
	durable, shared := durableName(f), f.Get("shared-subscription-name")
	if durable != "" && shared != "" {
		f.check(errors.New("a subscription has one name: use shared:true to share a durable one"))
	}
	o.Subscription, o.Durable, o.Shared = cmp.Or(durable, shared), durable != "", f.flag("shared", false) || shared != ""
	if o.Subscription != "" || o.Destination.Kind != message.Topic {
		return
	}
	// RabbitMQ backs a subscription with a queue, which is shared by all who name it and needs no client ID.
	persists, exclusive := asksForDurable(f), f.flag(headerExclusive, false)
	switch {
	case persists && exclusive:
		f.refuse(headerExclusive, "a durable subscription outlasts its connection")
	case persists || f.Get(headerQueueName) != "" && !exclusive:
		o.Subscription, o.Durable, o.Shared = backingName(f, o.Destination), persists, true
	case f.flag(headerPersistent, false) && !f.flag(headerAutoDelete, false):
		// Clients of other brokers set this to no effect. To share one subscription among them would split their messages.
		f.refuse(headerPersistent, "add auto-delete:false for a durable subscription, or leave it out")
	}
}

// asksForDurable reports whether RabbitMQ's headers ask for a subscription that outlasts its consumers.
func asksForDurable(f *fields) bool { return !f.flag(headerAutoDelete, !f.flag(headerDurable, false)) }

// backingName returns the name of a subscription that is named in RabbitMQ's way. It includes the topic. On RabbitMQ one name may serve several topics, and here
// to use it with another would delete the subscription and its messages.
func backingName(f *fields, topic message.Destination) string {
	return f.label(f.first(headerQueueName, headerID)) + "@" + topic.Name
}

// subscriptionID allows for 1.0, where a subscription needs no ID and is then known by its destination.
func (f *fields) subscriptionID(version frame.Version) string {
	if version == frame.V10 && f.Get(headerID) == "" {
		return f.label(headerDestination)
	}
	return f.label(headerID)
}

// durableToDelete returns the name of the durable subscription that an UNSUBSCRIBE deletes, or "". s may be nil.
func (r *headerReader) durableToDelete(f *fields, s *subscription, wantsReceipt bool) string {
	if name := durableName(f); name != "" || !f.flag(headerDurable, false) && !f.flag(headerPersistent, false) {
		return name
	}
	// RabbitMQ's form, which must not delete a subscription that was named in another way.
	if s != nil {
		if s.options.Durable && s.options.Shared && strings.HasSuffix(s.options.Subscription, "@"+s.options.Destination.Name) {
			return s.options.Subscription
		}
		return ""
	}
	destination, err := r.names.parse(f.Get(headerDestination))
	switch {
	case err == nil && destination.Kind == message.Topic:
		return backingName(f, destination)
	case err != nil && wantsReceipt:
		f.refuse(f.first(headerDurable, headerPersistent), "to delete a subscription that is not open, give its destination too")
	}
	return ""
}
