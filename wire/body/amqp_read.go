package body

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/value"
)

// maxMillis bounds times and spans, so that no sum of them overflows.
const maxMillis = 1 << 53

// sections is an AMQP message, cut up.
type sections struct {
	// described has the value of each section, by its descriptor. Of several body sections it has the last.
	described [footerSection - headerSection + 1]value.Value
	envelope  envelope
	// application is that section, and body is all body sections, which follow it.
	application, body []byte
	bodySection       uint64
	bodyCount         int
}

func (s *sections) of(descriptor uint64) value.Value { return s.described[descriptor-headerSection] }

// sectionKinds is the type that each section holds. An amqp-value holds any.
var sectionKinds = [...]value.Kind{value.List, value.Map, value.Map, value.List, value.Map, value.Binary, value.List, 0, value.Map}

func (s *sections) cut(payload []byte) error {
	r, last := value.NewReader(payload), uint64(0)
	for len(r.Rest()) > 0 {
		start := r.Rest()
		v, err := r.Next()
		if err != nil {
			return err
		}
		raw := start[:len(start)-len(r.Rest())]
		code, inner := v.Descriptor(sectionNames)
		isBody := code >= dataSection && code <= valueSection
		switch {
		case code < headerSection || code > footerSection:
			return fmt.Errorf("the %v at byte %d is no section of a message", v.Kind(), len(payload)-len(start))
		case code < last || code == last && code != dataSection && code != sequenceSection || isBody && s.bodyCount > 0 && code != last:
			return fmt.Errorf("section %#x cannot follow section %#x", code, last)
		case code != valueSection && inner.Kind() != sectionKinds[code-headerSection] && (isBody || !inner.IsNull()):
			return fmt.Errorf("section %#x holds a %v, and must hold a %v", code, inner.Kind(), sectionKinds[code-headerSection])
		case code == annotationsSection:
			s.envelope.annotations = inner.Raw()
		case code == propertiesSection:
			s.envelope.properties = raw
		case code == applicationSection:
			s.application = raw
		case code == footerSection:
			s.envelope.footer = raw
		case isBody && s.bodyCount == 0:
			s.body, s.bodySection, s.bodyCount = raw, code, 1
		case isBody:
			s.body, s.bodyCount = s.body[:len(s.body)+len(raw)], s.bodyCount+1
		}
		s.described[code-headerSection], last = inner, code
	}
	// This bounds what reading them allocates.
	if size := len(payload) - len(s.body); size > message.MaxHeadSize {
		return fmt.Errorf("%w: sections of %d bytes besides the body, and the limit is %d", message.ErrTooLarge, size, message.MaxHeadSize)
	}
	return nil
}

// ParseAMQP replaces m with the message in the payload of a transfer, but for its Destination. It returns the message's
// own address, with its kind or zero. Only that and m.Body point into payload.
//
// id is a new ID, made when the message arrived. resolve returns the destination that a reply-to names, or none.
// The error wraps message.ErrTooLarge if a limit is the cause.
func ParseAMQP(m *message.Message, payload []byte, id message.ID,
	resolve func(address string, kind message.DestinationKind) message.Destination,
) (to []byte, kind message.DestinationKind, err error) {
	var s sections
	if err := s.cut(payload); err != nil {
		return nil, 0, err
	}
	*m = message.Message{ID: id, Encoding: message.AMQP, Properties: m.Properties[:0], Envelope: m.Envelope[:0]}
	p := parser{m: m, now: id.Timestamp()}
	s.envelope.priority = p.header(s.of(headerSection))
	p.annotations(s.of(annotationsSection))
	to, replyTo := p.properties(s.of(propertiesSection))
	p.application(s.of(applicationSection))
	if p.err != nil {
		return nil, 0, p.err
	}
	if len(replyTo) > 0 {
		m.ReplyTo = resolve(string(replyTo), p.replyToKind)
	}
	p.body(&s)
	if start := s.body[:len(s.body)-len(m.Body)]; s.application == nil {
		s.envelope.beforeBody = start
	} else {
		s.envelope.beforeBody = s.application[:len(s.application)+len(start)]
	}
	m.Envelope = s.envelope.append(m.Envelope)
	return to, p.toKind, nil
}

