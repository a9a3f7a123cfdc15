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
	// pathProperty lists, with commas, the places from which bridges have taken a message.
	pathProperty = "JMS_QUORATE_BRIDGE_PATH"
	// firstIDProperty is the JMSMessageID that a message had before its first bridge.
	firstIDProperty = "JMS_QUORATE_BRIDGE_MESSAGE_ID"
	userProperty    = "JMSXUserID"

	placeSize = 12
	// maxHops cuts a loop whose names change with each round.
	maxHops = 32
)

var errLoop = errors.New("it has come round in a loop")

// parcel is a message that a bridge has taken from its source.
type parcel struct {
	*message.Message
	// id is its ID at the source, if it has one. key recognises it when it comes again, and ref names a local delivery of it.
	id, key string
	ref     session.Ref
	// published is its timestamp at the source, or zero.
	published int64
	// choseRoute means that its properties had a part in the name of a target.
	choseRoute bool
	// fault, if not nil, is why it cannot cross.
	fault error
}

func (p *parcel) size() int { return p.HeadSize() + len(p.Body) }

// place names a destination among all brokers.
func place(broker string, d message.Destination) string {
	return meta.Digest(placeSize, broker, d.String())
}

func (p *parcel) path() string {
	path, _ := p.Properties.Get(pathProperty)
	return path.Text()
}

// depart readies a message for its next broker, and reports whether it has left this place before.
func (p *parcel) depart(from string) (looped bool) {
	path := p.path()
	if strings.Contains(path, from) || strings.Count(path, ",") >= maxHops-1 {
		return true
	}
	if path != "" {
		from = path + "," + from
	}
	p.Properties.Set(pathProperty, message.String(from))
	p.keepID()
	for _, name := range [...]string{"JMSXDeliveryCount", state.OriginProperty, state.SubscriptionProperty} {
		p.Properties.Delete(name) // these are true only where the message was
	}
	if p.ReplyTo.Temporary() { // it exists only where it was made
		p.ReplyTo = message.Destination{}
	}
	p.DeliveryTime = 0
	return false
}

func (p *parcel) keepID() {
	if _, has := p.Properties.Get(firstIDProperty); !has && p.id != "" {
		p.Properties.Set(firstIDProperty, message.String(p.id))
	}
}

func (p *parcel) visited(place string) bool { return strings.Contains(p.path(), place) }

// shipment is one copy of a parcel on its way to one destination.
type shipment struct {
	*parcel
	to message.Destination
}

// refusal is a target's verdict on one message, as opposed to a failure of the target.
type refusal struct {
	parcel *parcel
	cause  error
	// final means that it would never be taken.
	final bool
}

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }
