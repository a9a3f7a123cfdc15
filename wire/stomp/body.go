package stomp

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// readBody returns the JMS body of a SEND.
func readBody(f *frame.Frame) (message.BodyKind, []byte, error) {
	switch kind := strings.ToLower(f.Get(headerBodyKind)); kind {
	case "":
		// Other brokers go by content-length alone, but most clients always send that.
		_, sized := f.Lookup(frame.ContentLength)
		if (!sized || textual(f.Get(headerContentType))) && utf8.Valid(f.Body) {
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
		body, err := mapFromJSON(f.Body)
		return message.MapBody, body, err
	case "stream":
		body, err := streamFromJSON(f.Body)
		return message.StreamBody, body, err
	case "none":
		if len(f.Body) > 0 {
			return 0, nil, fmt.Errorf("%s is none, and there is a body", headerBodyKind)
		}
		return message.NoBody, nil, nil
	default:
		return 0, nil, fmt.Errorf("%s is %.32q, and must be text, bytes, map, stream, object or none", headerBodyKind, kind)
	}
}

// textual reports whether a content type is one of text in UTF-8.
func textual(contentType string) bool {
	media, parameters, _ := strings.Cut(strings.ToLower(contentType), ";")
	if strings.Contains(parameters, "charset") {
		return strings.Contains(parameters, "utf-8")
	}
	media = strings.TrimSpace(media)
	return strings.HasPrefix(media, "text/") || strings.HasSuffix(media, "json") || strings.HasSuffix(media, "xml")
}

// storedBody is a message's body as the broker holds it.
type storedBody struct {
	kind       message.BodyKind
	compressed bool
	data       []byte
}

// verbatim reports whether the body goes out as it is. Any other can grow a thousandfold.
func (b storedBody) verbatim() bool {
	return !b.compressed && b.kind != message.MapBody && b.kind != message.StreamBody
}

// addTo completes a MESSAGE. A body that cannot be converted goes as it is
// stored, with the reason, so that the consumer decides what becomes of it.
func (b storedBody) addTo(f *frame.Frame) {
	body, err := b.convert(message.MaxBodySize)
	b.addConverted(f, body, err)
}

// addWithin is addTo for a body that is sure to stay within a limit. For any other it reports false.
func (b storedBody) addWithin(f *frame.Frame, limit int) bool {
	if len(b.data) > limit && !b.verbatim() {
		return false
	}
	body, err := b.convert(limit)
	if errors.Is(err, errGrowsTooLarge) {
		return false
	}
	b.addConverted(f, body, err)
	return true
}

func (b storedBody) addConverted(f *frame.Frame, body []byte, err error) {
	kind := b.kind
	switch {
	case err != nil:
		kind, body = message.BytesBody, b.data
		f.Add(headerBodyError, fmt.Sprintf("this %v message is given as it is stored: %v", b.kind, err))
		setContentType(f, "application/octet-stream")
	case kind == message.MapBody || kind == message.StreamBody:
		setContentType(f, "application/json")
	case kind == message.ObjectBody:
		setContentType(f, "application/x-java-serialized-object")
	case kind == message.TextBody && f.Get(headerContentType) == "":
		setContentType(f, "text/plain;charset=utf-8")
	}
	f.Add(headerBodyKind, kind.String())
	f.Add(frame.ContentLength, "")
	f.Body = body
}

func setContentType(f *frame.Frame, contentType string) {
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return h.Name == headerContentType })
	f.Add(headerContentType, contentType)
}

func (b storedBody) convert(limit int) (body []byte, err error) {
	if body = b.data; b.compressed && len(body) > 0 {
		if body, err = inflate(body, limit); err != nil {
			return nil, err
		}
	}
	switch b.kind {
	case message.MapBody:
		return mapToJSON(body, limit)
	case message.StreamBody:
		return streamToJSON(body, limit)
	default:
		return body, nil
	}
}

var errGrowsTooLarge = fmt.Errorf("it grows to more than %d bytes", message.MaxBodySize)

func inflate(data []byte, limit int) ([]byte, error) {
	inflater, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
	if len(body) > limit {
		return nil, errGrowsTooLarge
	}
	return body, err
}
