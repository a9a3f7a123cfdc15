package client

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// A SendOption sets a header of one send or, given to [Session.NewProducer], of
// all that producer's sends.
type SendOption func(*sendConfig)

type sendConfig struct {
	priority             int
	ttl, delay           time.Duration
	persistent, compress bool
}

var defaultSendConfig = sendConfig{priority: message.DefaultPriority, persistent: true}

// WithPriority sets the priority, from 0 (lowest) to 9. The default is 4.
func WithPriority(priority int) SendOption { return func(c *sendConfig) { c.priority = priority } }

// WithTTL makes the message expire that long after it is sent. The default, 0, is never.
func WithTTL(ttl time.Duration) SendOption { return func(c *sendConfig) { c.ttl = ttl } }

// WithDelay holds the message back from consumers for that long after it is sent.
func WithDelay(delay time.Duration) SendOption { return func(c *sendConfig) { c.delay = delay } }

// WithPersistence sets the JMS delivery mode. The default is true.
func WithPersistence(persistent bool) SendOption {
	return func(c *sendConfig) { c.persistent = persistent }
}

// WithCompression compresses the body with zlib, in the way that OpenMQ clients read.
func WithCompression(compress bool) SendOption { return func(c *sendConfig) { c.compress = compress } }

func (c sendConfig) with(options []SendOption) (sendConfig, error) {
	if len(options) == 0 {
		return c, nil
	}
	changed := c // only this copy escapes, so a send without options allocates none
	for _, option := range options {
		option(&changed)
	}
	switch {
	case changed.priority < 0 || changed.priority > message.MaxPriority:
		return c, invalid("priority %d is not from 0 to %d", changed.priority, message.MaxPriority)
	case changed.ttl < 0 || changed.delay < 0:
		return c, invalid("the time to live or the delay is negative")
	}
	return changed, nil
}

// fill makes p a valid copy of m that lacks only its ID and times, and shares
// no memory with it but a small body.
func (c sendConfig) fill(p *payload, m *Message, to Destination, stamps message.Properties) error {
	if m == nil {
		return invalid("the message is nil")
	}
	p.ttl, p.delay = c.ttl, c.delay
	out := &p.message
	*out = message.Message{
		Destination: to.d, ReplyTo: m.ReplyTo.d, CorrelationID: m.CorrelationID, Type: m.Type,
		Priority: uint8(c.priority), Persistent: c.persistent,
		BodyKind: cmp.Or(message.BodyKind(m.kind), message.NoBody),
	}
	var err error
	if out.Properties, err = outgoingProperties(m.Properties); err != nil {
		return err
	}
	for _, stamp := range stamps {
		out.Properties.Set(stamp.Name, stamp.Value)
	}
	data, err := m.Body()
	switch {
	case err != nil:
		return err
	case len(data) > MaxBodySize:
		return fmt.Errorf("%w: the body has %d bytes, and the limit is %d", ErrTooLarge, len(data), MaxBodySize)
	case c.compress && len(data) > 0:
		out.Compressed, out.Body = true, body.Deflate(data)
		out.Properties.Set(packet.CompressProperty, message.Bool(true))
		out.Properties.Set(packet.UncompressedSizeProperty, message.Int(int32(len(data))))
		out.Properties.Set(packet.CompressedSizeProperty, message.Int(int32(len(out.Body))))
	case len(data) > maxSlabBody:
		out.Body = bytes.Clone(data)
	default:
		out.Body, p.borrowed = data, true
	}
	if err := out.Validate(); errors.Is(err, message.ErrTooLarge) {
		return fmt.Errorf("%w: %s", ErrTooLarge, err.Error())
	} else if err != nil {
		return invalid("%v", err)
	}
	return nil
}

func outgoingProperties(properties Properties) (message.Properties, error) {
	if len(properties) == 0 {
		return nil, nil
	}
	out := make(message.Properties, 0, len(properties))
	for name, value := range properties {
		switch name {
		case packet.CompressProperty, packet.UncompressedSizeProperty, packet.CompressedSizeProperty:
			continue // a received message that is sent again has these, and they describe its old body
		}
		if message.PropertyCode(value) == 0 {
			return nil, invalid("property %q cannot be of kind %v", name, value.Kind())
		}
		out = append(out, message.Property{Name: name, Value: value})
	}
	slices.SortFunc(out, func(a, b message.Property) int { return cmp.Compare(a.Name, b.Name) })
	return out, nil
}

// after returns the epoch millisecond that is d after now, or 0 if d is.
func after(now time.Time, d time.Duration) int64 {
	if d == 0 {
		return 0
	}
	return now.Add(d).UnixMilli()
}
