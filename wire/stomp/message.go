package stomp

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// maxMillis bounds times and spans, so that no sum of them overflows.
const maxMillis = 1 << 53

// repeatingSchedules are ActiveMQ's. They are refused, because a message is delivered only once.
var repeatingSchedules = [...]string{"AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_CRON"}

// readMessage replaces m with what a SEND holds. m shares the frame's body.
func (n namespace) readMessage(m *message.Message, send *frame.Frame, id message.ID) error {
	f, now := fields{Frame: send}, id.Timestamp()
	*m = message.Message{
		ID:            id,
		CorrelationID: f.Get(headerCorrelationID),
		Type:          f.Get(headerType),
		Priority:      uint8(f.number(headerPriority, message.DefaultPriority, 0, message.MaxPriority)),
		Persistent:    f.flag(headerPersistent, true),
		Expiration:    f.number(headerExpires, 0, 0, maxMillis),
		DeliveryTime:  f.number(headerDeliveryTime, 0, 0, maxMillis),
		Properties:    m.Properties[:0],
	}
	if ttl := f.number(headerTTL, 0, 0, maxMillis); ttl > 0 {
		m.Expiration = now + ttl
	}
	if delay := f.number(headerDelay, 0, 0, maxMillis); delay > 0 {
		m.DeliveryTime = now + delay
	}
	for _, name := range repeatingSchedules {
		if _, present := f.Lookup(name); present {
			f.check(fmt.Errorf("%s is not supported: a message is delivered once", name))
		}
	}
	m.Destination = f.destination(n, headerDestination, f.qualifiedDestination(headerDestinationType))
	if replyTo := f.Get(headerReplyTo); replyTo != "" {
		m.ReplyTo = f.destination(n, headerReplyTo, replyTo)
	}
	var err error
	m.Properties, err = readProperties(m.Properties, send)
	f.check(err)
	// RabbitMQ passes a sender's timestamp on, so it becomes a property. A timestamp beside a message-id was copied from a MESSAGE, and is dropped.
	if stamp := f.Get(headerTimestamp); stamp != "" && f.Get(headerMessageID) == "" {
		m.Properties.Set(headerTimestamp, message.String(stamp))
	}
	m.BodyKind, m.Body, err = readBody(send)
	f.check(err)
	return f.err
}

// addMessageHeaders adds all that a MESSAGE says of m but its ID and its body.
func (n namespace) addMessageHeaders(f *frame.Frame, m *message.Message, deliveries uint32) {
	f.Add(headerDestination, n.format(m.Destination))
	f.Add(headerTimestamp, strconv.FormatInt(m.ID.Timestamp(), 10))
	f.Add(headerExpires, strconv.FormatInt(m.Expiration, 10))
	f.Add(headerPriority, strconv.Itoa(int(m.Priority)))
	f.Add(headerPersistent, strconv.FormatBool(m.Persistent))
	f.Add(headerRedelivered, strconv.FormatBool(deliveries > 1))
	f.Add(headerDeliveryCount, strconv.FormatUint(uint64(deliveries), 10))
	if m.CorrelationID != "" {
		f.Add(headerCorrelationID, m.CorrelationID)
	}
	if m.Type != "" {
		f.Add(headerType, m.Type)
	}
	if m.ReplyTo != (message.Destination{}) {
		f.Add(headerReplyTo, n.format(m.ReplyTo))
	}
	addProperties(f, m.Properties)
}

const (
	// propertyPrefix goes before a property's name where that alone would be a header of the protocol.
	propertyPrefix = "property."
	groupSequence  = "JMSXGroupSeq"
)

// readProperties appends the headers that the protocol has no use for.
func readProperties(properties message.Properties, f *frame.Frame) (message.Properties, error) {
	for _, h := range f.Headers {
		if reserved(h.Name) {
			continue
		}
		name := strings.TrimPrefix(h.Name, propertyPrefix)
		if _, repeated := properties.Get(name); !repeated {
			properties = append(properties, message.Property{Name: name, Value: message.String(h.Value)})
		}
	}
	types := f.Get(headerPropertyTypes)
	if strings.Count(types, ",") > frameLimits.Headers {
		return nil, fmt.Errorf("%s has more than %d entries", headerPropertyTypes, frameLimits.Headers)
	}
	_, untypedSequence := properties.Get(groupSequence)
	for entry := range strings.SplitSeq(types, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		name, kind, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		if err := retype(properties, name, strings.TrimSpace(kind)); err != nil {
			return nil, err
		}
		untypedSequence = untypedSequence && name != groupSequence
	}
	if untypedSequence {
		return properties, retype(properties, groupSequence, "int") // as JMS defines it
	}
	return properties, nil
}

func retype(properties message.Properties, name, kind string) error {
	text, present := properties.Get(name)
	if !present {
		return fmt.Errorf("%s names %.64q, which the message does not have", headerPropertyTypes, name)
	}
	value, err := message.ParseValue(kind, text.String())
	if err != nil {
		return fmt.Errorf("property %.64q is %.32q, which is not of type %.32q "+
			"(the types are boolean, byte, short, int, long, float, double and string)", name, text, kind)
	}
	properties.Set(name, value)
	return nil
}

// typeable reports whether a property can be listed among the types. content-type cannot, because the body may replace it.
func typeable(name string) bool {
	return !strings.ContainsAny(name, ",=") && name == strings.TrimSpace(name) && name != headerContentType
}

// addProperties is the inverse of readProperties.
func addProperties(f *frame.Frame, properties message.Properties) {
	var types []string
	for _, p := range properties {
		name, text := p.Name, p.Value.String()
		if kind := p.Value.Kind(); kind != message.ObjectKind && (kind != message.StringKind || name == groupSequence) && typeable(name) {
			types = append(types, name+"="+kind.String())
		}
		// Some clients trim names, and so would take " ack" for "ack".
		if reserved(strings.TrimSpace(name)) || strings.HasPrefix(name, propertyPrefix) {
			name = propertyPrefix + name
		} else if isSendControl(name) { // see takeControls
			f.Add(propertyPrefix+name, text)
		}
		f.Add(name, text)
	}
	if len(types) > 0 {
		f.Add(headerPropertyTypes, strings.Join(types, ","))
	}
}