// parser fills in a message's JMS fields. It keeps its first error.
type parser struct {
	m   *message.Message
	now int64
	err error

	toKind, replyToKind          message.DestinationKind
	annotatedKind                message.BodyKind // or zero
	contentType, contentEncoding []byte
}

func (p *parser) check(ok bool, v value.Value, field string) {
	if !ok && !v.IsNull() && p.err == nil {
		p.err = fmt.Errorf("%s cannot be a %v", field, v.Kind())
	}
}

func (p *parser) text(v value.Value, field string) []byte {
	data, _ := v.Bytes()
	p.check(v.Kind() == value.String || v.Kind() == value.Symbol || v.Kind() == value.Binary, v, field)
	return data
}

// number reads any whole number or a timestamp. Null is zero.
func (p *parser) number(v value.Value, field string) int64 {
	if n, ok := v.Uint(); ok {
		return int64(min(n, maxMillis))
	}
	n, ok := v.Int()
	p.check(ok, v, field)
	return max(min(n, maxMillis), -maxMillis)
}

func (p *parser) id(v value.Value, field string, isMessageID bool) string {
	text, ok := idText(v, isMessageID)
	p.check(ok, v, field)
	return text
}

func (p *parser) header(list value.Value) (priority byte) {
	fields := list.Elements()
	durable, stated, ttl := fields.Next(), fields.Next(), fields.Next()
	var ok bool
	p.m.Persistent, ok = durable.Bool()
	p.check(ok, durable, "durable")
	if priority = message.DefaultPriority; !stated.IsNull() {
		priority = byte(max(min(p.number(stated, "priority"), math.MaxUint8), 0))
	}
	p.m.Priority = min(priority, message.MaxPriority)
	if span := p.number(ttl, "ttl"); span > 0 {
		p.m.Expiration = p.now + span
	}
	return priority
}

func (p *parser) annotations(table value.Value) {
	for key, v := range table.Pairs() {
		switch {
		case v.IsNull():
		case key.Is(kindAnnotation):
			if n := p.number(v, kindAnnotation); n >= 0 && n < int64(len(annotatedKinds)) {
				p.annotatedKind = annotatedKinds[n]
			}
		case key.Is(toAnnotation):
			p.toKind = message.Queue + message.DestinationKind(p.number(v, toAnnotation)&1)
		case key.Is(replyToAnnotation):
			p.replyToKind = message.Queue + message.DestinationKind(p.number(v, replyToAnnotation)&1)
		case key.Is(deliveryTimeAnnotation):
			p.m.DeliveryTime = max(p.m.DeliveryTime, p.number(v, deliveryTimeAnnotation))
		case key.Is(deliveryDelayAnnotation):
			if span := p.number(v, deliveryDelayAnnotation); span > 0 {
				p.m.DeliveryTime = max(p.m.DeliveryTime, p.now+span)
			}
		}
	}
}

func (p *parser) properties(list value.Value) (to, replyTo []byte) {
	m, fields := p.m, list.Elements()
	m.SenderID = p.id(fields.Next(), "message-id", true)
	p.addText(userIDProperty, p.text(fields.Next(), "user-id"))
	to = p.text(fields.Next(), "to")
	m.Type = string(p.text(fields.Next(), "subject"))
	replyTo = p.text(fields.Next(), "reply-to")
	m.CorrelationID = p.id(fields.Next(), "correlation-id", false)
	p.contentType, p.contentEncoding = p.text(fields.Next(), "content-type"), p.text(fields.Next(), "content-encoding")
	if at := p.number(fields.Next(), "absolute-expiry-time"); at != 0 {
		m.Expiration = max(at, 1)
	}
	if at := p.number(fields.Next(), "creation-time"); at > 0 {
		m.ID = m.ID.WithTimestamp(at)
	}
	p.addText(groupIDProperty, p.text(fields.Next(), "group-id"))
	if v := fields.Next(); !v.IsNull() {
		p.add(groupSequenceProperty, message.Int(int32(p.number(v, "group-sequence"))))
	}
	p.addText(replyToGroupProperty, p.text(fields.Next(), "reply-to-group-id"))
	if string(p.contentType) != BytesType && string(p.contentType) != ObjectType { // the kind of the body says as much
		p.addText(contentTypeProperty, p.contentType)
	}
	p.addText(contentEncodingProperty, p.contentEncoding)
	return to, replyTo
}

