package dialect

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// ErrEmpty means that a MESSAGE is empty, but may have a body at the broker.
var ErrEmpty = errors.New("it has no body, which is how this broker's STOMP gives a MapMessage, an ObjectMessage or a StreamMessage")

// Missing says why a MESSAGE may not be all that the broker holds, or returns nil.
func (p Product) Missing(f *frame.Frame) error {
	_, sized := f.Lookup(frame.ContentLength)
	switch {
	case p == Quorate && f.Get("body-error") != "":
		return fmt.Errorf("the broker says %.256q", f.Get("body-error"))
	case p == Artemis && f.Get("_AMQ_LARGE_COMPRESSED") == "true":
		return errors.New("its sender compressed it, which this broker's STOMP does not undo")
	case (p == ActiveMQ || p == Artemis) && !sized && len(f.Body) == 0:
		return ErrEmpty
	case p == Artemis && artemisText(f) && misread(f.Body):
		return errors.New("its text looks like a part of a MapMessage or a StreamMessage, which this broker's STOMP misreads so")
	}
	return nil
}

// artemisText reports whether Artemis has read a body as text. It writes the length of bytes before the ID, and that of a text last.
func artemisText(f *frame.Frame) bool {
	i := slices.IndexFunc(f.Headers, func(h frame.Header) bool { return h.Name == frame.ContentLength || h.Name == "message-id" })
	return len(f.Body) > 0 && (i < 0 || f.Headers[i].Name != frame.ContentLength)
}

// misread recognises a map, or a stream that begins with a small int, that Artemis has read as text. Artemis takes the
// first number for the text's length, so the text begins with the zeros of a key's length or with the next field's type
// code.
func misread(text []byte) bool {
	const stringField = 0x010A
	first, size := utf8.DecodeRune(text)
	return bytes.IndexByte(text, 0) >= 0 || first >= 2 && first <= 8 || first == 11 || first == stringField && size == len(text)
}

// MessageID returns an ID that a message has each time that it is delivered, or "" if it has none.
func (p Product) MessageID(f *frame.Frame) string {
	id := f.Get("message-id")
	switch p {
	case RabbitMQ:
		return f.Get("amqp-message-id")
	case Artemis: // the consumer's number comes first
		return id[strings.LastIndexByte(id, ',')+1:]
	default:
		return id
	}
}

// Key identifies a message when it is delivered again. Two messages with the same key have the same body and
// properties.
func (p Product) Key(f *frame.Frame) string {
	if p != RabbitMQ && p != Other {
		return p.MessageID(f)
	}
	sum := sha256.New()
	for _, h := range f.Headers {
		if !slices.Contains([]string{"message-id", "ack", "redelivered", "x-delivery-count"}, h.Name) {
			fmt.Fprintf(sum, "%q%q", h.Name, h.Value)
		}
	}
	sum.Write(f.Body)
	return string(sum.Sum(nil))
}

// Read returns what a MESSAGE holds, and changes the frame. With an error it still
// returns the body as bytes, and the other headers as properties.
func (p Product) Read(f *frame.Frame, now time.Time) (*message.Message, error) {
	p.normalize(f, now)
	m, err := stomp.ReadMessage(f)
	if err != nil { // an application may have copied these to a message that they do not describe
		f.Delete(bodyTypeHeader, propertyTypesHeader)
		m, err = stomp.ReadMessage(f)
	}
	if err != nil {
		m = &message.Message{Priority: message.DefaultPriority, Persistent: true, BodyKind: message.BytesBody, Body: f.Body}
		for _, h := range f.Headers {
			m.Properties.Set(h.Name, message.String(h.Value))
		}
	}
	return m, err
}

// normalize gives a MESSAGE the headers that Quorate's own would have.
func (p Product) normalize(f *frame.Frame, now time.Time) {
	for i, h := range f.Headers {
		f.Headers[i].Name = p.storedName(h.Name)
	}
	if _, said := f.Lookup("persistent"); !said && (p == ActiveMQ || p == RabbitMQ) {
		f.Add("persistent", "false")
	}
	switch replyTo := f.Get("reply-to"); p {
	case Artemis:
		if artemisText(f) {
			f.Delete(frame.ContentLength)
		}
		f.Delete("destination-type", "__AMQ_CID", "_AMQ_LARGE_SIZE", "_AMQ_SCHED_DELIVERY")
		if kind, name, found := strings.Cut(replyTo, "://"); found {
			f.Set("reply-to", "/"+kind+"/"+name)
		}
	case RabbitMQ:
		if lifetime, err := strconv.ParseUint(f.Get("expiration"), 10, 48); err == nil {
			f.Add("expires", strconv.FormatInt(now.UnixMilli()+int64(lifetime), 10)) // one that the sender gave comes first
			f.Delete("expiration")
		}
		if name, found := strings.CutPrefix(replyTo, "/reply-queue/"); found && !strings.HasPrefix(name, "amq.") {
			f.Set("reply-to", "/queue/"+name)
		}
	default:
	}
}

// storedName is the inverse of headerName, but for the prefix, which stomp.ReadMessage takes off.
func (p Product) storedName(name string) string {
	switch {
	case name == bodyTypeProperty:
		return bodyTypeHeader
	case name == propertyTypesProperty:
		return propertyTypesHeader
	case p == OpenMQ:
		return packet.StoredName(name)
	case p == Artemis && name == "_AMQ_GROUP_ID":
		return "JMSXGroupID"
	case p == Artemis && name == "_AMQ_GROUP_SEQUENCE":
		return "JMSXGroupSeq"
	}
	return name
}
