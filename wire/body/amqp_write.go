package body

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/value"
)

// The properties that package state gives a dead letter. No sender can set the first.
const (
	deadOriginProperty = "JMS_QUORATE_DMQ_ORIGIN"
	deadPrefix         = "JMS_SUN_DMQ_"
)

// deadAnnotations names the annotations that repeat a dead letter's properties, since its bare message cannot gain any.
var deadAnnotations = map[string]string{
	deadOriginProperty:                   "x-opt-deadletter-source",
	"JMS_QUORATE_DMQ_SUBSCRIPTION":       "x-opt-deadletter-subscription",
	deadPrefix + "UNDELIVERED_REASON":    "x-opt-deadletter-reason",
	deadPrefix + "UNDELIVERED_COMMENT":   "x-opt-deadletter-description",
	deadPrefix + "UNDELIVERED_TIMESTAMP": "x-opt-deadletter-time",
	deadPrefix + "DELIVERY_COUNT":        "x-opt-deadletter-delivery-count",
}

const (
	deadAnnotationPrefix = "x-opt-deadletter-"
	// These two have the names that Artemis uses.
	originQueueAnnotation, originAddressAnnotation = "x-opt-ORIG-QUEUE", "x-opt-ORIG-ADDRESS"
	// passedExpiryAnnotation has an absolute-expiry-time that was taken out of the bare message.
	passedExpiryAnnotation = "x-opt-original-expiry-time"
)

// AppendAMQP encodes a delivery, as three pieces. It appends the head to dst. The content is m.Body, and the tail is the caller's to keep.
//
// m must have been through Adapt, and through Conversion if it needs that. failures counts its earlier failed
// deliveries, now is in epoch milliseconds, and address returns the address of a destination.
func AppendAMQP(dst []byte, m *message.Message, failures uint32, now int64, address func(message.Destination) string) (head, content, tail []byte) {
	if m.Encoding != message.AMQP {
		return appendConverted(appendHeader(dst, m, m.Priority, failures, now), m, address), m.Body, nil
	}
	e := readEnvelope(m.Envelope)
	dst = appendHeader(dst, m, e.priority, failures, now)
	// A dead letter does not expire, but clients discard a message whose absolute-expiry-time has passed. So
	// that it can be read at all, it loses that field. This is the only change that a bare message ever has.
	passed := int64(0)
	if m.Expiration == 0 {
		e.properties, passed = withoutPassedExpiry(e.properties, now)
	}
	if _, dead := m.Properties.Get(deadOriginProperty); dead || passed != 0 {
		dst = appendDeadAnnotations(dst, m, firstValue(e.annotations), passed)
	} else if len(e.annotations) > 0 {
		dst = append(value.AppendDescriptor(dst, annotationsSection), e.annotations...)
	}
	if len(e.footer) > 0 {
		tail = bytes.Clone(e.footer)
	}
	return append(append(dst, e.properties...), e.beforeBody...), m.Body, tail
}

func appendHeader(dst []byte, m *message.Message, priority byte, failures uint32, now int64) []byte {
	dst, start := value.Begin(value.AppendDescriptor(dst, headerSection))
	dst = value.AppendUbyte(value.AppendBool(dst, m.Persistent), priority)
	if ttl := m.Expiration - now; m.Expiration != 0 && ttl <= math.MaxUint32 {
		dst = value.AppendUint(dst, uint32(max(ttl, 1))) // clients take zero for no limit
	} else {
		dst = value.AppendNull(dst)
	}
	return value.EndList(value.AppendUint(value.AppendBool(dst, false), failures), start, 5)
}

// withoutPassedExpiry returns a properties section and zero, or one without its absolute-expiry-time and that time.
func withoutPassedExpiry(section []byte, now int64) (_ []byte, passed int64) {
	if len(section) == 0 {
		return section, 0
	}
	_, list, _ := firstValue(section).Described()
	fields := list.Elements()
	count := fields.Len()
	for range expiryField {
		fields.Next()
	}
	if passed, _ = fields.Next().Int(); passed == 0 || passed > now {
		return section, 0
	}
	dst, start := value.Begin(value.AppendDescriptor(nil, propertiesSection))
	fields = list.Elements()
	for i := range count {
		if field := fields.Next(); i == expiryField {
			dst = value.AppendNull(dst)
		} else {
			dst = append(dst, field.Raw()...)
		}
	}
	return value.EndList(dst, start, count), passed
}

// table appends a section that is a map.
type table struct {
	dst          []byte
	start, pairs int
}

func beginTable(dst []byte, section uint64) table {
	dst, start := value.Begin(value.AppendDescriptor(dst, section))
	return table{dst: dst, start: start}
}

func (t *table) annotate(key string, v message.Value) {
	t.dst, t.pairs = appendItem(value.AppendSymbol(t.dst, key), v), t.pairs+1
}

func (t *table) end() []byte { return value.EndMap(t.dst, t.start, t.pairs) }

// annotateDeath adds where and why a dead letter died.
func (t *table) annotateDeath(m *message.Message) {
	origin, dead := m.Properties.Get(deadOriginProperty)
	if !dead {
		return
	}
	_, name, _ := strings.Cut(origin.Text(), ":")
	t.annotate(originAddressAnnotation, message.String(name))
	t.annotate(originQueueAnnotation, message.String(name))
	for i, p := range m.Properties {
		if key := deadAnnotations[p.Name]; key != "" && !repeats(m.Properties, i) {
			t.annotate(key, p.Value)
		}
	}
}

