package stomp

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// A bridge is a client of another STOMP broker. It uses these functions to translate messages as this front end does.

// ClientLimits bound the frames that a client of another broker reads.
func ClientLimits() frame.Limits { return frameLimits }

// SendFrame returns the SEND that gives m to another broker, under that broker's name for the destination.
func SendFrame(destination string, m *message.Message) (*frame.Frame, error) {
	body := storedBody{kind: m.BodyKind, compressed: m.Compressed, data: m.Body}
	f := frame.New(frame.Send, headerDestination, destination)
	namespace("").addMessageHeaders(f, m, 1)
	f.Headers = append(f.Headers[:1], slices.DeleteFunc(f.Headers[1:], func(h frame.Header) bool {
		// A property that the other broker would obey goes only as property.NAME.
		return h.Name == headerDestination || h.Name == headerTimestamp || h.Name == headerRedelivered || h.Name == headerDeliveryCount ||
			isSendControl(h.Name)
	})...)
	body.addTo(f)
	if problem, failed := f.Lookup(headerBodyError); failed {
		return nil, fmt.Errorf("its body has no form in STOMP: %s", problem)
	}
	return f, nil
}

// ReadMessage returns what another broker's MESSAGE holds, without an ID or a
// destination. It shares the frame's body. A reply-to that is no name here is left out.
func ReadMessage(f *frame.Frame) (*message.Message, error) {
	send := frame.New(frame.Send, headerDestination, "/queue/unknown")
	send.Body = f.Body
	for _, h := range f.Headers {
		switch {
		case h.Name == headerReplyTo:
			if d, err := namespace("").parse(h.Value); err != nil || d.Validate() != nil {
				continue
			}
		case h.Name == headerPriority: // some brokers have more than JMS's ten
			if n, err := strconv.Atoi(h.Value); err == nil {
				h.Value = strconv.Itoa(min(max(n, 0), message.MaxPriority))
			}
		case h.Name == headerTTL || h.Name == headerDelay || h.Name == headerDeliveryTime || slices.Contains(repeatingSchedules[:], h.Name):
			continue // the other broker has applied it
		}
		send.Headers = append(send.Headers, h)
	}
	m := new(message.Message)
	err := namespace("").readMessage(m, send, message.ID{})
	m.Destination = message.Destination{}
	return m, err
}