func (p *parser) add(name string, v message.Value) {
	p.m.Properties = append(p.m.Properties, message.Property{Name: name, Value: v})
}

func (p *parser) addText(name string, text []byte) {
	if len(text) > 0 {
		p.add(name, message.String(string(text)))
	}
}

func (p *parser) application(table value.Value) {
	fromFields := len(p.m.Properties)
	for key, v := range table.Pairs() {
		name := string(p.text(key, "the name of an application property"))
		if name == "" || v.IsNull() {
			continue
		}
		// A field wins over a property of its name. But every user ID must be seen, so that a false one is refused.
		property := propertyOf(v)
		if field, has := p.m.Properties[:fromFields].Get(name); !has || name == userIDProperty && field != property {
			p.add(name, property)
		}
	}
}

// propertyOf returns the nearest that a JMS property comes to v.
func propertyOf(v value.Value) message.Value {
	switch item, err := itemOf(v); {
	case errors.Is(err, errNotSimple):
		return message.String(base64.StdEncoding.EncodeToString(v.Raw()))
	case item.Kind() == message.CharKind || item.Kind() == message.BytesKind:
		return message.String(item.String())
	default:
		return item
	}
}

// body sets the kind of the body, and Body to the end of the body sections.
func (p *parser) body(s *sections) {
	m, v := p.m, value.Value{}
	if s.bodyCount > 0 {
		v = s.of(s.bodySection)
	}
	switch content, _ := v.Bytes(); {
	case s.bodyCount == 0:
		m.BodyKind = cmp.Or(p.annotatedKind, message.NoBody)
	case v.IsNull():
		m.BodyKind = cmp.Or(p.annotatedKind, message.TextBody)
	case v.Kind() == value.Binary && s.bodyCount == 1:
		m.BodyKind, m.Body = p.kindOfBinary(s.body), content
	case v.Kind() == value.Binary:
		m.BodyKind, m.Body, m.BodyEncoding = p.kindOfBinary(s.body), s.body, message.AMQP
	case v.Kind() == value.String || v.Kind() == value.Symbol:
		if m.BodyKind, m.Body = message.TextBody, content; !utf8.Valid(content) {
			m.BodyKind = message.BytesBody
		}
	case v.Kind() == value.Map:
		m.BodyKind, m.Body, m.BodyEncoding = message.MapBody, s.body, message.AMQP
	default:
		m.BodyKind, m.Body, m.BodyEncoding = message.StreamBody, s.body, message.AMQP
	}
}

func (p *parser) kindOfBinary(body []byte) message.BodyKind {
	statesText := p.annotatedKind == message.TextBody || p.annotatedKind == 0 && len(p.contentType) > 0 && Textual(string(p.contentType))
	switch {
	case string(p.contentType) == ObjectType && p.annotatedKind != message.BytesBody:
		return message.ObjectBody
	case statesText && len(p.contentEncoding) == 0 && holdsUTF8(body):
		return message.TextBody
	}
	return message.BytesBody
}

// holdsUTF8 reports whether each of some sections holds UTF-8.
func holdsUTF8(body []byte) bool {
	for v := range sectionValues(body) {
		if content, _ := v.Bytes(); !utf8.Valid(content) {
			return false
		}
	}
	return true
}

// Textual reports whether a content type is one of text in UTF-8.
func Textual(contentType string) bool {
	media, parameters, _ := strings.Cut(strings.ToLower(contentType), ";")
	if strings.Contains(parameters, "charset") {
		return strings.Contains(parameters, "utf-8")
	}
	media = strings.TrimSpace(media)
	return strings.HasPrefix(media, "text/") || strings.HasSuffix(media, "json") || strings.HasSuffix(media, "xml")
}
