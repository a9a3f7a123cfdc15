package stomp

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// readBody returns the JMS body of a SEND.
func readBody(f *frame.Frame) (message.BodyKind, []byte, error) {
	switch kind := strings.ToLower(f.Get(headerBodyKind)); kind {
	case "":
		// Other brokers take any frame with a content-length for bytes. Most clients always send that header, so the content type counts too.
		_, sized := f.Lookup(frame.ContentLength)
		if (!sized || body.Textual(f.Get(headerContentType))) && utf8.Valid(f.Body) {
			return message.TextBody, f.Body, nil
		}
		return message.BytesBody, f.Body, nil
	case "text":
		if !utf8.Valid(f.Body) {
			return 0, nil, errors.New("the body of a text message must be UTF-8")
		}
		return message.TextBody, f.Body, nil
	case "bytes":
		return message.BytesBody, f.Body, nil
	case "object":
		return message.ObjectBody, f.Body, nil
	case "map":
		stored, err := body.FromJSON(message.MapBody, f.Body)
		return message.MapBody, stored, err
	case "stream":
		stored, err := body.FromJSON(message.StreamBody, f.Body)
		return message.StreamBody, stored, err
	case "none":
		if len(f.Body) > 0 {
			return 0, nil, fmt.Errorf("%s is none, and there is a body", headerBodyKind)
		}
		return message.NoBody, nil, nil
	default:
		return 0, nil, fmt.Errorf("%s is %.32q, and must be text, bytes, map, stream, object or none", headerBodyKind, kind)
	}
}

// storedBody is a message's body as the broker holds it.
type storedBody struct {
	kind       message.BodyKind
	compressed bool
	data       []byte
}

// verbatim reports whether the body goes out as it is. Any other is converted, and can grow a thousandfold.
func (b storedBody) verbatim() bool {
	return !b.compressed && b.kind != message.MapBody && b.kind != message.StreamBody
}

// addTo is addConverted for a caller that bounds its own memory.
func (b storedBody) addTo(f *frame.Frame) {
	converted, _, err := b.convert(message.MaxBodySize)
	b.addConverted(f, converted, err)
}

// form names the conversion that the body needs.
func (b storedBody) form() string {
	if b.compressed {
		return "stomp, inflated " + b.kind.String()
	}
	return "stomp " + b.kind.String()
}

// addConverted completes a MESSAGE. A body that could not be converted goes as it is
// stored, with the reason, so that the consumer decides what becomes of it.
func (b storedBody) addConverted(f *frame.Frame, converted []byte, err error) {
	kind := b.kind
	switch {
	case err != nil:
		kind, converted = message.BytesBody, b.data
		f.Add(headerBodyError, body.Unconverted(b.kind, err))
		f.Set(headerContentType, body.BytesType)
	case kind == message.MapBody || kind == message.StreamBody:
		f.Set(headerContentType, "application/json")
	case kind == message.ObjectBody:
		f.Set(headerContentType, body.ObjectType)
	case kind == message.TextBody && f.Get(headerContentType) == "":
		f.Set(headerContentType, "text/plain;charset=utf-8")
	}
	f.Add(headerBodyKind, kind.String())
	f.Add(frame.ContentLength, "")
	f.Body = converted
}

func (b storedBody) convert(limit int) (data []byte, fits bool, err error) {
	if data = b.data; b.compressed && len(data) > 0 {
		data, err = body.Inflate(data, limit)
	}
	if err == nil && (b.kind == message.MapBody || b.kind == message.StreamBody) {
		data, err = body.ToJSON(b.kind, data, body.RoundTrip, limit)
	}
	return data, !errors.Is(err, body.ErrTooLarge), err
}
