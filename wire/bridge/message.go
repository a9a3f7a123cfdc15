package bridge

import (
	"errors"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// pathProperty lists, with commas, the locations from which bridges have taken a message.
	pathProperty = "JMS_QUORATE_BRIDGE_PATH"
	// firstIDProperty is the JMSMessageID that a message had before its first bridge.
	firstIDProperty = "JMS_QUORATE_BRIDGE_MESSAGE_ID"
	userProperty    = "JMSXUserID"

	locationIDSize = 12
	// maxHops ends a loop in which the destinations' names change each time round.
	maxHops = 32
)

var errLoop = errors.New("it has come round in a loop")

// sourceMessage is a message that a bridge has received from its source.
type sourceMessage struct {
	*message.Message
	// id is its ID at the source, if it has one. key identifies it when it is delivered again.
	id, key string
	// tag and charge, which is what to report to Written, are set if the source is this cluster.
	tag    session.Tag
	charge int
	// published is its timestamp at the source, or zero.
	published int64
	// choseRoute means that a target's name contains one of its properties.
	choseRoute bool
	// fault, if not nil, is why it must be dead-lettered.
	fault error
}

func (msg *sourceMessage) size() int { return msg.HeadSize() + len(msg.Body) }

// locationID identifies a destination among all brokers.
func locationID(broker string, d message.Destination) string {
	return meta.Digest(locationIDSize, broker, d.String())
}

func (msg *sourceMessage) path() string {
	path, _ := msg.Properties.Get(pathProperty)
	return path.Text()
}

// recordHop adds a location to the message's path and prepares the message for its next broker. It reports a loop, and
// changes nothing, if the path has that location already or is too long.
func (msg *sourceMessage) recordHop(from string) (looped bool) {
	path := msg.path()
	if strings.Contains(path, from) || strings.Count(path, ",") >= maxHops-1 {
		return true
	}
	if path != "" {
		from = path + "," + from
	}
	msg.Properties.Set(pathProperty, message.String(from))
	msg.keepID()
	for _, name := range [...]string{"JMSXDeliveryCount", state.OriginProperty, state.SubscriptionProperty} {
		msg.Properties.Delete(name) // these describe the message at its source only
	}
	if msg.ReplyTo.Temporary() { // a temporary destination does not exist at other brokers
		msg.ReplyTo = message.Destination{}
	}
	msg.DeliveryTime = 0
	return false
}

func (msg *sourceMessage) keepID() {
	if _, has := msg.Properties.Get(firstIDProperty); !has && msg.id != "" {
		msg.Properties.Set(firstIDProperty, message.String(msg.id))
	}
}

func (msg *sourceMessage) visited(location string) bool {
	return strings.Contains(msg.path(), location)
}

// routedMessage is a message with one of its target destinations.
type routedMessage struct {
	*sourceMessage
	to message.Destination
}

// refusal means that a target rejected one message or one destination, but works otherwise.
type refusal struct {
	// msg is nil if the destination was rejected.
	msg   *sourceMessage
	cause error
	// final means that trying again cannot succeed.
	final bool
}

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

// refusalOf returns the refusal of a message that err holds, or nil.
func refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok && r.msg != nil {
		return r
	}
	return nil
}
