package stomp

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// Other brokers' headers that control a SEND. Each is honoured or refused by name.
//
// A message can also have a property of such a name, and an application may send on all the headers
// that it received. So a MESSAGE gives that property twice, as NAME and as property.NAME, and on a
// SEND a header that is repeated in this way is only a property.

const (
	headerDuplicateID     = "_AMQ_DUPL_ID"
	headerDestinationType = "destination-type"
	headerTransformation  = "transformation"
)

// earliestDate, in 2001, separates the two meanings of expires: a larger number is a date, as on most brokers, and a smaller one is a lifetime, as on OpenMQ.
const earliestDate = 1_000_000_000_000

// outgoing is a SEND while its control headers are applied.
type outgoing struct {
	// fields has only the control headers.
	fields
	message     *message.Message
	names       namespace
	user        string
	duplicateID string
}

// control is what a header does to a SEND.
type control struct {
	// apply is nil for a header that describes the destination; see checkDeclaration.
	apply func(o *outgoing, name string)
	// kept says that the message also has it as a property. The others become JMS headers.
	kept bool
}

var sendControls = newSendControls()

func newSendControls() map[string]control {
	const lastValue, routing = "a queue keeps every message, not only the last with a key", "a message goes to its destination"
	controls := map[string]control{
		// RabbitMQ
		"expiration": {apply: (*outgoing).setLifetime},
		"user-id":    {apply: (*outgoing).setUser, kept: true},

		// Artemis
		headerDuplicateID:     {apply: func(o *outgoing, name string) { o.duplicateID = o.required(name) }, kept: true},
		headerDestinationType: {apply: func(o *outgoing, name string) { o.checkRoutingType(name, o.message.Destination) }, kept: true},
		"_AMQ_SCHED_DELIVERY": {apply: func(o *outgoing, name string) { o.message.DeliveryTime = o.number(name, 0, 0, maxMillis) }},
		"_AMQ_GROUP_ID": {apply: func(o *outgoing, name string) {
			o.message.Properties.Set("JMSXGroupID", message.String(o.Get(name)))
		}},
		"_AMQ_GROUP_SEQUENCE": {apply: func(o *outgoing, name string) {
			o.message.Properties.Set(groupSequence, message.Int(int32(o.number(name, 0, math.MinInt32, math.MaxInt32))))
		}},
		"_AMQ_LVQ_NAME":     unsupported(lastValue),
		"_AMQ_ROUTE_TO":     unsupported(routing),
		"_AMQ_ROUTING_TYPE": unsupported("use " + headerDestinationType),

		// ActiveMQ Classic
		headerTransformation:   {apply: func(o *outgoing, _ string) { o.checkTransformation() }, kept: true},
		"AMQ_SCHEDULER_ACTION": unsupported("delayed messages are managed with the command line or the console"),
		"JMSCorrelationID":     {apply: func(o *outgoing, name string) { o.message.CorrelationID = o.Get(name) }},
		"JMSType":              {apply: func(o *outgoing, name string) { o.message.Type = o.Get(name) }},
		"JMSExpiration":        {apply: func(o *outgoing, name string) { o.message.Expiration = o.number(name, 0, 0, maxMillis) }},
		"JMSPriority":          {apply: func(o *outgoing, name string) { o.message.Priority = uint8(o.number(name, 0, 0, message.MaxPriority)) }},
		"JMSDeliveryMode":      {apply: (*outgoing).setDeliveryMode},
		"JMSReplyTo":           {apply: func(o *outgoing, name string) { o.message.ReplyTo = o.destination(o.names, name, o.Get(name)) }},
	}
	for name := range declarations {
		controls[name] = control{kept: true}
	}
	return controls
}

func unsupported(reason string) control {
	return control{apply: func(o *outgoing, name string) { o.refuse(name, reason) }}
}

func isSendControl(name string) bool {
	_, is := sendControls[name]
	return is
}

// takeControls returns a SEND's control headers, and leaves in it only what makes the message.
func takeControls(f *frame.Frame) (controls frame.Frame) {
	for _, h := range f.Headers {
		if !isSendControl(h.Name) || f.Get(h.Name) != h.Value {
			continue
		}
		twin, repeated := f.Lookup(propertyPrefix + h.Name)
		if _, taken := controls.Lookup(h.Name); !taken && (!repeated || strings.Trim(twin, " ") != strings.Trim(h.Value, " ")) {
			controls.Add(h.Name, h.Value)
		}
	}
	for _, h := range controls.Headers {
		unwanted := h.Name
		if sendControls[h.Name].kept { // the new value replaces the one that was received
			unwanted = propertyPrefix + h.Name
		}
		f.Delete(unwanted)
	}
	return controls
}

// headerReader interprets the headers of one connection's SEND and SUBSCRIBE frames, in any broker's dialect. It changes nothing.
type headerReader struct {
	names namespace
	user  string
	node  conn.Node // for the settings of destinations
}

// readSend fills m from a SEND, and returns its duplicate ID if it has one.
func (r *headerReader) readSend(m *message.Message, f *frame.Frame, id message.ID) (duplicateID string, err error) {
	controls := takeControls(f)
	if err := r.names.readMessage(m, f, id); err != nil {
		return "", err
	}
	if len(controls.Headers) > 0 {
		duplicateID, err = r.applyControls(m, controls.Headers)
	}
	if 0 < m.Expiration && m.Expiration < earliestDate {
		m.Expiration += id.Timestamp()
	}
	return duplicateID, err
}

func (r *headerReader) applyControls(m *message.Message, controls []frame.Header) (duplicateID string, _ error) {
	o := &outgoing{fields: fields{Frame: &frame.Frame{Command: frame.Send, Headers: controls}}, message: m, names: r.names, user: r.user}
	for _, h := range controls {
		if apply := sendControls[h.Name].apply; apply != nil {
			apply(o, h.Name)
		}
	}
	r.checkDeclaration(&o.fields, m.Destination)
	if o.err != nil {
		return "", fmt.Errorf("%w (to send a property of such a name, write %s before it)", o.err, propertyPrefix)
	}
	return o.duplicateID, nil
}

// setLifetime refuses zero, which on RabbitMQ asks for delivery at once or not at all.
func (o *outgoing) setLifetime(name string) {
	o.message.Expiration = o.message.ID.Timestamp() + o.number(name, 0, 1, maxMillis)
}

func (o *outgoing) setUser(name string) {
	if o.Get(name) != o.user {
		o.check(fmt.Errorf("%s is %.64q, and must be the user who logged in, %q", name, o.Get(name), o.user))
	}
	o.message.Properties.Set("JMSXUserID", message.String(o.user))
}

func (o *outgoing) setDeliveryMode(name string) {
	switch mode := o.Get(name); strings.ToUpper(mode) {
	case "2", "PERSISTENT", "TRUE":
		o.message.Persistent = true
	case "1", "NON_PERSISTENT", "FALSE":
		o.message.Persistent = false
	default:
		o.check(fmt.Errorf("%s is %.32q, and must be PERSISTENT or NON_PERSISTENT", name, mode))
	}
}

// checkTransformation accepts the one transformation that changes nothing. The others are XStream's formats.
func (f *fields) checkTransformation() {
	if cmp.Or(f.Get(headerTransformation), "jms-byte") != "jms-byte" {
		f.refuse(headerTransformation, "with "+headerBodyKind+", a map travels as a flat JSON object")
	}
}