func appendDeadAnnotations(dst []byte, m *message.Message, senders value.Value, passedExpiry int64) []byte {
	t := beginTable(dst, annotationsSection)
	for key, v := range senders.Pairs() {
		// A message that was sent on may have those of an earlier death.
		if name, _ := key.Bytes(); !bytes.HasPrefix(name, []byte(deadAnnotationPrefix)) &&
			!key.Is(originQueueAnnotation) && !key.Is(originAddressAnnotation) && !key.Is(passedExpiryAnnotation) {
			t.dst, t.pairs = append(append(t.dst, key.Raw()...), v.Raw()...), t.pairs+1
		}
	}
	if t.annotateDeath(m); passedExpiry != 0 {
		t.annotate(passedExpiryAnnotation, message.Long(passedExpiry))
	}
	return t.end()
}

// repeats reports whether an earlier property has the same name.
func repeats(all message.Properties, i int) bool {
	_, found := all[:i].Get(all[i].Name)
	return found
}

// appendConverted appends what follows the header of a message from another protocol, up to its Body.
func appendConverted(dst []byte, m *message.Message, address func(message.Destination) string) []byte {
	t := beginTable(dst, annotationsSection)
	t.annotate(kindAnnotation, message.Byte(int8(slices.Index(annotatedKinds, m.BodyKind))))
	t.annotate(toAnnotation, annotationOf(m.Destination))
	if m.ReplyTo != (message.Destination{}) {
		t.annotate(replyToAnnotation, annotationOf(m.ReplyTo))
	}
	if m.DeliveryTime != 0 {
		t.annotate(deliveryTimeAnnotation, message.Long(m.DeliveryTime))
	}
	t.annotateDeath(m)
	dst = appendApplication(appendProperties(t.end(), m, address), m.Properties)
	switch {
	case m.BodyEncoding == message.AMQP:
		return dst
	case m.BodyKind == message.TextBody:
		return value.AppendStringHeader(value.AppendDescriptor(dst, valueSection), len(m.Body))
	case m.BodyKind == message.NoBody: // the specification wants a body section in every message
		return value.AppendNull(value.AppendDescriptor(dst, valueSection))
	}
	return value.AppendBinaryHeader(value.AppendDescriptor(dst, dataSection), len(m.Body))
}

func annotationOf(d message.Destination) message.Value {
	code := int8(d.Kind - message.Queue)
	if d.Temporary() {
		code += 2
	}
	return message.Byte(code)
}

// isField reports whether a property goes into a field of the properties section, and so not among the application's.
func isField(p message.Property) bool {
	switch p.Name {
	case userIDProperty, groupIDProperty, replyToGroupProperty:
		return p.Value.Text() != ""
	case groupSequenceProperty:
		return p.Value.Kind() == message.IntKind
	}
	return false
}

func appendProperties(dst []byte, m *message.Message, address func(message.Destination) string) []byte {
	dst, start := value.Begin(value.AppendDescriptor(dst, propertiesSection))
	text := func(text string, appendValue func([]byte, string) []byte) {
		if text == "" {
			dst = value.AppendNull(dst)
		} else {
			dst = appendValue(dst, text)
		}
	}
	property := func(name string) string {
		v, _ := m.Properties.Get(name)
		return v.Text()
	}
	symbol := func(name string) string { // which must be ASCII
		if text := property(name); !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return text
		}
		return ""
	}
	replyTo, contentType := "", ""
	if m.ReplyTo != (message.Destination{}) {
		replyTo = address(m.ReplyTo)
	}
	switch m.BodyKind {
	case message.TextBody:
		contentType = symbol(contentTypeProperty)
	case message.BytesBody:
		contentType = cmp.Or(symbol(contentTypeProperty), BytesType)
	case message.ObjectBody:
		contentType = ObjectType
	default:
	}
	dst = appendID(dst, m.MessageID())
	text(property(userIDProperty), value.AppendBinary[string])
	text(address(m.Destination), appendText)
	text(m.Type, appendText)
	text(replyTo, appendText)
	text(cmp.Or(m.RequestID, m.CorrelationID), appendID)
	text(contentType, value.AppendSymbol[string])
	text(symbol(contentEncodingProperty), value.AppendSymbol[string])
	if m.Expiration == 0 {
		dst = value.AppendNull(dst)
	} else {
		dst = value.AppendTimestamp(dst, m.Expiration)
	}
	dst = value.AppendTimestamp(dst, m.ID.Timestamp())
	text(property(groupIDProperty), appendText)
	if sequence, _ := m.Properties.Get(groupSequenceProperty); sequence.Kind() == message.IntKind {
		dst = value.AppendUint(dst, uint32(sequence.Int()))
	} else {
		dst = value.AppendNull(dst)
	}
	text(property(replyToGroupProperty), appendText)
	return value.EndList(dst, start, propertiesFields)
}

// fewProperties is how many are searched for equal names without a map.
const fewProperties = 32

// appendApplication leaves out all but the first of equal names, which AMQP forbids.
func appendApplication(dst []byte, all message.Properties) []byte {
	t := beginTable(dst, applicationSection)
	var seen map[string]bool
	if len(all) > fewProperties {
		seen = make(map[string]bool, len(all))
	}
	for i, p := range all {
		if isField(p) || seen[p.Name] || seen == nil && repeats(all, i) {
			continue
		} else if seen != nil {
			seen[p.Name] = true
		}
		t.dst, t.pairs = appendItem(appendText(t.dst, p.Name), p.Value), t.pairs+1
	}
	if t.pairs == 0 {
		return t.dst[:len(dst)]
	}
	return t.end()
}
