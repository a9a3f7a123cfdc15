package body

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/value"
)

// This file has what reading and writing AMQP messages share.

// The descriptors of the sections, in the order in which a message has them.
const (
	headerSection = 0x70 + iota
	deliveryAnnotationsSection
	annotationsSection
	propertiesSection
	applicationSection
	dataSection
	sequenceSection
	valueSection
	footerSection
)

var sectionNames = map[string]uint64{
	"amqp:header:list": headerSection, "amqp:delivery-annotations:map": deliveryAnnotationsSection,
	"amqp:message-annotations:map": annotationsSection, "amqp:properties:list": propertiesSection,
	"amqp:application-properties:map": applicationSection, "amqp:data:binary": dataSection,
	"amqp:amqp-sequence:list": sequenceSection, "amqp:amqp-value:*": valueSection, "amqp:footer:map": footerSection,
}

// The fields of the properties section.
const (
	messageIDField = iota
	userIDField
	toField
	subjectField
	replyToField
	correlationIDField
	contentTypeField
	contentEncodingField
	expiryField
	creationField
	groupIDField
	groupSequenceField
	replyToGroupField
	propertiesFields
)

// The annotations of AMQP's JMS mapping.
const (
	kindAnnotation          = "x-opt-jms-msg-type"
	toAnnotation            = "x-opt-jms-dest"
	replyToAnnotation       = "x-opt-jms-reply-to"
	deliveryTimeAnnotation  = "x-opt-delivery-time"
	deliveryDelayAnnotation = "x-opt-delivery-delay"
)

// annotatedKinds is indexed by the value of kindAnnotation.
var annotatedKinds = []message.BodyKind{
	message.NoBody, message.ObjectBody, message.MapBody, message.BytesBody, message.StreamBody, message.TextBody,
}

// The JMS properties that stand for fields of the properties section.
const (
	userIDProperty          = "JMSXUserID"
	groupIDProperty         = "JMSXGroupID"
	groupSequenceProperty   = "JMSXGroupSeq"
	replyToGroupProperty    = "JMS_AMQP_REPLY_TO_GROUP_ID"
	contentTypeProperty     = "content-type"
	contentEncodingProperty = "content-encoding"
)

// The content types of a bytes and an object message.
const (
	BytesType  = "application/octet-stream"
	ObjectType = "application/x-java-serialized-object"
)

// envelope is the Envelope of a message whose Encoding is AMQP. Its order is part of the data format.
// The bare message is properties, then beforeBody, then the message's Body.
type envelope struct {
	priority    byte   // which can be above the highest of JMS
	annotations []byte // the map alone
	properties  []byte // the section
	beforeBody  []byte // the application-properties, and the start of the body section if Body is only its content
	footer      []byte // the section
}

func (e *envelope) append(dst []byte) []byte {
	dst = codec.AppendBytes(codec.AppendBytes(append(dst, e.priority), e.annotations), e.properties)
	return codec.AppendBytes(codec.AppendBytes(dst, e.beforeBody), e.footer)
}

func readEnvelope(data []byte) envelope {
	r := codec.NewReader(data)
	return envelope{priority: r.Byte(), annotations: r.Bytes(), properties: r.Bytes(), beforeBody: r.Bytes(), footer: r.Bytes()}
}

// firstValue returns null if data has no value.
func firstValue(data []byte) value.Value {
	r := value.NewReader(data)
	v, _ := r.Next()
	return v
}

// The types that JMS states in the text of an ID. See message.SplitID.
const (
	uuidID     = "UUID"
	ulongID    = "ULONG"
	binaryID   = "BINARY"
	stringID   = "STRING"    // a string that looks as if it stated a type
	noPrefixID = "NO_PREFIX" // a message-id that does not begin with "ID:"
)

func typedID(kind, text string) string { return message.TypedIDPrefix + kind + ":" + text }

// idText returns a message-id or a correlation-id as JMS shows it. It reports false for a type that no ID may have.
func idText(v value.Value, isMessageID bool) (string, bool) {
	data, _ := v.Bytes()
	switch v.Kind() {
	case value.Null:
		return "", true
	case value.UUID:
		return typedID(uuidID, uuidText(data)), true
	case value.Ulong:
		n, _ := v.Uint()
		return typedID(ulongID, strconv.FormatUint(n, 10)), true
	case value.Binary:
		return typedID(binaryID, fmt.Sprintf("%X", data)), true
	case value.String, value.Symbol:
		text := string(data)
		switch kind, _ := message.SplitID(text); {
		case kind == uuidID || kind == ulongID || kind == binaryID || kind == stringID || kind == noPrefixID:
			return typedID(stringID, text), true
		case isMessageID && text != "" && !strings.HasPrefix(text, "ID:"):
			return typedID(noPrefixID, text), true
		}
		return text, true
	default:
		return "", false
	}
}

// appendID reverses idText. A text that only looks like one of its results stays a string.
func appendID(dst []byte, text string) []byte {
	switch kind, rest := message.SplitID(text); kind {
	case uuidID:
		if data, _ := hex.DecodeString(strings.ReplaceAll(rest, "-", "")); len(data) == 16 && uuidText(data) == rest {
			return value.AppendUUID(dst, [16]byte(data))
		}
	case ulongID:
		if n, _ := strconv.ParseUint(rest, 10, 64); strconv.FormatUint(n, 10) == rest {
			return value.AppendUlong(dst, n)
		}
	case binaryID:
		if data, _ := hex.DecodeString(rest); fmt.Sprintf("%X", data) == rest {
			return value.AppendBinary(dst, data)
		}
	case stringID, noPrefixID:
		text = rest
	}
	return value.AppendString(dst, text)
}

// CorrelationIDFor returns the CorrelationID of a reply whose sender copied the ID of its request in AMQP.
func CorrelationIDFor(senderID string) string {
	if kind, text := message.SplitID(senderID); kind == noPrefixID {
		return text
	}
	return senderID
}

func uuidText(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
