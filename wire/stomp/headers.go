package stomp

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// The headers of a SEND or a MESSAGE that are not properties.
const (
	headerDestination   = "destination"
	headerReceipt       = "receipt"
	headerTransaction   = "transaction"
	headerMessageID     = "message-id"
	headerSubscription  = "subscription"
	headerAck           = "ack"
	headerTimestamp     = "timestamp"
	headerRedelivered   = "redelivered"
	headerDeliveryCount = "JMSXDeliveryCount"
	headerCorrelationID = "correlation-id"
	headerReplyTo       = "reply-to"
	headerType          = "type"
	headerPersistent    = "persistent"
	headerPriority      = "priority"
	headerExpires       = "expires"
	headerTTL           = "ttl"
	headerDelay         = "AMQ_SCHEDULED_DELAY"
	headerDeliveryTime  = "AMQ_SCHEDULED_TIME"
	headerBodyKind      = "amq-msg-type"
	headerBodyError     = "body-error"
	headerPropertyTypes = "property-types"
)

const (
	headerID          = "id"
	headerContentType = "content-type"
)

// maxLabelSize bounds the names that a client gives to receipts, subscriptions and transactions.
const maxLabelSize = 256

// reserved reports whether a header belongs to the protocol, and so is not a property.
func reserved(name string) bool {
	switch name {
	case frame.ContentLength, headerDestination, headerReceipt, headerTransaction, headerMessageID, headerSubscription,
		headerAck, headerTimestamp, headerRedelivered, headerDeliveryCount, headerCorrelationID, headerReplyTo, headerType,
		headerPersistent, headerPriority, headerExpires, headerTTL, headerDelay, headerDeliveryTime, headerBodyKind,
		headerBodyError, headerPropertyTypes:
		return true
	}
	return slices.Contains(repeatingSchedules[:], name)
}

// trimPadding is for 1.0, whose clients may put spaces around a value. A message's properties keep theirs.
func trimPadding(f *frame.Frame) {
	for i, h := range f.Headers {
		if f.Command != frame.Send || reserved(h.Name) || isSendControl(h.Name) {
			f.Headers[i].Value = strings.Trim(h.Value, " ")
		}
	}
}

// fields reads a frame's headers and keeps the first error, so that the caller checks once.
type fields struct {
	*frame.Frame
	err error
}

// check records err, unless there is an earlier error.
func (f *fields) check(err error) { f.err = cmp.Or(f.err, err) }

// refuse notes that a header asks for what cannot be done.
func (f *fields) refuse(name, reason string) {
	f.check(fmt.Errorf("%.64s is %.64q, which is not supported: %s", name, f.Get(name), reason))
}

// first returns the first of several names for one thing that the frame has, or else the last.
func (f *fields) first(names ...string) string {
	for _, name := range names {
		if _, present := f.Lookup(name); present {
			return name
		}
	}
	return names[len(names)-1]
}

func (f *fields) required(name string) string {
	value := f.Get(name)
	if value == "" {
		f.check(fmt.Errorf("the %s header is missing", name))
	}
	return value
}

// label returns a required header that the connection will keep in memory, and so limits its size.
func (f *fields) label(name string) string {
	value := f.required(name)
	if len(value) > maxLabelSize {
		f.check(fmt.Errorf("the %s header has %d bytes, and the limit is %d", name, len(value), maxLabelSize))
		return ""
	}
	return value
}

func (f *fields) number(name string, fallback, low, high int64) int64 {
	text, present := f.Lookup(name)
	if !present {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < low || n > high {
		f.check(fmt.Errorf("%s is %.32q, and must be a whole number from %d to %d", name, text, low, high))
	}
	return n
}

func (f *fields) flag(name string, fallback bool) bool {
	text, present := f.Lookup(name)
	if !present {
		return fallback
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		f.check(fmt.Errorf("%s is %.32q, and must be true or false", name, text))
	}
	return value
}
